package link

import (
	"strings"
	"testing"
)

func TestForwarding(t *testing.T) {
	v4, v6 := Checker.IPv4Forwarding, Checker.IPv6Forwarding
	for name, tc := range map[string]struct {
		check          func(Checker, Link) error
		settings, want string
	}{
		"IPv4 unreadable":      {v4, "", ""},
		"IPv4 off":             {v4, "ipv4/conf/all/forwarding=0 ipv4/conf/eth1.10/forwarding=0", "net.ipv4.ip_forward to 1"},
		"IPv4 off on the link": {v4, "ipv4/conf/all/forwarding=1 ipv4/conf/eth1.10/forwarding=0", "net.ipv4.conf.eth1/10.forwarding to 1"},
		"IPv4 on for the link": {v4, "ipv4/conf/all/forwarding=0 ipv4/conf/eth1.10/forwarding=1", ""},
		"IPv6 unreadable":      {v6, "", ""},
		"IPv6 off":             {v6, "ipv6/conf/all/forwarding=0 ipv6/conf/eth1.10/forwarding=1", "net.ipv6.conf.all.forwarding to 1"},
		"IPv6 on, as a host":   {v6, "ipv6/conf/all/forwarding=1 ipv6/conf/eth1.10/forwarding=0", ""},
		"IPv6 forced":          {v6, "ipv6/conf/all/forwarding=0 ipv6/conf/eth1.10/force_forwarding=1", ""},
		"IPv6 disabled":        {v6, "ipv6/conf/all/forwarding=1 ipv6/conf/eth1.10/disable_ipv6=1", "disable_ipv6 to 0"},
	} {
		err := tc.check(checkerOf("", tc.settings, nil), Link{Name: "eth1.10"})
		if (err == nil) != (tc.want == "") || err != nil && !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}
