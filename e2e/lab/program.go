package lab

import (
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/herald-lb/herald/internal/api"
)

// The ports that both programs listen on by default.
const (
	HealthPort  = 17472
	MetricsPort = 9120
)

// NFTables is the speaker's flag for handing packets back. With it, the speaker gets NET_ADMIN too.
const NFTables = "--nftables"

// Program is a controller or a speaker. It runs as its pod would: under its service account,
// not as root, and with no capability but the speaker's NET_RAW.
type Program struct {
	*Process
	// Host is where it runs: a node, or for a controller a host of its own on the management segment.
	Host *Host
	// Version is what its next start runs.
	Version Version

	binary, account, capabilities string
	flags                         []string
	plainMetrics                  atomic.Bool
}

// confine gives the program its host's view of /sys and its host's boot ID, and drops root.
// A change of user clears the parent-death signal, so setpriv sets it again.
const confine = `mount -t sysfs -o ro sysfs /sys && mount --bind "$0" /proc/sys/kernel/random/boot_id &&
caps=$1 && shift && exec setpriv --reuid=65532 --regid=65532 --clear-groups --no-new-privs \
	--inh-caps="$caps" --ambient-caps="$caps" --bounding-set="$caps" --pdeathsig=KILL "$@"`

// Start starts the program with the lab's flags and, for this run only, some more. It does
// not wait: see WaitReady.
func (p *Program) Start(flags ...string) error {
	l := p.Host.lab
	path, err := l.installed(p.Version, p.binary)
	if err != nil {
		return err
	}
	flags = slices.Concat([]string{"--namespace=" + Namespace, "--pod-name=" + p.Name}, p.flags, flags)
	capabilities := p.capabilities
	if slices.Contains(flags, NFTables) {
		capabilities += ",+net_admin"
	}
	p.plainMetrics.Store(slices.Contains(flags, "--metrics-plain-http"))
	return p.startCommand(Command{
		Args: append([]string{"sh", "-c", confine, l.path(p.Host.bootIDFile()), capabilities, path}, flags...),
		Env:  []string{"KUBECONFIG=" + l.path(p.account+".kubeconfig")},
	})
}

func (h *Host) bootIDFile() string { return h.Name + ".boot-id" }

func (h *Host) newBootID() error {
	var b [16]byte
	_, _ = rand.Read(b[:]) // It never fails.
	_, err := h.lab.WriteFile(h.bootIDFile(), fmt.Sprintf("%x-%x-%x-%x-%x\n", b[:4], b[4:6], b[6:8], b[8:10], b[10:]))
	return err
}

// Ready asks /readyz once.
func (p *Program) Ready() error {
	if _, err := p.Host.Get(fmt.Sprintf("http://127.0.0.1:%d/readyz", HealthPort)); err != nil {
		return fmt.Errorf("%s is not ready: %w", p.Name, err)
	}
	return nil
}

// WaitReady waits until /readyz passes.
func (p *Program) WaitReady() error { return p.await(p.Ready) }

// Restart stops the program cleanly, starts it again and waits until it is ready.
func (p *Program) Restart(flags ...string) error {
	if err := p.Stop(); err != nil {
		return err
	}
	if err := p.Start(flags...); err != nil {
		return err
	}
	return p.WaitReady()
}

// AddController makes one more replica of the controller, not yet started.
func (l *Lab) AddController() (*Program, error) {
	l.install.Lock()
	defer l.install.Unlock()
	n := len(l.Controllers())
	h, err := l.AddHost(fmt.Sprintf("controller%d", n+1), Management, firstController+n)
	if err != nil {
		return nil, err
	}
	p := &Program{
		Process: h.newProcess(h.Name), Host: h, Version: l.opts.Version,
		binary: "controller", account: controllerAccount, capabilities: "-all", flags: l.opts.ControllerFlags,
	}
	if l.opts.Other != "" {
		p.flags = slices.Concat(otherControllerFlags, p.flags)
	}
	l.mu.Lock()
	l.controllers = append(l.controllers, p)
	l.mu.Unlock()
	return p, h.newBootID()
}

// Controllers lists the replicas, running or not.
func (l *Lab) Controllers() []*Program {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.controllers)
}

// Controller is the first replica, which every lab has.
func (l *Lab) Controller() *Program { return l.Controllers()[0] }

// Leader returns the replica that the Lease names.
func (l *Lab) Leader() (*Program, error) {
	var lease coordinationv1.Lease
	if err := l.Get(Lease, api.ControllerLease, &lease); err != nil {
		return nil, err
	}
	if holder := lease.Spec.HolderIdentity; holder != nil {
		for _, p := range slices.Backward(l.Controllers()) { // controller10 before controller1
			if strings.HasPrefix(*holder, p.Name) {
				return p, nil
			}
		}
	}
	return nil, errors.New("no replica holds the Lease")
}

func (n *Node) newSpeaker() *Program {
	p := &Program{
		Process: n.newProcess("speaker-" + n.Name), Host: n.Host, Version: n.lab.opts.Version,
		binary: "speaker", account: speakerAccount, capabilities: "-all,+net_raw", flags: []string{"--node-name=" + n.Name},
	}
	if n.lab.opts.Other != "" {
		p.flags = append(p.flags, n.otherSpeakerFlags()...)
	}
	p.flags = append(p.flags, n.lab.opts.SpeakerFlags...)
	return p
}

// Programs lists the controllers and then the speakers.
func (l *Lab) Programs() []*Program {
	programs := l.Controllers()
	for _, n := range l.Nodes {
		programs = append(programs, n.Speaker)
	}
	return programs
}

// Prepare builds and copies the programs, which their first start would do otherwise.
func (l *Lab) Prepare() error {
	for _, p := range l.Programs() {
		if _, err := l.installed(p.Version, p.binary); err != nil {
			return err
		}
	}
	return nil
}

// Launch starts every controller and speaker that is not running.
func (l *Lab) Launch() error {
	if err := l.Prepare(); err != nil {
		return err
	}
	for _, p := range l.Programs() {
		if p.Running() {
			continue
		}
		if err := p.Start(); err != nil {
			return err
		}
	}
	return nil
}

// StartHerald is Launch, and then waits until all are ready.
func (l *Lab) StartHerald() error {
	if err := l.Launch(); err != nil {
		return err
	}
	for _, p := range l.Programs() {
		if err := p.WaitReady(); err != nil {
			return err
		}
	}
	return nil
}
