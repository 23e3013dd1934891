package allocator

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
)

// record is what the controller last granted to a Service. It is the first sentence
// of the Assigned condition's message, which only a writer of status can change:
//
//	Holds 192.0.2.1 (pool a), 2001:db8::1 (pool c, formerly b), shared under key "k" (terms db030597).
//
// Up to two kinds of sentence follow it directly, or stand first if the Service holds nothing:
//
//	Hands over 192.0.2.2 (pool a).
//	Advertisements see 192.0.2.1 as pools a{zone=x} old{}.
//
// The record lets any process, at any later time, tell an address that was granted from one
// that was merely written, and an owner's edit from a change to the pools.
//
// It is stored state: every later release must read this wording, and arrive at the same sharingDigest.
type record struct {
	grants []grant
	key    string // the sharing key, cut to maxQuoted
	digest string // the sharingDigest that was found to fit with the other holders
	// handedOver has left the status for an exchange. It comes back if that fails.
	handedOver []grant
}

type grant struct {
	addr netip.Addr
	pool string
	// formerly is the pool that the Service asks for and that had the address,
	// if the address has since become part of another.
	formerly string
	// advertisedAs is what herald-pools remembers of the address, if that is more than the pool's name.
	advertisedAs []config.PoolIdentity
}

// origin is the pool that the Service was given the address from.
func (g grant) origin() string { return cmp.Or(g.formerly, g.pool) }

// claims returns what the Service holds or has handed over.
func (r record) claims() []grant { return slices.Concat(r.grants, r.handedOver) }

// find returns the zero grant for an address that is not among them.
func find(grants []grant, addr netip.Addr) grant {
	if i := indexOf(grants, addr); i >= 0 {
		return grants[i]
	}
	return grant{}
}

func indexOf(grants []grant, addr netip.Addr) int {
	return slices.IndexFunc(grants, func(g grant) bool { return g.addr == addr })
}

func (r record) holds(addr netip.Addr) bool { return indexOf(r.grants, addr) >= 0 }

func (r record) addresses() []netip.Addr { return addressesOf(r.grants) }

func addressesOf(grants []grant) []netip.Addr {
	var out []netip.Addr
	for _, g := range grants {
		out = append(out, g.addr)
	}
	return out
}

// The fixed words of a record.
const (
	holdsPrefix      = "Holds "
	sharedPrefix     = ", shared under key "
	handsOverPrefix  = "Hands over "
	advertisedPrefix = "Advertisements see "
	advertisedInfix  = " as pools "
	// unlocatedSuffix follows an address that is kept although no pool is known to have had it.
	unlocatedSuffix = " is in no pool and is not announced."
)

func (r record) String() string {
	var sentences []string
	if len(r.grants) > 0 {
		text := holdsPrefix + formatGrants(r.grants)
		if r.key != "" {
			text += fmt.Sprintf("%s%q (terms %s)", sharedPrefix, r.key, r.digest)
		}
		sentences = append(sentences, text+".")
	}
	if len(r.handedOver) > 0 {
		sentences = append(sentences, handsOverPrefix+formatGrants(r.handedOver)+".")
	}
	for _, g := range r.grants {
		var pools []string
		for _, id := range g.advertisedAs {
			pools = append(pools, id.Name+"{"+labels.Set(maps.Collect(id.Labels.All())).String()+"}")
		}
		if len(pools) > 0 {
			sentences = append(sentences, advertisedPrefix+g.addr.String()+advertisedInfix+strings.Join(pools, " ")+".")
		}
	}
	return strings.Join(sentences, " ")
}

func formatGrants(grants []grant) string {
	var parts []string
	for _, g := range grants {
		pool := g.pool
		if g.formerly != "" {
			pool += ", formerly " + g.formerly
		}
		parts = append(parts, g.addr.String()+" (pool "+pool+")")
	}
	return strings.Join(parts, ", ")
}

