package allocator

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/internal/model"
)

// record is what the controller last granted to a Service. It is the first sentence
// of the Assigned condition's message, which only a writer of status can change:
//
//	Holds 192.0.2.1 (pool a), 2001:db8::1 (pool c, formerly b), shared under key "k" (terms db030597).
//
// It lets any process, at any later time, tell an address that was granted from one
// that was merely written, and an owner's edit from a change to the pools.
//
// It is stored state: every later release must read this wording, and arrive at the same termsDigest.
type record struct {
	grants []grant
	key    string // the sharing key, cut to maxEcho
	terms  string // the termsDigest that was found to fit with the other holders
}

type grant struct {
	addr netip.Addr
	pool string
	// formerly is the pool that the Service asks for and that had the address,
	// if the address has since become part of another.
	formerly string
}

// origin is the pool that the Service was given the address from.
func (g grant) origin() string { return cmp.Or(g.formerly, g.pool) }

func (r record) find(addr netip.Addr) (grant, bool) {
	for _, g := range r.grants {
		if g.addr == addr {
			return g, true
		}
	}
	return grant{}, false
}

func (r record) holds(addr netip.Addr) bool { _, ok := r.find(addr); return ok }

func (r record) addresses() []netip.Addr {
	var out []netip.Addr
	for _, g := range r.grants {
		out = append(out, g.addr)
	}
	return out
}

func (r record) String() string {
	var parts []string
	for _, g := range r.grants {
		pool := g.pool
		if g.formerly != "" {
			pool += ", formerly " + g.formerly
		}
		parts = append(parts, g.addr.String()+" (pool "+pool+")")
	}
	if r.key != "" {
		parts = append(parts, fmt.Sprintf("shared under key %q (terms %s)", r.key, r.terms))
	}
	return "Holds " + strings.Join(parts, ", ") + "."
}

// readRecord returns a Service's record, which is empty if it has none.
func readRecord(s *model.Service) record {
	rest, ok := strings.CutPrefix(s.Assigned.Message, "Holds ")
	if !ok || s.Assigned.Status != metav1.ConditionTrue {
		return record{}
	}
	var r record
	for more := true; more; rest, more = strings.CutPrefix(rest, ", ") {
		if sharing, ok := strings.CutPrefix(rest, "shared under key "); ok {
			quoted, err := strconv.QuotedPrefix(sharing)
			if err != nil {
				return record{}
			}
			r.key, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
			r.terms, _, _ = strings.Cut(strings.TrimPrefix(sharing[len(quoted):], " (terms "), ")")
			break
		}
		var item string
		item, rest, _ = strings.Cut(rest, ")")
		text, pools, _ := strings.Cut(item, " (pool ")
		addr, err := netip.ParseAddr(text)
		if err != nil {
			return record{}
		}
		pool, formerly, _ := strings.Cut(pools, ", formerly ")
		r.grants = append(r.grants, grant{addr, pool, formerly})
	}
	return r
}

// termsDigest stands for all that decides whom a Service may share with. It is empty
// for one that shares with nobody, whose ports can then change without a status write.
func termsDigest(s *model.Service) string {
	key := SharingKey(s)
	if key == "" {
		return ""
	}
	ports := slices.SortedFunc(slices.Values(s.Ports), func(a, b model.Port) int {
		return cmp.Or(cmp.Compare(a.Protocol, b.Protocol), cmp.Compare(a.Number, b.Number))
	})
	text := fmt.Appendf(nil, "%q %q", key, backends(s))
	for _, p := range ports {
		text = fmt.Appendf(text, " %d/%s", p.Number, p.Protocol)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:4])
}
