package main

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/internal/api"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
)

// view is the cluster as seen from outside at about one moment.
type view struct {
	answers map[netip.Addr][]string
	routes  lab.Table
	shown   map[string][]string // by Service, the nodes in its ServiceL2Status objects
}

// converge waits until everything is as it was asked to be, and Herald has stopped writing.
func (s *soak) converge() error {
	for _, p := range s.Programs() {
		if err := p.WaitReady(); err != nil {
			return err
		}
	}
	return s.Eventually(func() error {
		ever, err := s.history.check()
		if err != nil {
			return lab.Permanent(err)
		}
		start := time.Now()
		if err := s.compare(ever); err != nil {
			return err
		}
		requests, err := s.API.Requests(start)
		if writes := requests.Writes(); len(writes) > 0 {
			return fmt.Errorf("all is right, but the writes go on: %v", writes.ByResource())
		}
		return err
	})
}

func (s *soak) compare(ever []netip.Addr) error {
	services, err := s.Core.Services(metav1.NamespaceDefault).List(s.Context(), metav1.ListOptions{})
	if err != nil {
		return err
	}
	var statuses v1beta1.ServiceL2StatusList
	if err := s.List(lab.ServiceL2Status, &statuses); err != nil {
		return err
	}
	v := view{shown: map[string][]string{}}
	for _, o := range statuses.Items {
		v.shown[o.Status.ServiceName] = append(v.shown[o.Status.ServiceName], o.Status.Node)
	}
	if v.routes, err = s.Router.Routes(); err != nil {
		return err
	}
	if v.answers, err = s.WhoAnswers(ever...); err != nil {
		return err
	}

	var errs []error
	absent := maps.Clone(s.churn.specs)
	for i := range services.Items {
		service := &services.Items[i]
		delete(absent, service.Name)
		if spec, ours := s.churn.specs[service.Name]; ours {
			if err := s.compareService(service, spec, v); err != nil {
				errs = append(errs, fmt.Errorf("%s %v (%v): %w", service.Name, lab.Ingress(service), spec, err))
			}
		}
	}
	if len(absent) > 0 {
		return fmt.Errorf("the API server lacks the Services %v", slices.Sorted(maps.Keys(absent)))
	}
	// Each Service has taken what is its own out of the view.
	if len(errs) == 0 && len(v.answers)+len(v.routes)+len(v.shown) > 0 {
		return fmt.Errorf("of no Service: the answers %v, the routes %v, the status objects %v", v.answers, v.routes, v.shown)
	}
	return errors.Join(errs...)
}

func (s *soak) compareService(service *corev1.Service, spec serviceSpec, v view) error {
	addrs, conditions := lab.Ingress(service), service.Status.Conditions
	if len(addrs) != len(spec.families) || !meta.IsStatusConditionTrue(conditions, api.ConditionAssigned) {
		return fmt.Errorf("it is not assigned: %v", conditions)
	}
	var allowed []string
	for _, n := range spec.announcers(s.Nodes) {
		allowed = append(allowed, n.Name)
	}
	owners := map[string]bool{}
	for _, addr := range addrs {
		answers, via := v.answers[addr], v.routes.Via(addr)
		delete(v.answers, addr)
		delete(v.routes, netip.PrefixFrom(addr, addr.BitLen()))
		switch {
		case spec.routed || len(allowed) == 0:
			if len(answers) > 0 || !slices.Equal(via, allowed) {
				return fmt.Errorf("%s is answered by %v and routed to %v, want none and %v", addr, answers, via, allowed)
			}
		case len(via) > 0 || len(answers) != 1 || !slices.Contains(allowed, answers[0]):
			return fmt.Errorf("%s is answered by %v and routed to %v, want one of %v and none", addr, answers, via, allowed)
		default:
			owners[answers[0]] = true
		}
	}
	shown := v.shown[service.Name]
	delete(v.shown, service.Name)
	if (len(shown) > 0) != (len(owners) > 0) || slices.ContainsFunc(shown, func(node string) bool { return !owners[node] }) {
		return fmt.Errorf("its ServiceL2Status names %v, but %v answer", shown, slices.Sorted(maps.Keys(owners)))
	}
	announced := meta.FindStatusCondition(conditions, api.ConditionAnnounced)
	if announced == nil || (announced.Status == metav1.ConditionTrue) != (len(allowed) > 0) {
		return fmt.Errorf("it may be announced by %v, but its condition is %v", allowed, announced)
	}
	return nil
}
