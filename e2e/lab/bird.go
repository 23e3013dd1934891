package lab

import (
	"fmt"
	"strings"
)

// DefaultBIRD accepts sessions from every node's IPv4 address with both families, and
// installs equal paths in the kernel. It matches BGPConfig.
const DefaultBIRD = `
router id 10.1.0.1;
protocol device {}
protocol kernel { merge paths on limit 64; ipv4 { export all; }; }
protocol kernel { merge paths on limit 64; ipv6 { export all; }; }
protocol bgp nodes {
	local 10.1.0.1 as 64513;
	neighbor range 10.1.0.0/24 as 64512;
	error wait time 1, 2;
	ipv4 { import all; export none; };
	ipv6 { import all; export none; };
}
`

// BIRD is a running BIRD 2. Stop withdraws its routes from the kernel; Kill leaves them.
type BIRD struct {
	*Process
}

// StartBIRD starts BIRD on the host, and waits until it takes commands.
func (h *Host) StartBIRD(config string) (*BIRD, error) {
	b := &BIRD{h.newProcess("bird-" + h.Name)}
	path, err := b.writeConfig(config)
	if err != nil {
		return nil, err
	}
	if err := b.startCommand(Command{Args: []string{"bird", "-f", "-c", path, "-s", b.socket()}}); err != nil {
		return nil, err
	}
	return b, b.waitReady()
}

func (b *BIRD) socket() string { return b.host.lab.path(b.Name + ".sock") }

func (b *BIRD) writeConfig(config string) (string, error) {
	return b.host.lab.WriteFile(b.Name+".conf", "log stderr all;\n"+config)
}

func (b *BIRD) waitReady() error {
	return b.await(func() error { _, err := b.Command("show status"); return err })
}

// Start starts BIRD again, and waits until it takes commands.
func (b *BIRD) Start() error {
	if err := b.Process.Start(); err != nil {
		return err
	}
	return b.waitReady()
}

// Command runs a command of birdc, such as "show route all".
func (b *BIRD) Command(command string) (string, error) {
	out, err := b.host.Run("birdc", "-s", b.socket(), command)
	_, out, _ = strings.Cut(out, "\n") // the greeting
	return out, err
}

// Configure replaces the configuration of the running daemon.
func (b *BIRD) Configure(config string) error {
	if _, err := b.writeConfig(config); err != nil {
		return err
	}
	out, err := b.Command("configure")
	if err == nil && !strings.Contains(out, "Reconfigur") {
		err = fmt.Errorf("BIRD refused the configuration: %s", out)
	}
	return err
}
