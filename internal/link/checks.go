package link

import (
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
)

// IPVSDevice is where kube-proxy in IPVS mode puts every Service address.
const IPVSDevice = "kube-ipvs0"

// CheckStrictARP returns an error, fit to show to an operator, if kube-proxy's IPVS
// mode makes the kernel answer ARP for Service addresses on the announcing link.
func CheckStrictARP(links []Link, announcing Link) error {
	return hostSettings().checkStrictARP(links, announcing)
}

// CheckReversePath returns an error, fit to show to an operator, if reverse-path
// filtering drops IPv4 traffic that arrives on the announcing link.
func CheckReversePath(links []Link, announcing Link) error {
	return hostSettings().checkReversePath(links, announcing)
}

// settings are the kernel's IPv4 settings by interface, and its routes.
type settings struct {
	conf    fs.FS
	routeTo func(netip.Addr) (int, error)
}

func hostSettings() settings { return settings{os.DirFS("/proc/sys/net/ipv4/conf"), RouteTo} }

// effective returns the value that the kernel applies: the larger of the interface's
// own and that for "all". One that cannot be read counts as the default, 0.
func (s settings) effective(l Link, name string) int {
	var value int
	for _, dir := range []string{"all", l.Name} {
		text, _ := fs.ReadFile(s.conf, path.Join(dir, name))
		n, _ := strconv.Atoi(strings.TrimSpace(string(text)))
		value = max(value, n)
	}
	return value
}

func (s settings) checkStrictARP(links []Link, l Link) error {
	if !slices.ContainsFunc(links, func(l Link) bool { return l.Name == IPVSDevice }) {
		return nil
	}
	// At these levels of arp_ignore the kernel is silent for another interface's addresses.
	ignore, announce := s.effective(l, "arp_ignore"), s.effective(l, "arp_announce")
	if slices.Contains([]int{1, 2, 8}, ignore) && announce == 2 {
		return nil
	}
	return fmt.Errorf("kube-proxy runs in IPVS mode without strict ARP (arp_ignore is %d and arp_announce is %d on %q), "+
		"so every node speaks for every Service address: set ipvs.strictARP to true in kube-proxy's configuration",
		ignore, announce, l.Name)
}

func (s settings) checkReversePath(links []Link, l Link) error {
	const off, strict = 0, 1
	mode := s.effective(l, "rp_filter")
	if other, subnet, ok := s.routedElsewhere(links, l); ok && mode == strict {
		return fmt.Errorf("rp_filter is 1 (strict) on %q while the route to %s leaves by %q, so the kernel drops requests "+
			"from that subnet: set rp_filter to 2 for %[1]q, or let the advertisement use %[3]q", l.Name, subnet, other.Name)
	}
	if mode == off || hasIPv4Gateway(l) {
		return nil
	}
	// On an interface with no address the kernel's loose mode is as strict as the strict one.
	if !slices.ContainsFunc(l.Addrs, func(p netip.Prefix) bool { return p.Addr().Is4() }) {
		return fmt.Errorf("rp_filter is %d on %q, which has no IPv4 address, so the kernel drops the requests that arrive there: "+
			"give it an address, or set rp_filter to 0 for it and in net.ipv4.conf.all", mode, l.Name)
	}
	if i := slices.IndexFunc(links, hasIPv4Gateway); mode == strict && i >= 0 {
		return fmt.Errorf("rp_filter is 1 (strict) on %q while the default route leaves by %q, so the kernel drops requests "+
			"from other subnets: set rp_filter to 2 for %[1]q, or route the replies through it", l.Name, links[i].Name)
	}
	return nil
}

// routedElsewhere finds an IPv4 subnet of l that the kernel reaches by another interface on the same segment.
func (s settings) routedElsewhere(links []Link, l Link) (other Link, subnet netip.Prefix, ok bool) {
	for _, o := range links {
		if o.Index == l.Index || !l.SharesSegment(o) {
			continue
		}
		for _, own := range l.Addrs {
			if !own.Addr().Is4() || own.IsSingleIP() {
				continue
			}
			if index, err := s.routeTo(OtherHost(own, links)); err == nil && index == o.Index {
				return o, own.Masked(), true
			}
		}
	}
	return Link{}, netip.Prefix{}, false
}

func hasIPv4Gateway(l Link) bool { return slices.ContainsFunc(l.Gateways, netip.Addr.Is4) }
