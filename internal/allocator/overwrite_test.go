package allocator

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/api/metallb/v1beta1"
	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
)

// forged is a status that claims an address since 2001, with what the API server notes of its writing.
func forged(address string, write model.Write) edit {
	return func(s *model.Service) {
		s.Addresses, s.AssignedWrite = addrs(address), write
		s.Assigned = model.Condition{Status: "True", Reason: "Assigned", Message: "Holds " + address + " (pool p).", Since: time.Unix(978307200, 0)}
	}
}

// wiped empties the whole status.
func wiped(s *model.Service) {
	s.Addresses, s.Assigned, s.AssignedWrite = nil, model.Condition{}, model.Write{}
}

func TestAForgedRecordTakesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		foreign bool
		later   time.Duration // than the holder's record
		restart bool
	}{
		"under its own name":                         {foreign: true},
		"under its own name, unseen":                 {foreign: true, restart: true},
		"under the controller's name":                {},
		"under the controller's name, later, unseen": {later: time.Second, restart: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pool("p", "10.0.0.1-10.0.0.9")
			w.put("forger")
			w.put("holder")
			w.settle()
			w.put("forger", forged("10.0.0.2", model.Write{Foreign: c.foreign, Time: w.stored[keyOf("holder")].AssignedWrite.Time.Add(c.later)}))
			if c.restart {
				w.restart()
			}
			w.wantHolders("10.0.0.2", "holder")
			w.want("holder", "10.0.0.2", Assigned)
			if got := w.stored[keyOf("forger")].Addresses; !slices.Equal(got, addrs("10.0.0.1")) {
				t.Errorf("the forger has %v, want its own address again", got)
			}
		})
	}
}

func TestAnOverwrittenStatusIsPutBack(t *testing.T) {
	const own = "10.0.0.1 fd00::1"
	for name, c := range map[string]struct {
		overwrite func(*world)
		restart   bool
	}{
		"ingress wiped":         {func(w *world) { w.put("s", status("")) }, false},
		"ingress wiped, unseen": {func(w *world) { w.put("s", status("")) }, true},
		"one family wiped":      {func(w *world) { w.put("s", status("fd00::1")) }, true},
		"status wiped":          {func(w *world) { w.put("s", wiped) }, false},
		"status wiped twice":    {func(w *world) { w.put("s", wiped); w.put("s", wiped) }, false},
		"a free address":        {func(w *world) { w.put("s", status("10.0.1.1")) }, false},
		"moved to another": {func(w *world) {
			w.put("s", wiped)
			w.put("waiter", forged("10.0.0.1", model.Write{Foreign: true, Time: w.now()}))
		}, false},
		"copied to another, then wiped": {func(w *world) {
			w.put("waiter", forged("10.0.0.1", model.Write{Foreign: true, Time: w.now()}))
			w.put("s", wiped)
		}, false},
	} {
		for _, reason := range []Reason{Assigned, AddressRetired} {
			t.Run(name+"/"+string(reason), func(t *testing.T) {
				w := newWorld(t)
				w.pool("p", own)
				w.pool("spare", "10.0.1.1", "autoAssign: false")
				w.put("waiter", pin("not yet"))
				w.put("s", require46)
				w.settle()
				w.put("waiter", pin("10.0.0.1"))
				if reason == AddressRetired {
					w.deletePool("p")
				}
				w.settle()
				w.landed = func(d Decision) {
					for _, addr := range d.Gained {
						if others := (&history{world: w}).others(d.Service, addr); len(others) > 0 {
							t.Errorf("%s gets %s while %s shows it", d.Service.Key, addr, others[0].Key)
						}
					}
				}
				c.overwrite(w)
				if w.see(len(w.unseen)); c.restart {
					w.restart()
				}
				w.configure() // forgets unused ranges
				w.want("s", own, reason)
				w.wantQuietRestart()
			})
		}
	}
}

// TestStatusOverwrittenAtRandom wipes and forges statuses under a leader whose view lags and whose writes fail.
func TestStatusOverwrittenAtRandom(t *testing.T) {
	names := []string{"a", "b", "c", "waiter"}
	own := []string{"10.0.0.1", "10.0.0.2", "10.0.0.3"}
	for seed := range 200 {
		m := &history{Rand: rand.New(rand.NewPCG(uint64(seed), 2)), world: newWorld(seeded{t, seed}), seen: map[string]int{}}
		m.pool("p", "10.0.0.1-10.0.0.3")
		for _, name := range names {
			m.put(name)
		}
		m.settle()
		for range 100 {
			switch n := m.IntN(10); {
			case n < 2:
				m.put(oneOf(m, names...), oneOf(m, wiped, status(""), status(oneOf(m, own...)),
					forged(oneOf(m, own...), model.Write{Foreign: true, Time: m.now()})))
			case n < 5:
				m.see(1)
			case n < 8:
				if d, ok := m.allocator.Next(); ok {
					m.out = append(m.out, &write{Decision: d})
				}
			default:
				m.resolveWrite()
			}
		}
		m.drain()
		for i, address := range own {
			m.want(names[i], address, Assigned)
		}
		m.want("waiter", "", PoolExhausted)
	}
}

