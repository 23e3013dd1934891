package lab

import (
	"encoding/json"
	"fmt"
	"net/netip"
)

// FRRNeighbor is a part of "show bgp neighbors".
type FRRNeighbor struct {
	State       string `json:"bgpState"`
	RemoteAS    uint32 `json:"remoteAs"`
	RouterID    string `json:"remoteRouterId"`
	HoldMillis  int    `json:"bgpTimerHoldTimeMsecs"`
	Established int    `json:"connectionsEstablished"`
	// LastNotification is in words, such as "Cease/Administrative Shutdown".
	LastNotification string `json:"lastNotificationReason"`
	Messages         struct {
		Keepalives int `json:"keepalivesRecv"`
		Updates    int `json:"updatesRecv"`
	} `json:"messageStats"`
}

// FRRPath is one path in "show bgp ipv4 unicast PREFIX".
type FRRPath struct {
	ASPath, Community, LargeCommunity, ExtendedCommunity struct{ String string }

	LocalPref uint32 `json:"locPrf"`
	MED       uint32 `json:"metric"`
	Stale     bool
	NextHops  []struct{ IP netip.Addr }
	Peer      struct {
		Addr netip.Addr `json:"peerId"`
	}
}

// FRRBFDPeer is a part of "show bfd peers". Intervals are in milliseconds.
type FRRBFDPeer struct {
	Peer             netip.Addr
	Multihop         bool
	Status           string
	RemoteReceive    int `json:"remote-receive-interval"`
	RemoteTransmit   int `json:"remote-transmit-interval"`
	RemoteMultiplier int `json:"remote-detect-multiplier"`
}

func (f *FRR) show(into any, format string, args ...any) error {
	command := fmt.Sprintf("show "+format+" json", args...)
	out, err := f.Command(command)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(out), into); err != nil {
		return fmt.Errorf("%s: %w in %.200q", command, err, out)
	}
	return nil
}

// Neighbor describes the session with an address or on an interface.
func (f *FRR) Neighbor(name string) (FRRNeighbor, error) {
	var all map[string]FRRNeighbor
	err := f.show(&all, "bgp neighbors %s", name)
	return all[name], err
}

// Paths returns the paths to exactly this prefix, by the neighbor that sent each.
func (f *FRR) Paths(prefix netip.Prefix) (map[netip.Addr]FRRPath, error) {
	family := "ipv6"
	if prefix.Addr().Is4() {
		family = "ipv4"
	}
	var route struct{ Paths []FRRPath }
	err := f.show(&route, "bgp %s unicast %s", family, prefix)
	paths := map[netip.Addr]FRRPath{}
	for _, p := range route.Paths {
		paths[p.Peer.Addr] = p
	}
	return paths, err
}

// BFDPeer describes the BFD session with an address. Its Status is empty if there is none.
func (f *FRR) BFDPeer(addr netip.Addr) (FRRBFDPeer, error) {
	var all []FRRBFDPeer
	err := f.show(&all, "bfd peers")
	for _, p := range all {
		if p.Peer == addr {
			return p, err
		}
	}
	return FRRBFDPeer{}, err
}
