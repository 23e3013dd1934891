package status

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
	"github.com/herald-lb/herald/internal/reachability"
)

func key(name string) model.Key { return model.Key{Namespace: "default", Name: name} }

func TestIndexFindsServicesInSmallAndHugeSets(t *testing.T) {
	service := func(name string, addrs ...string) *model.Service {
		s := &model.Service{Key: key(name)}
		for _, text := range addrs {
			s.Addresses = append(s.Addresses, netip.MustParseAddr(text))
		}
		return s
	}
	x := model.NewAddressIndex()
	moved := service("moved", "192.0.2.1")
	for _, s := range []*model.Service{service("b", "192.0.2.1", "2001:db8::1"), moved, service("a", "192.0.2.1")} {
		x.Update(nil, s)
	}
	kept := x.At(moved.Addresses[0])
	x.Update(moved, service("moved", "255.255.255.255"))
	if len(kept) != 3 || kept[2] != moved {
		t.Error("an update changed a list that had been handed out")
	}

	for ranges, want := range map[string]string{
		"192.0.2.1":                       "a b",
		"255.255.255.254-255.255.255.255": "moved",
		"::-ffff::":                       "b",
		"198.51.100.1":                    "",
	} {
		var names []string
		for _, addr := range x.Within(heraldv1.ParseRanges([]string{ranges})) {
			for _, s := range x.At(addr) {
				names = append(names, s.Name)
			}
		}
		if got := strings.Join(names, " "); got != want {
			t.Errorf("%s: got %q, want %q", ranges, got, want)
		}
	}
}

func TestStatusObjectsOfTheLongestNamesAreValidAndDistinct(t *testing.T) {
	service := model.Key{Namespace: strings.Repeat("n", 63), Name: strings.Repeat("s", 63)}
	node := strings.Repeat("a.", 126)
	offers := []reachability.Offer{{Node: node + "x", Peers: []string{"two", "one"}}, {Node: node + "y", Peers: []string{"one"}}}
	entries := bgpEntries(service, reachability.Verdict{Addresses: []reachability.Address{{Offers: offers}, {Offers: offers}}})
	if len(entries) != 2 || entries[0].name == entries[1].name || entries[0].items != "one two" {
		t.Fatalf("got %+v", entries)
	}
	for _, e := range entries {
		if problems := append(validation.IsDNS1123Subdomain(e.name), validation.IsValidLabelValue(e.nodeLabel)...); len(problems) > 0 {
			t.Error(problems)
		}
	}
}

func TestAFreedPlaceGoesToAServiceThatWentWithout(t *testing.T) {
	var woken []string
	l := newBGPStatuses(nil, nil, "metallb-system")
	l.limit, l.changed = 1, func(service model.Key) { woken = append(woken, service.Name) }
	first := &entry{service: key("first")}

	if !l.reserve(first.service) || l.reserve(key("second")) {
		t.Fatal("a creation under way does not count towards the limit")
	}
	l.index(model.Key{}, nil, first)
	l.release()
	if l.omissions() != 1 || slices.Contains(woken, "second") {
		t.Fatalf("while full: %d omitted, woken %q", l.omissions(), woken)
	}
	l.index(model.Key{}, first, nil)
	if !slices.Contains(woken, "second") || !l.reserve(key("second")) {
		t.Errorf("after a deletion: woken %q", woken)
	}
}

func TestAPlaceThatIsNotNeededIsPassedOn(t *testing.T) {
	var woken []model.Key
	l := newBGPStatuses(nil, nil, "metallb-system")
	l.limit, l.changed = 1, func(service model.Key) { woken = append(woken, service) }
	l.reserve(key("first"))
	l.reserve(key("second"))
	l.reserve(key("third"))
	l.release()

	deleted := woken[0]
	if l.holds(deleted, nil) {
		t.Fatal("the Service that was offered the place would not be looked at")
	}
	if err := l.set(t.Context(), &cacheWaiter{}, deleted, nil); err != nil || len(woken) != 2 || woken[1] == deleted || l.omissions() != 1 {
		t.Errorf("got %v, woken %v, %d omitted", err, woken, l.omissions())
	}
}

func TestWaiterWaitsForTheCacheButNotForEver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var e cacheWaiter
		start := time.Now()
		time.AfterFunc(time.Second, e.changed) // some other object
		time.AfterFunc(2*time.Second, e.changed)
		e.wait(t.Context(), func() bool { return time.Since(start) > time.Second })
		e.wait(t.Context(), func() bool { return false })
		if got, want := time.Since(start), 2*time.Second+watchTimeout; got != want {
			t.Errorf("waited %s, want %s", got, want)
		}
	})
}

func TestHoldDown(t *testing.T) {
	for _, c := range []struct {
		was, is   reachability.Reason
		announced bool
		want      time.Duration
	}{
		{"", reachability.NoEndpoints, false, holdDown},
		{"", reachability.Pending, false, holdDownForSpeakers},
		{reachability.Announced, reachability.PeerDown, false, holdDown},
		{reachability.PeerDown, reachability.PeerDown, false, holdDownForSpeakers},
		{reachability.Announced, reachability.BFDDown, true, holdDownForSpeakers},
		{reachability.PeerDown, reachability.PeerDown, true, holdDown}, // the layer 2 holder may have changed
	} {
		p := plan{service: &model.Service{Announced: model.Condition{Reason: string(c.was)}}, verdict: reachability.Verdict{Announced: c.announced, Reason: c.is}}
		if got := p.holdDown(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestConfigurationStateSummarisesErrorsOnly(t *testing.T) {
	speakers := reachability.NewSpeakers(nil, nil, nil, time.Now())
	cfg := &config.Config{Faults: []config.Fault{{Severity: config.Warning, Name: "doubtful"}}}
	if got := wantedStates(cfg, speakers)["controller"]; got.result != v1beta1.ConfigurationValid {
		t.Errorf("with a warning: %+v", got)
	}
	for i := range maxSummarised + 3 {
		cfg.Faults = append(cfg.Faults, config.Fault{Kind: config.KindPool, Severity: config.Error, Name: fmt.Sprint("bad", i)})
	}
	var status v1beta1.ConfigurationStateStatus
	wantedStates(cfg, speakers)["controller"].apply(&status)
	if c := status.Conditions[0]; status.Result != v1beta1.ConfigurationInvalid || c.Type != "poolReconcilerValid" || c.Status != metav1.ConditionFalse ||
		!strings.HasPrefix(status.ErrorSummary, `IPAddressPool "bad0"`) || !strings.HasSuffix(status.ErrorSummary, "and 3 more") {
		t.Errorf("with errors: %+v", status)
	}
}
