package lab

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"strings"
	"time"
)

// Host is a machine of the lab: a network namespace.
type Host struct {
	// Name is unique in the lab.
	Name string
	// Port is the host's first link, and holds its addresses. A node's is its data link.
	*Port

	lab *Lab
	ns  *os.File
}

// NewHost makes a host with no link but loopback. See Attach and AddHost.
func (l *Lab) NewHost(name string) (*Host, error) {
	ns, err := newNetns()
	if err != nil {
		return nil, err
	}
	l.own(ns)
	h := &Host{Name: name, lab: l, ns: ns}
	for _, scope := range []string{"all", "default"} {
		// A new namespace inherits some of these from the machine.
		if err := h.Sysctl(
			"net/ipv4/conf/"+scope+"/rp_filter=0", "net/ipv4/conf/"+scope+"/send_redirects=0",
			"net/ipv4/conf/"+scope+"/arp_ignore=0", "net/ipv4/conf/"+scope+"/arp_announce=0",
			"net/ipv4/conf/"+scope+"/proxy_arp=0", "net/ipv4/conf/"+scope+"/forwarding=0",
			"net/ipv6/conf/"+scope+"/disable_ipv6=0", "net/ipv6/conf/"+scope+"/accept_dad=0",
			"net/ipv6/conf/"+scope+"/accept_ra=0", "net/ipv6/conf/"+scope+"/keep_addr_on_down=1",
		); err != nil {
			return nil, err
		}
	}
	return h, h.IP("link set lo up")
}

// AddHost makes a host whose eth0 is on a segment, with the addresses of host number n
// there. On the LAN and the WAN, the router is its gateway.
func (l *Lab) AddHost(name string, s Segment, n int) (*Host, error) {
	h, err := l.NewHost(name)
	if err != nil {
		return nil, err
	}
	if _, err := h.Attach("eth0", s, s.Addresses(n)...); err != nil {
		return nil, err
	}
	if n == gatewayHost || (s != LAN && s != WAN) {
		return h, nil
	}
	return h, h.defaultRoutes(pairOf(s.Addresses(gatewayHost)))
}

func (h *Host) defaultRoutes(via Pair) error {
	return h.IP("route add default via "+via.V4.String(), "route add ::/0 via "+via.V6.String())
}

func (h *Host) forward() error {
	return h.Sysctl("net/ipv4/ip_forward=1", "net/ipv6/conf/all/forwarding=1")
}

// String returns the host's name.
func (h *Host) String() string { return h.Name }

// NetnsPath is a path to the host's namespace, for nsenter --net and ip link set netns.
func (h *Host) NetnsPath() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), h.ns.Fd()) }

// Do runs f inside the host. Sockets that f opens stay there, and may be used from anywhere
// afterwards. Goroutines that f starts do NOT run inside the host.
func (h *Host) Do(f func() error) error {
	return visit(func() error { return enter(h.ns) }, f)
}

// Sysctl writes settings such as "net/ipv4/conf/eth0/rp_filter=1". It takes only those
// under net/, since the others are shared with the machine.
func (h *Host) Sysctl(settings ...string) error {
	return h.Do(func() error {
		for _, s := range settings {
			name, value, _ := strings.Cut(s, "=")
			if !strings.HasPrefix(name, "net/") {
				return fmt.Errorf("sysctl %q: want a path under net/, such as net/ipv4/ip_forward=1", s)
			}
			if err := os.WriteFile("/proc/sys/"+name, []byte(value), 0); err != nil {
				return fmt.Errorf("%s: %w", h, err)
			}
		}
		return nil
	})
}

// Result is what a command left when it ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Exec runs a command to its end, for at most two minutes. Unlike Run, it does not take an
// exit code for an error.
func (h *Host) Exec(stdin, program string, args ...string) (Result, error) {
	path, err := Tool(program)
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(h.lab.ctx, 2*time.Minute)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = h.lab.environ(), strings.NewReader(stdin), &stdout, &stderr
	if err = h.spawn(cmd); err == nil {
		err = cmd.Wait()
	}
	if cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		return Result{}, fmt.Errorf("%s: %s: %w", h, program, err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}, nil
}

// Run runs a command and returns its output.
func (h *Host) Run(program string, args ...string) (string, error) {
	return h.feed("", program, args...)
}

func (h *Host) feed(stdin, program string, args ...string) (string, error) {
	r, err := h.Exec(stdin, program, args...)
	if err == nil && r.ExitCode != 0 {
		err = fmt.Errorf("%s: %s %s: exit code %d: %s", h, program, strings.Join(args, " "), r.ExitCode,
			strings.TrimSpace(r.Stderr+r.Stdout+"\n"+stdin))
	}
	return r.Stdout, err
}

// IP runs commands of ip(8), such as "link set eth0 down", in one go.
func (h *Host) IP(commands ...string) error {
	_, err := h.feed(strings.Join(commands, "\n")+"\n", "ip", "-batch", "-")
	return err
}

// NFT runs a script of nft(8).
func (h *Host) NFT(script string) error {
	_, err := h.feed(script+"\n", "nft", "-f", "-")
	return err
}

// environ keeps the user's kubeconfig, proxies and settings away from the lab's programs.
func (l *Lab) environ() []string {
	return []string{"PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "HOME=" + l.Dir, "KUBECONFIG=" + l.path("admin.kubeconfig")}
}

// DialContext connects from the host to a literal address and port.
func (h *Host) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	// A name would be resolved on other goroutines, and so outside the host.
	if _, err := netip.ParseAddrPort(address); err != nil {
		return nil, err
	}
	err = h.Do(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen listens on the host until the listener or the lab is closed.
func (h *Host) Listen(network, address string) (ln net.Listener, err error) {
	if err = h.Do(func() error { ln, err = net.Listen(network, address); return err }); err == nil {
		h.lab.own(ln)
	}
	return ln, err
}

// ListenPacket is Listen for datagrams.
func (h *Host) ListenPacket(network, address string) (conn net.PacketConn, err error) {
	if err = h.Do(func() error { conn, err = net.ListenPacket(network, address); return err }); err == nil {
		h.lab.own(conn)
	}
	return conn, err
}

// HTTPClient makes each request from the host, on a connection of its own.
func (h *Host) HTTPClient(timeout time.Duration) *http.Client {
	return &http.Client{Timeout: timeout, Transport: h.transport(timeout)}
}

func (h *Host) transport(timeout time.Duration) *http.Transport {
	return &http.Transport{
		DisableKeepAlives: true,
		// A dial outlives its request, and would hold a thread until the kernel gave up.
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			return h.DialContext(ctx, network, address)
		},
	}
}
