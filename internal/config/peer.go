package config

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta2"
	"github.com/herald-lb/herald/internal/bgp/route"
)

// Peer is a BGPPeer. One whose password cannot be had is listed too, with Unusable set.
type Peer struct {
	route.Peer
	NodeSelectors Selectors
}

func (p *Peer) name() string { return p.Name }

func (b *builder) buildPeers(objs []*v1beta2.BGPPeer, secrets []*corev1.Secret) {
	for _, obj := range byName(objs) {
		r := b.begin(KindPeer, obj)
		peer := readPeer(r, &obj.Spec)
		wellFormed := !r.failed
		peer.Password = readPassword(r, obj, secrets)

		// A last good form without a password is no stand-in for a peer that asks for one.
		wantsPassword := obj.Spec.Password != "" || obj.Spec.PasswordSecret.Name != ""
		old := b.previous.Peer(obj.Name)
		if old != nil && (old.Unusable != "" || wantsPassword && old.Password == "") {
			old = nil
		}
		switch {
		case !r.failed:
			b.addBFD(r, peer, strings.TrimSpace(obj.Spec.BFDProfile), old)
			b.Peers = append(b.Peers, peer)
		case old != nil:
			r.effect = KeptLastGood
			b.Peers = append(b.Peers, old)
		case wellFormed:
			peer.Unusable = r.errors[0].Detail()
			r.effect = NotDialled
			b.Peers = append(b.Peers, peer)
		}
	}
	b.checkDuplicatePeers()
}

func readPeer(r *report, spec *v1beta2.BGPPeerSpec) *Peer {
	address, zone := cutZone(spec.PeerAddress)
	p := &Peer{
		Peer: route.Peer{
			Name:            r.name,
			Address:         r.address("spec.peerAddress", address),
			Interface:       cmp.Or(strings.TrimSpace(spec.Interface), zone),
			Port:            uint16(r.inRange("spec.peerPort", int64(cmp.Or(spec.PeerPort, route.DefaultPort)), 1, 16384)),
			Source:          r.address("spec.sourceAddress", spec.SourceAddress),
			VRF:             strings.TrimSpace(spec.VRF),
			Multihop:        spec.EBGPMultiHop,
			MyASN:           uint32(r.inRange("spec.myASN", spec.MyASN, 1, math.MaxUint32)),
			LocalASN:        uint32(r.inRange("spec.localASN", spec.LocalASN, 0, math.MaxUint32)),
			PeerASN:         uint32(r.inRange("spec.peerASN", spec.PeerASN, 0, math.MaxUint32)),
			DynamicASN:      route.DynamicASN(spec.DynamicASN),
			RouterID:        r.address("spec.routerID", spec.RouterID),
			DualStack:       spec.DualStackAddressFamily,
			GracefulRestart: spec.EnableGracefulRestart,
		},
		NodeSelectors: r.selectors("spec.nodeSelectors", spec.NodeSelectors),
	}
	readTimers(r, spec, &p.Peer)
	switch {
	case (spec.PeerASN == 0) == (spec.DynamicASN == ""):
		r.errorf("spec.peerASN", "set exactly one of peerASN and dynamicASN")
	case p.DynamicASN != "" && p.DynamicASN != route.Internal && p.DynamicASN != route.External:
		r.errorf("spec.dynamicASN", `%s is neither "internal" nor "external"`, quote(string(p.DynamicASN)))
	case p.Multihop && spec.LocalASN == 0 && spec.PeerASN == spec.MyASN:
		r.errorf("spec.ebgpMultiHop", "is for eBGP, but myASN equals peerASN; remove ebgpMultiHop")
	}
	switch linkLocal := p.Address.Is6() && p.Address.IsLinkLocalUnicast(); {
	case (spec.PeerAddress == "") == (p.Interface == "") && !linkLocal:
		r.errorf("spec.peerAddress", "set exactly one of peerAddress and interface; only a link-local peerAddress takes both")
	case zone != "" && zone != p.Interface:
		r.errorf("spec.interface", "is %s, but peerAddress names the link %s; remove one of the two", quote(p.Interface), quote(zone))
	case p.Address.IsUnspecified() || p.Address.IsMulticast():
		r.errorf("spec.peerAddress", "%s is not the address of one router", p.Address)
	case linkLocal && p.Interface == "" && p.VRF == "":
		r.errorf("spec.peerAddress", "%s is link-local and does not say on which link; add the nodes' interface, as in %[1]s%%eth1, or keep this field and add interface: eth1", p.Address)
	case p.Source.IsValid() && p.Address.IsValid() && p.Source.Is4() != p.Address.Is4():
		r.errorf("spec.sourceAddress", "%s is not of the family of peerAddress %s; change or remove it", p.Source, p.Address)
	}
	if p.RouterID.Is6() || p.RouterID.IsUnspecified() {
		r.warnf("spec.routerID", "%s is ignored, since a router ID is an IPv4 address other than 0.0.0.0; each node derives its own", p.RouterID)
		p.RouterID = netip.Addr{}
	}
	if spec.DisableMP {
		r.warnf("spec.disableMP", "has no effect, since a session carries one family unless dualStackAddressFamily is set; remove it")
	}
	return p
}

// cutZone splits the interface off a link-local address such as fe80::1%eth1.
func cutZone(text string) (address, zone string) {
	if addr, err := netip.ParseAddr(strings.TrimSpace(text)); err == nil && addr.Zone() != "" && addr.IsLinkLocalUnicast() {
		return addr.WithZone("").String(), addr.Zone()
	}
	return text, ""
}

