package link

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
)

// CheckIPv4Forwarding returns an error, fit to show to an operator, if the kernel does
// not pass IPv4 traffic that arrives on the link on to pods.
func CheckIPv4Forwarding(l Link) error { return hostNetwork().checkIPv4Forwarding(l) }

// CheckIPv6Forwarding is CheckIPv4Forwarding for IPv6.
func CheckIPv6Forwarding(l Link) error { return hostNetwork().checkIPv6Forwarding(l) }

// network is /proc/sys/net. A setting that cannot be read proves nothing.
type network struct{ fs.FS }

func hostNetwork() network { return network{os.DirFS("/proc/sys/net")} }

func (n network) is(family, iface, name, value string) bool {
	text, _ := fs.ReadFile(n, path.Join(family, "conf", iface, name))
	return strings.TrimSpace(string(text)) == value
}

// For IPv4 the kernel reads the interface's setting alone; writing that of "all" sets every interface's.
func (n network) checkIPv4Forwarding(l Link) error {
	if !n.is("ipv4", l.Name, "forwarding", "0") {
		return nil
	}
	setting := "net.ipv4.ip_forward"
	if !n.is("ipv4", "all", "forwarding", "0") {
		setting = "net.ipv4.conf." + strings.ReplaceAll(l.Name, ".", "/") + ".forwarding" // as sysctl spells a VLAN
	}
	return fmt.Errorf("IPv4 forwarding is off on %q, so the kernel passes nothing that arrives there on to pods: set %s to 1", l.Name, setting)
}

// For IPv6 it reads that of "all", unless the interface overrides it.
func (n network) checkIPv6Forwarding(l Link) error {
	switch {
	case n.is("ipv6", l.Name, "disable_ipv6", "1"):
		return fmt.Errorf("IPv6 is disabled on %q, so the kernel drops all of it that arrives there: set disable_ipv6 to 0 for that interface", l.Name)
	case n.is("ipv6", "all", "forwarding", "0") && !n.is("ipv6", l.Name, "force_forwarding", "1"):
		return fmt.Errorf("IPv6 forwarding is off, so the kernel passes nothing that arrives on %q on to pods: "+
			"set net.ipv6.conf.all.forwarding to 1, and accept_ra to 2 where the node relies on router advertisements", l.Name)
	}
	return nil
}