// readRecord returns a Service's record, which is empty if it has none. It reads from the
// start only, since the later sentences repeat text that the Service's owner chose.
func readRecord(s *model.Service) (r record) {
	rest, ok := strings.CutPrefix(s.Assigned.Message, holdsPrefix)
	if ok {
		if r.grants, rest = cutGrants(rest); r.grants == nil || s.Assigned.Status != metav1.ConditionTrue {
			return record{}
		}
		if sharing, ok := strings.CutPrefix(rest, sharedPrefix); ok {
			quoted, err := strconv.QuotedPrefix(sharing)
			if err != nil {
				return record{}
			}
			r.key, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
			r.digest, rest, _ = strings.Cut(strings.TrimPrefix(sharing[len(quoted):], " (terms "), ")")
		}
		rest = strings.TrimPrefix(rest, ". ")
	}
	if rest, ok = strings.CutPrefix(rest, handsOverPrefix); ok {
		r.handedOver, rest = cutGrants(rest)
		rest = strings.TrimPrefix(rest, ". ")
	}
	for strings.HasPrefix(rest, advertisedPrefix) {
		var sentence string
		sentence, rest, _ = strings.Cut(rest[len(advertisedPrefix):], "}.")
		rest = strings.TrimPrefix(rest, " ")
		text, pools, _ := strings.Cut(sentence, advertisedInfix)
		addr, _ := netip.ParseAddr(text)
		if i := indexOf(r.grants, addr); i >= 0 {
			r.grants[i].advertisedAs = parseIdentities(pools)
		}
	}
	return r
}

// cutGrants reads what formatGrants wrote at the start of a text. It returns nil if that is damaged.
func cutGrants(text string) (grants []grant, rest string) {
	for {
		item, rest, _ := strings.Cut(text, ")")
		address, pools, _ := strings.Cut(item, " (pool ")
		addr, err := netip.ParseAddr(address)
		if err != nil {
			return nil, ""
		}
		pool, formerly, _ := strings.Cut(pools, ", formerly ")
		grants = append(grants, grant{addr: addr, pool: pool, formerly: formerly})
		var more bool
		if text, more = strings.CutPrefix(rest, ", "); !more || strings.HasPrefix(rest, sharedPrefix) {
			return grants, rest
		}
	}
}

func parseIdentities(text string) (ids []config.PoolIdentity) {
	for item := range strings.FieldsSeq(text) {
		name, pairs, _ := strings.Cut(strings.TrimSuffix(item, "}"), "{")
		set, err := labels.ConvertSelectorToLabelsMap(pairs)
		if err != nil || !isPoolName(name) {
			return nil
		}
		ids = append(ids, config.PoolIdentity{Name: name, Labels: model.NewPairs(set)})
	}
	return ids
}

// Grants yields the addresses that the controller is known to have given these Services from a pool.
// Neither another program's copy of a record counts, nor an address that was kept on the word of
// an annotation, which a tenant can edit.
func Grants(classes model.Classes, services ...*model.Service) iter.Seq[config.Grant] {
	return func(yield func(config.Grant) bool) {
		for _, s := range services {
			if !classes.Serves(s) {
				continue
			}
			for _, g := range readRecord(s).claims() {
				if g.proven(s) && !yield(config.Grant{Addr: g.addr, Pool: g.pool, AdvertisedAs: g.advertisedAs}) {
					return
				}
			}
		}
	}
}

func (g grant) proven(s *model.Service) bool {
	message := s.Assigned.Message
	unlocated := strings.Contains(message, unlocatedSuffix) && strings.Contains(message, " "+g.addr.String()+unlocatedSuffix)
	return !s.AssignedWrite.Foreign && isPoolName(g.pool) && !unlocated
}

// sharingDigest stands for all that decides whom a Service may share with. It is empty
// for one that shares with nobody, whose ports can then change without a status write.
func sharingDigest(s *model.Service) string {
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