// address reads a field that is empty or holds one address.
func (r *report) address(field, text string) netip.Addr {
	if text == "" {
		return netip.Addr{}
	}
	addr, err := ParseAddr(text)
	if err != nil {
		r.errorf(field, "%v", err)
	} else if _, err := netip.ParseAddr(text); err != nil {
		r.beyondMetalLB(field, "%s is read as %s", quote(text), addr)
	}
	return addr
}

func (r *report) duration(field, text string) (d time.Duration, present bool) {
	if text == "" {
		return 0, false
	}
	d, err := time.ParseDuration(text)
	if err == nil && d >= 0 && d <= route.MaxHoldTime {
		return d, true
	}
	if d, unitErr := time.ParseDuration(text + "s"); err != nil && unitErr == nil && d >= 0 && d <= route.MaxHoldTime {
		r.errorf(field, "%s has no unit; write %ss", quote(text), text)
	} else {
		r.errorf(field, "%s is not a time from 0s to 65535s, such as 90s or 1m30s", quote(text))
	}
	return 0, false
}

func readTimers(r *report, spec *v1beta2.BGPPeerSpec, p *route.Peer) {
	hold, hasHold := r.duration("spec.holdTime", spec.HoldTime)
	keepalive, _ := r.duration("spec.keepaliveTime", spec.KeepaliveTime)
	switch {
	case hasHold && hold >= time.Second && hold < 3*time.Second:
		r.errorf("spec.holdTime", "%s is too short; write at least 3s, or use a BFDProfile to see failures sooner", hold)
	case hasHold && keepalive > hold:
		r.errorf("spec.keepaliveTime", "%s exceeds holdTime %s; a third of it is usual", keepalive, hold)
	case hasHold:
	case keepalive > 0:
		hold = min(max(3*keepalive, 3*time.Second), route.MaxHoldTime)
	default:
		hold = route.DefaultHoldTime
	}
	p.HoldTime, p.KeepaliveTime = hold.Truncate(time.Second), keepalive

	connect, hasConnect := r.duration("spec.connectTime", spec.ConnectTime)
	if hasConnect && (connect == 0 || connect%time.Second != 0) {
		r.errorf("spec.connectTime", "%s is not a whole number of seconds from 1s to 65535s", connect)
	}
	p.ConnectTime = connect
}

// readPassword returns "" with an error if a password is asked for and cannot be had. No message holds the password.
func readPassword(r *report, obj *v1beta2.BGPPeer, secrets []*corev1.Secret) route.Password {
	field, password := "spec.password", obj.Spec.Password
	if ref := obj.Spec.PasswordSecret; ref.Name != "" {
		field = "spec.passwordSecret"
		name := strings.TrimSpace(ref.Name)
		i := slices.IndexFunc(secrets, func(s *corev1.Secret) bool { return s.Name == name })
		switch {
		case password != "":
			r.errorf(field, "excludes password; remove one of the two")
			return ""
		case i < 0:
			r.danglingf(field, "there is no Secret %s in Herald's own namespace; create it there, with type %s and the key %q",
				quote(name), corev1.SecretTypeBasicAuth, corev1.BasicAuthPasswordKey)
			return ""
		}
		if password = string(secrets[i].Data[corev1.BasicAuthPasswordKey]); password == "" {
			r.errorf(field, "Secret %s has nothing under the key %q; add the password there", quote(name), corev1.BasicAuthPasswordKey)
		} else if secrets[i].Type != corev1.SecretTypeBasicAuth {
			r.beyondMetalLB(field, "Secret %s is not of type %s", quote(name), corev1.SecretTypeBasicAuth)
		}
		if ref.Namespace != "" && obj.Namespace != "" && ref.Namespace != obj.Namespace {
			r.warnf(field+".namespace", "is ignored: the Secret is read from %s", quote(obj.Namespace))
		}
	}
	if len(password) > route.MaxPasswordLength {
		r.errorf(field, "the password is longer than %d bytes, which is the limit of TCP MD5; shorten it here and on the router", route.MaxPasswordLength)
		return ""
	}
	if password != strings.TrimSpace(password) {
		r.warnf(field, "the password begins or ends with white space, such as the newline that echo adds, and is used as it is; remove that unless the router has it too")
	}
	return route.Password(password)
}

// addBFD lets a session run when its profile is missing, since BGP alone still carries traffic.
func (b *builder) addBFD(r *report, peer *Peer, name string, old *Peer) {
	if name == "" {
		return
	}
	if p := b.profiles[name]; p != nil {
		peer.BFD = p
		return
	}
	if _, exists := b.reports[subject{KindBFDProfile, name}]; exists {
		r.errorf("spec.bfdProfile", "BFDProfile %s has an error; mend it", quote(name))
	} else {
		r.danglingf("spec.bfdProfile", "there is no BFDProfile %s%s", quote(name), cmp.Or(r.didYouMean(name, maps.Keys(b.profiles)), "; create it, or remove this field"))
	}
	r.effect = WithoutBFD
	if old != nil && old.BFD != nil {
		peer.BFD, r.effect = old.BFD, KeptLastBFD
	}
}

// checkDuplicatePeers warns of two peers that a router could not tell apart.
func (b *builder) checkDuplicatePeers() {
	type connection struct {
		router, vrf string
		source      netip.Addr
	}
	seen := map[connection][]*Peer{}
	for _, p := range b.Peers {
		key := connection{p.Endpoint(), p.VRF, p.Source}
		if i := slices.IndexFunc(seen[key], func(o *Peer) bool { return o.NodeSelectors.surelyMeet(p.NodeSelectors) }); i >= 0 {
			b.report(KindPeer, p.Name).warnf("spec", "BGPPeer %s opens the same session from the same nodes, and the router will keep only one; remove one, or give them different nodeSelectors or sourceAddress",
				quote(seen[key][i].Name))
		}
		seen[key] = append(seen[key], p)
	}
}
