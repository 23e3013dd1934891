package allocator

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/herald-lb/herald/internal/model"
)

func TestSharingRules(t *testing.T) {
	udp := func(s *model.Service) { s.Ports = []model.Port{{Protocol: corev1.ProtocolUDP, Number: 80}} }
	selectorless := func(s *model.Service) { s.Local = true }
	for name, c := range map[string]struct {
		holder, second []edit
		want           Reason
	}{
		"other port":          {want: Assigned},
		"other protocol":      {second: []edit{udp}, want: Assigned},
		"padded key":          {second: []edit{share(" secret ")}, want: Assigned},
		"legacy prefix":       {second: []edit{share(""), annotate("metallb.universe.tf/allow-shared-ip", "secret")}, want: Assigned},
		"same local pods":     {holder: []edit{local("app=a")}, second: []edit{local("app=a")}, want: Assigned},
		"local, no selector":  {second: []edit{selectorless}, want: Assigned},
		"second has no key":   {second: []edit{share("")}, want: AddressInUse},
		"holder has no key":   {holder: []edit{share("")}, want: AddressInUse},
		"other key":           {second: []edit{share("10.0.0.1")}, want: SharingKeyMismatch},
		"same port":           {second: []edit{ports(443, 80)}, want: PortConflict},
		"other policy":        {second: []edit{local("app=a")}, want: TrafficPolicyMismatch},
		"other pods if local": {holder: []edit{local("app=a")}, second: []edit{local("app=b")}, want: SelectorMismatch},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pool("p", "10.0.0.1-10.0.0.9")
			w.put("x/holder", append([]edit{share("secret")}, c.holder...)...)
			w.settle()
			w.put("y/second", append([]edit{pin("10.0.0.1"), share("secret"), ports(443)}, c.second...)...)
			if c.want == Assigned {
				w.want("y/second", "10.0.0.1", Assigned)
				return
			}
			w.want("y/second", "", c.want, "x/holder")
			if message := w.stored[keyOf("y/second")].Assigned.Message; strings.Contains(message, "secret") {
				t.Errorf("the refusal gives the holder's key away: %s", message)
			}
			w.want("x/holder", "10.0.0.1", Assigned)
		})
	}
}

func TestAKeyAloneBringsServicesTogether(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.2")
	for i, name := range []string{"a", "b", "c", "d"} {
		w.put(name, share("k"), ports([]uint16{80, 81, 80, 80}[i]))
	}
	w.want("b", "10.0.0.1", Assigned)
	w.want("c", "10.0.0.2", Assigned)
	w.want("d", "", PoolExhausted)
	w.put("a", ports(82))
	w.want("d", "10.0.0.1", Assigned)
}

// wantHolders checks the answer that a speaker would get, in both orders.
func (w *world) wantHolders(address, names string) {
	w.t.Helper()
	addr := addrs(address)[0]
	listing := filter(w.all(), func(s *model.Service) bool { return slices.Contains(s.Addresses, addr) })
	for range 2 {
		var got []string
		for _, s := range Holders(addr, listing) {
			got = append(got, s.Name)
		}
		if slices.Sort(got); strings.Join(got, " ") != names {
			w.t.Fatalf("the holders of %s are %v, want %s, in:\n%s", addr, got, names, w)
		}
		slices.Reverse(listing)
	}
}

func TestAClashCostsOnlyTheEditor(t *testing.T) {
	for name, change := range map[string]edit{"port": ports(80, 81), "key": share("other"), "no key": share(""), "policy": local("app=a")} {
		for editor, other := range map[string]string{"old": "young", "young": "old"} {
			t.Run(name+" of "+editor, func(t *testing.T) {
				w := newWorld(t)
				w.pool("p", "10.0.0.1-10.0.0.9")
				w.put("old", share("k"))
				w.put("young", share("k"), ports(81))
				w.want("young", "10.0.0.1", Assigned)
				w.put(editor, change)
				w.wantHolders("10.0.0.1", other)
				w.restart() // so that only the stored state can tell who it was
				w.want(editor, "10.0.0.2", Assigned)
				w.want(other, "10.0.0.1", Assigned)
			})
		}
	}
}

func TestASoleHolderMayChangeItsTerms(t *testing.T) {
	w := newWorld(t)
	w.pool("p", "10.0.0.1-10.0.0.9")
	w.put("s")
	w.settle()
	w.put("s", ports(80, 443))
	if n := w.settle(); n != 0 {
		t.Errorf("a new port without a sharing key caused %d writes", n)
	}
	w.put("s", share("k"))
	w.want("s", "10.0.0.1", Assigned, `shared under key "k"`)
}

func TestDuplicates(t *testing.T) {
	granted := func(w *world) edit { // as a stale leader would leave it
		return func(s *model.Service) {
			s.Addresses = addrs("10.0.0.1")
			s.Assigned = model.Condition{Status: "True", Reason: "Assigned", Message: "Holds 10.0.0.1 (pool p).", Since: w.now()}
		}
	}
	for name, duplicate := range map[string]func(*world){
		"given to an older Service":   func(w *world) { w.put("ancient", granted(w)) },
		"written by somebody else":    func(w *world) { w.put("ancient", status("10.0.0.1")) },
		"while the holder was edited": func(w *world) { w.put("ancient", granted(w)); w.put("holder", ports(8080)) },
		"restored from a backup": func(w *world) {
			w.delete("ancient")
			w.put("ancient", granted(w), func(s *model.Service) { s.Assigned.Since = s.Assigned.Since.AddDate(-1, 0, 0) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.pool("p", "10.0.0.1-10.0.0.9")
			w.put("ancient", pin("10.9.9.9"))
			w.put("holder", share("k"))
			w.settle()
			w.put("ancient", pin(""))
			duplicate(w)
			w.wantHolders("10.0.0.1", "holder")
			w.want("ancient", "10.0.0.2", Assigned)
			w.want("holder", "10.0.0.1", Assigned)
		})
	}

	t.Run("left by MetalLB", func(t *testing.T) {
		w := newWorld(t)
		w.pool("p", "10.0.0.1")
		w.put("z-older", status("10.0.0.1"))
		w.put("a-younger", status("10.0.0.1"))
		w.wantHolders("10.0.0.1", "z-older")
		w.want("a-younger", "", PoolExhausted)
		w.want("z-older", "10.0.0.1", Assigned)
	})
}
