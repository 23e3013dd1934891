package status

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/kube"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/reachability"
)

// Good news is written at once. Bad news must last this long first, since it is also
// what a new Service, a failover and a rolling update look like for a moment.
const (
	patience            = 2 * time.Second
	patienceForSpeakers = 10 * time.Second
)

// MetalLB's reasons for Events.
const (
	eventNodeAssigned   = "nodeAssigned"
	eventAnnounceFailed = "announceFailed"
)

// plan is what the API should say about one Service.
type plan struct {
	service *model.Service // nil if it is gone or not ours
	verdict reachability.Verdict
	l2, bgp []entry
}

// sync brings a Service's condition and status objects up to date.
func (t *term) sync(ctx context.Context, key model.Key) error {
	p, ok := t.plan(key, time.Now())
	if !ok || p.conditionStands() && t.mirrors.l2.holds(key, p.l2) && t.mirrors.bgp.holds(key, p.bgp) {
		return nil
	}
	t.Yield(ctx)
	if p, ok = t.plan(key, time.Now()); !ok { // the wait may have been long
		return nil
	}

	if !p.conditionStands() {
		if err := t.status.SetAnnounced(ctx, p.service, p.verdict.Condition()); err != nil {
			return err
		}
		t.recordChange(p)
		t.echo.wait(ctx, func() bool { return t.Services.Get(key) != p.service })
	}
	moved := len(p.l2) > 0 && !slices.ContainsFunc(t.mirrors.l2.of(key), func(e *entry) bool { return e.node == p.l2[0].node })
	if err := t.mirrors.l2.set(ctx, &t.echo, key, p.l2); err != nil {
		return err
	}
	if moved {
		t.Events.Normal(kube.ServiceRef(p.service), eventNodeAssigned, announcing(p.l2[0].node, "layer2"))
	}
	return t.mirrors.bgp.set(ctx, &t.echo, key, p.bgp)
}

// plan judges a Service. It returns false if nothing should be written yet.
func (t *term) plan(key model.Key, now time.Time) (plan, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	since, doubted := t.view.doubted[key]
	delete(t.view.doubted, key)
	delete(t.view.troubled, key)

	p := plan{service: t.served(t.Services.Get(key))}
	if p.service == nil {
		return p, true
	}
	if len(p.service.Addresses) == 0 && p.service.Assigned.Status == "" {
		return p, false // assigning has yet to look at it
	}
	p.verdict = t.view.judge.Service(p.service)
	if p.verdict.Reason != reachability.Announced {
		t.view.troubled[key] = p.verdict.NeedsSpeakers()
	}
	if p.verdict.Reason == reachability.SpeakerRestarting {
		return p, false // it ends within the speaker's restart grace, one way or the other
	}
	if (p.verdict.Reason != reachability.Announced || p.withdrawing()) && !p.conditionStands() {
		if !doubted {
			since = now
		}
		t.view.doubted[key] = since
		if left := p.patience() - now.Sub(since); left > 0 {
			t.queue.AddAfter(key, left)
			return p, false
		}
	}
	// MetalLB's speakers delete or take over every status object of a Service, whoever wrote it.
	if !t.MetalLB.HasSpeakers() {
		p.l2, p.bgp = l2Entries(key, p.verdict), bgpEntries(key, p.verdict)
	}
	return p, true
}

func (p plan) patience() time.Duration {
	v := p.verdict
	// A session that fails now one way, now another must not keep rewriting its Services.
	stillDown := v.Reason == reachability.PeerDown && !v.Announced && p.service.Announced.Reason == string(v.Reason)
	newWarning := v.Announced && v.Reason.WeakensRoute() && p.service.Announced.Reason != string(v.Reason)
	if v.Reason == reachability.NoSpeaker || v.Reason == reachability.Pending || stillDown || newWarning || p.withdrawing() {
		return patienceForSpeakers
	}
	return patience
}

// withdrawing reports whether the stored condition is still true to the wire, although an edit has outdated it.
func (p plan) withdrawing() bool {
	return p.service.Announced.Status == metav1.ConditionTrue && p.verdict.Withdrawing()
}

func (p plan) conditionStands() bool {
	return p.service == nil || p.verdict.Confirms(p.service.Announced)
}

// l2Entries names one node, as MetalLB does: that of the first address that has one.
func l2Entries(service model.Key, v reachability.Verdict) []entry {
	var (
		node       string
		interfaces []string
	)
	for _, a := range v.Addresses {
		for _, h := range a.Holders {
			if node == "" || node == h.Node {
				node, interfaces = h.Node, append(interfaces, h.Interface)
			}
		}
	}
	if node == "" {
		return nil
	}
	return []entry{newEntry("l2-"+service.Namespace+"."+service.Name, service, node, interfaces)}
}

func bgpEntries(service model.Key, v reachability.Verdict) []entry {
	peers := map[string][]string{}
	for _, a := range v.Addresses {
		for _, o := range a.Offers {
			peers[o.Node] = append(peers[o.Node], o.Peers...)
		}
	}
	var out []entry
	for _, node := range slices.Sorted(maps.Keys(peers)) {
		out = append(out, newEntry("bgp-"+service.Namespace+"."+service.Name+"."+node, service, node, peers[node]))
	}
	return out
}

// recordChange records an Event if the condition's status or reason has changed.
func (t *term) recordChange(p plan) {
	old, v, about := p.service.Announced, p.verdict, kube.ServiceRef(p.service)
	if old.Status == v.Condition().Status && old.Reason == string(v.Reason) {
		return
	}
	if i := slices.IndexFunc(v.Addresses, func(a reachability.Address) bool { return a.RoutedBy != "" }); i >= 0 && v.Announced && old.Status != metav1.ConditionTrue {
		t.Events.Normal(about, eventNodeAssigned, announcing(v.Addresses[i].RoutedBy, "bgp"))
	}
	switch {
	case v.Reason == reachability.Announced:
	case v.Reason == reachability.NotAssigned: // assigning has said so
	case v.Reason == reachability.NoAdvertisement && old.Status != metav1.ConditionTrue: // some pools are only for allocating
	case v.Announced:
		t.Events.Warn(about, string(v.Reason), v.Message)
	default:
		t.Events.Warn(about, eventAnnounceFailed, string(v.Reason)+": "+v.Message)
	}
}

// announcing has MetalLB's wording, which users' scripts match.
func announcing(node, protocol string) string {
	return fmt.Sprintf("announcing from node %q with protocol %q", node, protocol)
}
