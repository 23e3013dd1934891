package link

import (
	"encoding"
	"net/netip"
	"slices"
	"testing"

	"github.com/jsimonetti/rtnetlink/v2"
	"github.com/mdlayher/netlink"
	"go.uber.org/zap/zaptest"
	"golang.org/x/sys/unix"
)

const running = unix.IFF_UP | unix.IFF_BROADCAST | unix.IFF_RUNNING | unix.IFF_LOWER_UP

func event(t *testing.T, kind netlink.HeaderType, body encoding.BinaryMarshaler) netlink.Message {
	t.Helper()
	data, err := body.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return netlink.Message{Header: netlink.Header{Type: kind}, Data: data}
}

func linkEvent(t *testing.T, kind netlink.HeaderType, index uint32, name string, flags uint32) netlink.Message {
	t.Helper()
	return event(t, kind, &rtnetlink.LinkMessage{
		Type: unix.ARPHRD_ETHER, Index: index, Flags: flags,
		Attributes: &rtnetlink.LinkAttributes{Name: name, MTU: 1500, Address: []byte{2, 0, 0, 0, 0, byte(index)}},
	})
}

func addrEvent(t *testing.T, kind netlink.HeaderType, text string, flags uint8) netlink.Message {
	t.Helper()
	p := netip.MustParsePrefix(text)
	return event(t, kind, &rtnetlink.AddressMessage{
		Family: unix.AF_INET6, PrefixLength: uint8(p.Bits()), Flags: flags, Index: 2,
		Attributes: &rtnetlink.AddressAttributes{Address: p.Addr().AsSlice()},
	})
}

func TestEvents(t *testing.T) {
	m := NewMonitor(zaptest.NewLogger(t))
	changed, cancel := m.Subscribe(func(l Link) bool { return l.Name == "eth0" })
	defer cancel()
	leftBridge := linkEvent(t, unix.RTM_DELLINK, 2, "eth0", running)
	leftBridge.Data[0] = unix.AF_BRIDGE
	wireless := event(t, unix.RTM_NEWLINK, &rtnetlink.LinkMessage{Index: 2, Attributes: &rtnetlink.LinkAttributes{Name: "eth0"}})
	one := prefixes("2001:db8::1/64")

	for _, step := range []struct {
		name    string
		event   netlink.Message
		wakes   bool
		carrier bool
		addrs   []netip.Prefix
	}{
		{"new link", linkEvent(t, unix.RTM_NEWLINK, 2, "eth0", running), true, true, nil},
		{"tentative address", addrEvent(t, unix.RTM_NEWADDR, "2001:db8::1/64", unix.IFA_F_TENTATIVE), false, true, nil},
		{"address", addrEvent(t, unix.RTM_NEWADDR, "2001:db8::1/64", 0), true, true, one},
		{"same link again", linkEvent(t, unix.RTM_NEWLINK, 2, "eth0", running), false, true, one},
		{"a pod's link", linkEvent(t, unix.RTM_NEWLINK, 3, "veth1", running), false, true, one},
		{"undecodable link", netlink.Message{Header: netlink.Header{Type: unix.RTM_NEWLINK}, Data: []byte{0}}, false, true, one},
		{"bridge's word on a port", leftBridge, false, true, one},
		{"Wi-Fi event", wireless, false, true, one},
		{"carrier lost", linkEvent(t, unix.RTM_NEWLINK, 2, "eth0", running&^unix.IFF_LOWER_UP), true, false, one},
		{"address gone", addrEvent(t, unix.RTM_DELADDR, "2001:db8::1/64", 0), true, false, nil},
		{"renamed", linkEvent(t, unix.RTM_NEWLINK, 2, "lan", running), true, true, nil},
	} {
		m.apply(step.event)
		woke := len(changed) > 0
		if woke {
			<-changed
		}
		if l := m.links[2]; woke != step.wakes || l.Carrier != step.carrier || !l.Ethernet || !slices.Equal(l.Addrs, step.addrs) {
			t.Errorf("after %s: woke = %v, link = %+v", step.name, woke, l)
		}
	}

	m.replace(map[int]Link{3: {Index: 3, Name: "eth0"}})
	if links := m.Links(); len(links) != 1 || links[0].Name != "eth0" || len(changed) == 0 {
		t.Errorf("after a full read: links = %+v, woke = %v", links, len(changed) > 0)
	}
}

func TestAddressesThatAreNotPreferred(t *testing.T) {
	m := NewMonitor(zaptest.NewLogger(t))
	m.apply(linkEvent(t, unix.RTM_NEWLINK, 2, "eth0", running))
	changed, cancel := m.Subscribe(nil)
	defer cancel()
	for _, flags := range []uint8{0, unix.IFA_F_DEPRECATED, 0, unix.IFA_F_TEMPORARY, unix.IFA_F_TEMPORARY | unix.IFA_F_DEPRECATED} {
		m.apply(addrEvent(t, unix.RTM_NEWADDR, "2001:db8::1/64", flags))
		if len(changed) == 0 {
			t.Fatalf("flags %#x woke nobody", flags)
		}
		<-changed
		m.apply(linkEvent(t, unix.RTM_NEWLINK, 2, "eth0", running))
		if l := m.links[2]; len(l.Addrs) != 1 || l.Preferred(netip.MustParseAddr("2001:db8::1")) != (flags == 0) {
			t.Errorf("flags %#x: link = %+v", flags, l)
		}
	}
}
