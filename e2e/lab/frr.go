package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// FRR is a running zebra, bgpd and bfdd. Kill ends all three, and leaves their routes in the kernel.
type FRR struct {
	*Process
	config string
}

// runFRR keeps the daemons' files out of the machine's /run and /var/tmp. They change user,
// which clears their parent-death signal, so the shell stays as their PID 1.
const runFRR = `set -e
mount -t tmpfs tmpfs /run; mount -t tmpfs tmpfs /var/tmp; install -d -o frr -g frr /run/frr
start() { "$@" --vty_socket "$0" --vty_port 0 --config_file /dev/null --log stdout & }
trap 'kill -TERM -1; wait; exit 0' TERM
start "$1/zebra" --nl-bufsize 90000000
until [ -S /run/frr/zserv.api ]; do sleep 0.02; done
start "$1/bfdd"
until [ -S "$0/bfdd.vty" ]; do sleep 0.02; done
start "$1/bgpd"
wait`

// StartFRR starts FRR on the host with a configuration in the form of frr.conf.
func (h *Host) StartFRR(config string) (*FRR, error) {
	f := &FRR{Process: h.newProcess("frr-" + h.Name), config: config}
	return f, f.Start()
}

func (f *FRR) dir() string { return f.host.lab.path(f.Name) }

// Start starts FRR again with its first configuration, and waits until it has taken that.
func (f *FRR) Start() error {
	zebra, err := Tool("zebra")
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(f.dir()), os.Mkdir(f.dir(), 0), os.Chmod(f.dir(), 0o777),
		os.WriteFile(filepath.Join(f.dir(), "vtysh.conf"), nil, 0o644)); err != nil {
		return err
	}
	if err := f.startCommand(Command{Args: []string{"sh", "-c", runFRR, f.dir(), filepath.Dir(zebra)}, Contained: true}); err != nil {
		return err
	}
	if err := f.await(func() error {
		daemons, err := f.Command("show daemons")
		if err == nil && len(strings.Fields(daemons)) < 3 {
			err = fmt.Errorf("of FRR's daemons, only these are up: %s", daemons)
		}
		return err
	}); err != nil {
		return err
	}
	return f.Configure(f.config)
}

func (f *FRR) vtysh(args ...string) (string, error) {
	return f.host.Run("vtysh", append([]string{"--vty_socket", f.dir(), "--config_dir", f.dir()}, args...)...)
}

// Command runs a command of vtysh, such as "show bgp ipv4 unicast json".
func (f *FRR) Command(command string) (string, error) { return f.vtysh("-c", command) }

// Configure adds lines to the configuration of the running daemons.
func (f *FRR) Configure(lines string) error {
	path, err := f.host.lab.WriteFile(f.Name+".conf", lines+"\n")
	if err == nil {
		_, err = f.vtysh("-f", path)
	}
	return err
}