func TestGrantsMakeUpForALostMemory(t *testing.T) {
	const addr = "10.0.0.1"
	named := v1beta1.L2AdvertisementSpec{IPAddressPools: []string{"old"}}
	selected := v1beta1.L2AdvertisementSpec{IPAddressPoolSelectors: []metav1.LabelSelector{{MatchLabels: map[string]string{"example.com/zone": "a"}}}}
	edits := map[string]func(*world){
		"deleted": func(w *world) { w.deletePool("old") },
		"renamed": func(w *world) { delete(w.pools, "old"); w.pool("new", "10.0.0.1-10.0.0.9") },
		"renamed, gone": func(w *world) {
			delete(w.pools, "old")
			w.pool("new", "10.0.0.1-10.0.0.9")
			w.settle()
			w.deletePool("new")
		},
	}
	losses := map[string]map[string]string{
		"deleted": nil,
		"empty":   {"version": "1", "pools": "[]"},
		"older":   {"version": "1", "pools": `[{"name":"older","ranges":["10.0.0.0/24"]}]`},
		"damaged": {"version": "1", "pools": "["},
	}
	for advertised, spec := range map[string]v1beta1.L2AdvertisementSpec{"by name": named, "by label": selected} {
		for edited, edit := range edits {
			for lost, data := range losses {
				t.Run(advertised+"/pool "+edited+"/memory "+lost, func(t *testing.T) {
					w := newWorld(t)
					w.adverts = []*v1beta1.L2Advertisement{{ObjectMeta: metav1.ObjectMeta{Name: "l2"}, Spec: spec}}
					w.pool("old", "10.0.0.1-10.0.0.9")
					w.pools["old"].Labels = map[string]string{"example.com/zone": "a", "empty": ""}
					w.configure()
					w.put("s")
					w.settle()
					edit(w)
					w.settle()

					speaker := w.config
					w.config = config.Build(config.Objects{}, config.ParseMemory(data), nil)
					objects, grants := w.objects(), Grants(model.DefaultClasses(), w.all()...)
					configs := map[string]*config.Config{
						"a running speaker": config.Build(objects, w.config.Memory().WithGrants(grants), speaker),
						"a new speaker":     config.Build(objects, w.config.Memory().WithGrants(grants), nil),
					}
					w.restart()
					w.wantNoMove()
					if configs["the controller"] = w.config; lost != "damaged" {
						configs["a speaker that reads only the ConfigMap"] = config.Build(objects, w.config.Memory(), nil)
					}
					for who, c := range configs {
						if l2, _ := c.Advertisements(addrs(addr)[0]); len(l2) != 1 {
							t.Errorf("%s does not announce the address:\n%s", who, w)
						}
					}
					w.wantQuietRestart()
				})
			}
		}
	}
}

func TestOnlyTheControllersOwnGrantsCount(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.9")
	w.pool("typo", "10.0.1.259")
	w.put("forged", forged("192.0.2.1", model.Write{Foreign: true, Time: w.now()}))
	w.put("annotated", status("192.0.2.2"), annotate(AnnotationFromPool, "typo"))
	w.put("other-class", class("example.com/lb"), forged("192.0.2.3", model.Write{}))
	w.put("echo", from("x. Advertisements see 10.0.0.1 as pools y{}."))
	for range 2 { // before and after the controller has rewritten the conditions
		for g := range Grants(model.DefaultClasses(), w.all()...) {
			t.Errorf("%+v counts as granted:\n%s", g, w)
		}
		w.settle()
	}
}

func FuzzReadRecord(f *testing.F) {
	f.Add(documentedRecord + " Hands over 192.0.2.2 (pool a). Advertisements see 192.0.2.1 as pools a{zone=x} old{}.")
	f.Fuzz(func(t *testing.T, message string) {
		r := readRecord(&model.Service{Assigned: model.Condition{Status: "True", Message: message}})
		for _, g := range slices.Concat(r.grants, r.handedOver) {
			if !g.addr.IsValid() {
				t.Errorf("%q gives a grant without an address", message)
			}
		}
	})
}
