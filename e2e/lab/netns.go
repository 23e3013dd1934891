package lab

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

const threadNetns = "/proc/thread-self/ns/net"

// newNetns makes a network namespace that lasts while the file, a socket or a process holds it.
func newNetns() (ns *os.File, err error) {
	err = visit(func() error { return unix.Unshare(unix.CLONE_NEWNET) }, func() error {
		ns, err = os.Open(threadNetns)
		return err
	})
	return ns, err
}

func enter(ns *os.File) error {
	raw, err := ns.SyscallConn()
	if err != nil {
		return err
	}
	if closed := raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) }); closed != nil {
		return closed
	}
	return err
}

// visit moves this goroutine's thread to another network namespace, runs f, and moves it back.
func visit(move, f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	home, err := os.Open(threadNetns)
	if err != nil {
		return err
	}
	defer home.Close()
	if err := move(); err != nil {
		return fmt.Errorf("entering a network namespace: %w", err)
	}
	defer func() {
		if err := enter(home); err != nil {
			// Any goroutine could be given this thread next, and would use the wrong network.
			panic(fmt.Errorf("leaving a network namespace: %w", err))
		}
	}()
	return f()
}

// spawner runs functions on a thread that never ends. The kernel sends a child its
// parent-death signal when the thread that forked it ends, not the process.
var spawner = sync.OnceValue(func() chan<- func() {
	work := make(chan func())
	go func() {
		runtime.LockOSThread()
		for f := range work {
			f()
		}
	}()
	return work
})

// spawn starts cmd on the host. It dies with this process, and a Ctrl-C does not reach it.
func (h *Host) spawn(cmd *exec.Cmd) error {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &unix.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig = unix.SIGKILL
	cmd.SysProcAttr.Setpgid = true
	done := make(chan error)
	spawner() <- func() { done <- h.Do(cmd.Start) }
	return <-done
}
