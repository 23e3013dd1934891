package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// Process is a program that runs on a host, and may be stopped and started again. All of
// its runs write to one log.
type Process struct {
	// Name is unique in the lab.
	Name string

	host *Host

	mu      sync.Mutex // covers what follows
	command Command
	run     *execution // the latest, or nil before the first
}

// Command says what a Process runs.
type Command struct {
	// Args are the program, which Tool looks up, and its arguments.
	Args []string
	// Env is added to a minimal environment.
	Env []string
	// Contained makes the program PID 1 of a namespace, with private mounts. Its children
	// then die with it, which a program that forks needs so that nothing stays behind.
	Contained bool
}

type execution struct {
	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed
}

// Start runs a program in the background, until it is stopped or the lab is closed.
func (h *Host) Start(name string, args ...string) (*Process, error) {
	return h.StartCommand(name, Command{Args: args})
}

// StartCommand is Start with more say.
func (h *Host) StartCommand(name string, c Command) (*Process, error) {
	p := h.newProcess(name)
	return p, p.startCommand(c)
}

func (h *Host) newProcess(name string) *Process {
	p := &Process{Name: name, host: h}
	h.lab.mu.Lock()
	defer h.lab.mu.Unlock()
	h.lab.processes = append(h.lab.processes, p)
	return p
}

// Start runs the program again after it has ended.
func (p *Process) Start() error {
	p.mu.Lock()
	c := p.command
	p.mu.Unlock()
	return p.startCommand(c)
}

func (p *Process) startCommand(c Command) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.host.lab.ctx.Err(); err != nil {
		return err
	}
	if p.run.running() {
		return fmt.Errorf("%s is running already", p.Name)
	}
	path, err := Tool(c.Args[0])
	if err != nil {
		return err
	}
	log, err := os.OpenFile(p.LogPath(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(path, c.Args[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = p.host.lab.Dir, append(p.host.lab.environ(), c.Env...), log, log
	cmd.SysProcAttr = &unix.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if c.Contained {
		cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWPID
	}
	if err := p.host.spawn(cmd); err != nil {
		return fmt.Errorf("starting %s: %w", p.Name, err)
	}
	run := &execution{cmd: cmd, done: make(chan struct{})}
	go func() {
		run.err = cmd.Wait()
		close(run.done)
	}()
	p.command, p.run = c, run
	return nil
}

func (e *execution) running() bool {
	if e == nil {
		return false
	}
	select {
	case <-e.done:
		return false
	default:
		return true
	}
}

func (p *Process) latest() *execution {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.run
}

// Running is true from a start until the process has ended. A paused process is running.
func (p *Process) Running() bool { return p.latest().running() }

// PID is the process ID of the latest run, or 0.
func (p *Process) PID() int {
	if run := p.latest(); run != nil {
		return run.cmd.Process.Pid
	}
	return 0
}

// Signal sends a signal.
func (p *Process) Signal(s os.Signal) error {
	run := p.latest()
	if !run.running() {
		return fmt.Errorf("%s is not running", p.Name)
	}
	return run.cmd.Process.Signal(s)
}

// Pause freezes the process, and Resume thaws it.
func (p *Process) Pause() error { return p.Signal(unix.SIGSTOP) }

// Resume undoes Pause.
func (p *Process) Resume() error { return p.Signal(unix.SIGCONT) }

// Kill ends the process with SIGKILL, if it is running, and waits for that.
func (p *Process) Kill() {
	if run := p.latest(); run != nil {
		_ = run.cmd.Process.Kill() // It fails only if the process has ended.
		<-run.done
	}
}

// Stop sends SIGTERM and waits. It fails unless the process exits with 0 within the 30 s
// that a kubelet would give it.
func (p *Process) Stop() error {
	if err := p.Signal(unix.SIGTERM); err != nil {
		return err
	}
	_ = p.Resume() // It may have gone already.
	defer p.Kill()
	return p.Wait(30 * time.Second)
}

// Wait waits for the process to end, and fails unless it exits with 0 in time.
func (p *Process) Wait(timeout time.Duration) error {
	run := p.latest()
	if run == nil {
		return fmt.Errorf("%s was never started", p.Name)
	}
	select {
	case <-run.done:
		if run.err != nil {
			return fmt.Errorf("%s: %w", p.Name, run.err)
		}
		return nil
	case <-time.After(timeout):
		return fmt.Errorf("%s did not end within %v", p.Name, timeout)
	}
}

// await waits until check passes, and gives up at once if the process ends.
func (p *Process) await(check func() error) error {
	return p.host.lab.Eventually(func() error {
		if !p.Running() {
			return Permanent(errors.Join(fmt.Errorf("%s is not running; its log ends:\n%s", p.Name, tail(p.Log(), 10)), p.Wait(time.Second)))
		}
		return check()
	})
}

// Usage is what a process has used in its latest run.
type Usage struct {
	// CPU is user plus system time.
	CPU time.Duration
	// Resident and PeakResident are in bytes.
	Resident, PeakResident int64
}

// Usage reads the running process's usage from the kernel.
func (p *Process) Usage() (u Usage, err error) {
	pid := p.PID()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return u, fmt.Errorf("%s: %w", p.Name, err)
	}
	for field, bytes := range map[string]*int64{"VmRSS:": &u.Resident, "VmHWM:": &u.PeakResident} {
		_, rest, _ := strings.Cut(string(status), field)
		if _, err := fmt.Sscan(rest, bytes); err != nil {
			return u, fmt.Errorf("%s: reading %s %w", p.Name, field, err)
		}
		*bytes *= 1024
	}
	// This is the clock that clock_getcpuclockid(3) names. /proc counts only in steps of 10 ms.
	var cpu unix.Timespec
	err = unix.ClockGettime(int32(^pid<<3|2), &cpu)
	u.CPU = time.Duration(cpu.Nano())
	return u, err
}

// LogPath is the file that takes the process's output.
func (p *Process) LogPath() string { return p.host.lab.path("logs", p.Name+".log") }

// Log returns the output of all runs so far.
func (p *Process) Log() string {
	text, _ := os.ReadFile(p.LogPath()) // There is none before the first start.
	return string(text)
}

// Processes lists all that the lab has, running or not.
func (l *Lab) Processes() (all []*Process) {
	if l.borrowed != nil {
		all = l.borrowed.Processes()
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return append(all, l.processes...)
}

// LogTails returns the last lines of each log. Those of Kubernetes' own programs are kept
// short while they run, since they seldom explain a failure.
func (l *Lab) LogTails(lines int) string {
	var b strings.Builder
	for _, p := range l.Processes() {
		n := lines
		if p.Running() && (p.Name == "etcd" || strings.HasPrefix(p.Name, "kube-")) {
			n = min(n, 2)
		}
		if log := p.Log(); log != "" {
			fmt.Fprintf(&b, "──── %s (running: %t)\n%s\n", p.Name, p.Running(), tail(log, n))
		}
	}
	return b.String()
}

// Panics returns an error for each log that holds a Go panic.
func (l *Lab) Panics() error {
	var errs []error
	for _, p := range l.Processes() {
		log := "\n" + p.Log()
		for _, mark := range []string{"\npanic: ", "\nfatal error: ", "\nWARNING: DATA RACE"} {
			if i := strings.Index(log, mark); i >= 0 {
				errs = append(errs, fmt.Errorf("%s crashed:%s", p.Name, log[i:min(len(log), i+3000)]))
			}
		}
	}
	return errors.Join(errs...)
}

func tail(text string, n int) string {
	lines := strings.Split(strings.TrimRight(text, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
