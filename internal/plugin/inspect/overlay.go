package inspect

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
)

// overlay returns the cluster as it would be once the proposal was carried out.
func (c *checker) overlay(before *Snapshot, cfg *config.Config) *Snapshot {
	after := *before
	after.Memory = cfg.Remember(before.uses)
	after.Services, after.Endpoints = slices.Clone(before.Services), map[model.Key]model.Endpoints{}
	maps.Copy(after.Endpoints, before.Endpoints)

	was, is := &before.Objects, &after.Objects
	is.Pools = overlayKind(c, was.Pools, c.Mode)
	is.L2Advertisements = overlayKind(c, was.L2Advertisements, c.Mode)
	is.BGPAdvertisements = overlayKind(c, was.BGPAdvertisements, c.Mode)
	is.Peers = overlayKind(c, was.Peers, c.Mode)
	is.BFDProfiles = overlayKind(c, was.BFDProfiles, c.Mode)
	is.Communities = overlayKind(c, was.Communities, c.Mode)
	secretMode := c.Mode
	if secretMode == Prune { // Secrets are seldom kept with the rest
		secretMode = Apply
	}
	is.Secrets = overlayKind(c, was.Secrets, secretMode)

	after.ExternalIPs = map[model.Key][]netip.Addr{}
	maps.Copy(after.ExternalIPs, before.ExternalIPs)
	for key, s := range c.otherServices {
		if after.ExternalIPs[key] = s.ExternalIPs; c.Mode == Delete {
			delete(after.ExternalIPs, key)
		}
	}
	for _, name := range c.order {
		switch obj := c.documents[name].Object.(type) {
		case *corev1.Service:
			delete(after.ExternalIPs, name.Key) // a LoadBalancer has its own
			if c.Mode != Delete {
				after.overlayService(obj, before.Services)
			}
		case *corev1.Secret:
			for key, value := range obj.StringData {
				if obj.Data == nil {
					obj.Data = map[string][]byte{}
				}
				obj.Data[key] = []byte(value)
			}
		}
	}
	slices.SortFunc(after.Services, func(a, b *model.Service) int { return a.Compare(b.Key) })
	after.Services = slices.DeleteFunc(after.Services, func(s *model.Service) bool { return c.removal(s) != nil })
	after.Memory = after.config().Remember(after.uses)
	return &after
}

// uses reports whether some Service has an address in r.
func (s *Snapshot) uses(r netipx.IPRange) bool {
	return slices.ContainsFunc(s.Services, func(s *model.Service) bool { return slices.ContainsFunc(s.Addresses, r.Contains) })
}

func overlayKind[O metav1.Object](c *checker, live []O, mode Mode) []O {
	stored := map[string]O{}
	for _, obj := range live {
		stored[obj.GetName()] = obj
	}
	var out []O
	for i, name := range c.order {
		obj, ok := c.documents[name].Object.(O)
		if !ok || name.Namespace != c.Namespace {
			continue
		}
		// New objects are younger than all that exist, in the order in which kubectl would create them.
		obj.SetCreationTimestamp(metav1.NewTime(farFuture.Add(time.Duration(i))))
		if old, exists := stored[name.Name]; exists {
			obj.SetCreationTimestamp(old.GetCreationTimestamp())
			delete(stored, name.Name)
		}
		if mode != Delete {
			out = append(out, obj)
		}
	}
	if mode != Prune {
		out = slices.AppendSeq(out, maps.Values(stored))
	}
	return out
}

var farFuture = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// overlayService replaces one of the live Services, which s.Services start with, or appends a new one.
func (s *Snapshot) overlayService(obj *corev1.Service, live []*model.Service) {
	key := model.Key{Namespace: obj.Namespace, Name: obj.Name}
	if i, exists := slices.BinarySearchFunc(live, key, func(s *model.Service, key model.Key) int { return s.Compare(key) }); exists {
		s.Services[i] = proposedService(obj, live[i])
		return
	}
	s.Services = append(s.Services, proposedService(obj, nil))
	// Its pods may come with it, so take every node to have one.
	s.Endpoints[key] = nil
	for _, n := range s.Nodes {
		s.Endpoints[key] = append(s.Endpoints[key], model.NodeEndpoints{Node: n.Name, Ready: 1})
	}
}

// proposedService fills in what the API server would. Where the file does not say and
// there is no live Service, the primary family is taken to be IPv4.
func proposedService(obj *corev1.Service, live *model.Service) *model.Service {
	s := model.NewService(obj)
	s.Created = farFuture
	if live != nil {
		s.UID, s.Created, s.StatusManager, s.AssignedWrite = live.UID, live.Created, live.StatusManager, live.AssignedWrite
		s.Addresses, s.ForeignIngress, s.Assigned, s.Announced = live.Addresses, live.ForeignIngress, live.Assigned, live.Announced
	}
	s.Families = nil
	for _, family := range obj.Spec.IPFamilies {
		if family == corev1.IPv6Protocol {
			s.Families = append(s.Families, model.IPv6)
		} else {
			s.Families = append(s.Families, model.IPv4)
		}
	}
	if live != nil && len(s.Families) == 0 {
		s.Families = slices.Clone(live.Families)
		if obj.Spec.IPFamilyPolicy == nil || s.FamilyPolicy == live.FamilyPolicy {
			s.FamilyPolicy = live.FamilyPolicy
			return s
		}
	}
	for _, family := range []model.Family{model.IPv4, model.IPv6} {
		if !slices.Contains(s.Families, family) {
			s.Families = append(s.Families, family)
		}
	}
	if s.FamilyPolicy == corev1.IPFamilyPolicySingleStack {
		s.Families = s.Families[:1]
	}
	return s
}
