package inspect

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/herald-lb/herald/internal/allocator"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/reachability"
)

// Outcome is what a proposal would do to a Service.
type Outcome string

// The outcomes. The first four are harmful.
const (
	Renumbered  Outcome = "Renumbered"  // it would lose an address
	Unannounced Outcome = "Unannounced" // no node would announce an address
	Stranded    Outcome = "Stranded"    // it would keep an address that it could not get again, or not get all that it asks for
	Waiting     Outcome = "Waiting"     // it would get no address
	Assigned    Outcome = "Assigned"    // it would get an address
	Announced   Outcome = "Announced"   // it would be announced, as it is not now
	Deleted     Outcome = "Deleted"     // it would be deleted, as was asked, and give up its addresses
)

// Change is one Outcome for one Service.
type Change struct {
	Service string  `json:"service"`
	Outcome Outcome `json:"outcome"`
	Harmful bool    `json:"harmful"`
	Reason  string  `json:"reason"`
	Message string  `json:"message"`
}

// compare lets the controller settle on both sides, so that work which it merely has yet to do is no change.
func compare(before, after *Snapshot, oldConfig, newConfig *config.Config, departures map[model.Key]Change) []Change {
	was, is := before.view(oldConfig, before.allocate(oldConfig)), after.view(newConfig, after.allocate(newConfig))
	olds := make(map[model.Key]*model.Service, len(was.served))
	for _, s := range was.served {
		olds[s.Key] = s
	}

	changes := []Change{}
	for _, s := range was.served {
		if change, ok := departures[s.Key]; ok && len(s.Addresses) > 0 {
			change.Service, change.Message = s.String(), "Loses "+allocator.JoinAddresses(s.Addresses)+". "+change.Message
			changes = append(changes, change)
		}
	}
	for _, s := range is.served {
		if _, departs := departures[s.Key]; departs && olds[s.Key] != nil && len(olds[s.Key].Addresses) > 0 {
			continue
		}
		add := func(outcome Outcome, reason, message string) {
			changes = append(changes, Change{s.String(), outcome, outcome != Assigned && outcome != Announced, reason, message})
		}
		old := cmp.Or(olds[s.Key], &model.Service{})
		lost := slices.DeleteFunc(slices.Clone(old.Addresses), func(a netip.Addr) bool { return slices.Contains(s.Addresses, a) })
		flagged := s.Assigned.Reason != string(allocator.Assigned) && s.Assigned.Reason != old.Assigned.Reason
		switch {
		case len(lost) > 0:
			add(Renumbered, s.Assigned.Reason, "Loses "+allocator.JoinAddresses(lost)+". "+s.Assigned.Message)
		case flagged && len(s.Addresses) > 0:
			add(Stranded, s.Assigned.Reason, s.Assigned.Message)
		case flagged && olds[s.Key] == nil:
			add(Waiting, s.Assigned.Reason, s.Assigned.Message)
		case len(s.Addresses) > len(old.Addresses):
			add(Assigned, s.Assigned.Reason, s.Assigned.Message)
		}

		present := was.Service(old).Addresses
		wasBlocked, isBlocked := blocked(present, nil), blocked(is.Service(s).Addresses, present)
		fresh := slices.IndexFunc(isBlocked, func(a reachability.Address) bool {
			return !slices.ContainsFunc(wasBlocked, func(o reachability.Address) bool { return o.Addr == a.Addr })
		})
		if fresh >= 0 {
			a := isBlocked[fresh]
			add(Unannounced, string(a.Reason), a.Addr.String()+": "+a.Text+".")
			// A Service that had no address loses nothing, and some pools are only for allocating.
			changes[len(changes)-1].Harmful = len(old.Addresses) > 0 || a.Reason != reachability.NoAdvertisement
		} else if len(wasBlocked) > 0 && len(isBlocked) == 0 && len(s.Addresses) > 0 {
			add(Announced, string(reachability.Announced), "Nothing in the configuration keeps it from being announced any more.")
		}
	}
	return changes
}

// blocked returns the addresses that speakers would not announce even after catching up.
// Nodes that cannot announce count only against an address that is announced at present:
// otherwise they are no doing of the proposal's.
func blocked(addresses, present []reachability.Address) []reachability.Address {
	return slices.DeleteFunc(slices.Clone(addresses), func(a reachability.Address) bool {
		switch {
		case a.Announced:
			return true
		case a.Reason == reachability.OffSubnet || a.Reason == reachability.NoInterface || a.Reason == reachability.NoCarrier:
			return false
		case slices.Contains(nodeFailures, a.Reason):
			return !slices.ContainsFunc(present, func(p reachability.Address) bool { return p.Addr == a.Addr && p.Announced })
		default:
			return reachability.Verdict{Addresses: []reachability.Address{a}}.NeedsSpeakers()
		}
	})
}

// nodeFailures are the reasons that no change of configuration mends on the node concerned.
var nodeFailures = []reachability.Reason{reachability.NoSpeaker, reachability.NodeNotReady, reachability.NodeLost, reachability.InterfaceFailed, reachability.CutOff}

// The reasons for which a Service leaves Herald's hands.
const (
	reasonNotLoadBalancer = "NotLoadBalancer"
	reasonClassChanged    = "ClassChanged"
)

// findDepartures lists the live Services that the files delete, or give another type or class.
func (c *checker) findDepartures(before *Snapshot) map[model.Key]Change {
	departures := map[model.Key]Change{}
	deleted := Change{Outcome: Deleted, Reason: string(Deleted), Message: "The Service is deleted."}
	for _, live := range before.Services {
		d := c.documents[objectName{"Service", live.Key}]
		if d == nil {
			continue
		}
		if obj, _ := d.Object.(*corev1.Service); c.Mode == Delete {
			departures[live.Key] = deleted
		} else if class := ptr.Deref(obj.Spec.LoadBalancerClass, ""); class != live.Class {
			departures[live.Key] = Change{Outcome: Renumbered, Harmful: true, Reason: reasonClassChanged, Message: fmt.Sprintf(
				"Its loadBalancerClass changes from %q to %q, which the API server allows only by creating the Service anew.", live.Class, class)}
		}
	}
	for _, f := range c.Files {
		for _, s := range f.OtherServices {
			key := model.Key{Namespace: cmp.Or(s.Namespace, c.DefaultNamespace, c.ContextNamespace, corev1.NamespaceDefault), Name: s.Name}
			message := "Its type changes from LoadBalancer to " + s.Type + "."
			if s.Type == "" {
				message = "The file gives no spec.type, which means ClusterIP; to keep the address, write type: LoadBalancer."
			}
			switch {
			case c.Mode == Delete:
				departures[key] = deleted
			case s.Type == "" && c.documents[objectName{"Service", key}] != nil: // a patch beside the Service that it amends
			default:
				departures[key] = Change{Outcome: Renumbered, Harmful: true, Reason: reasonNotLoadBalancer, Message: message}
			}
		}
	}
	return departures
}
