package allocator

import (
	"net/netip"
	"slices"

	"github.com/herald-lb/herald/internal/config"
	"github.com/herald-lb/herald/internal/model"
)

// pick finds an address for a family that is not pinned, or reports why there is none.
func (p *plan) pick(f model.Family, want *FamilyRequest) (netip.Addr, bool) {
	stocks, refusals := p.candidates(f, want)
	if addr, ok := p.familiar(f, stocks); ok {
		return addr, true
	}
	for _, s := range stocks {
		if addr, ok := p.shared(s); ok {
			return addr, true
		}
		if addr, ok := p.unused(s); ok {
			return addr, true
		}
	}

	var names []string
	for _, s := range stocks {
		names = append(names, s.pool.Name)
		if len(p.request.Renumber) > 0 {
			p.await(trigger{release: s})
		} else {
			p.await(trigger{vacancy: s})
		}
	}
	if len(names) > 0 {
		if key := SharingKey(p.Service); key != "" {
			p.await(trigger{key: key})
		}
		problem := problemf(PoolExhausted, "No %s address is free in %s; add addresses, or delete a Service that has one.", f, poolList(names))
		if slices.ContainsFunc(stocks, (*stock).hasReserved) {
			problem.Message += " A node's own address, or another that the network or spec.externalIPs uses, is skipped there; to use it all the same, pin it with " + AnnotationAddresses + "."
		}
		p.report(problem)
	}
	for _, problem := range refusals {
		p.report(problem)
	}
	return netip.Addr{}, false
}

// candidates returns the stocks to try, in order, and why others are not among them.
// At least one of the two lists has an element.
func (p *plan) candidates(f model.Family, want *FamilyRequest) (stocks []*stock, refusals []*Problem) {
	for _, name := range want.Pools {
		pool := p.pools[name]
		var problem *Problem
		switch {
		case pool == nil:
			problem = p.missing(name, want.PoolsFrom)
		case len(pool.stock(f).ranges) == 0:
			problem = problemf(PoolLacksFamily, "Pool %s has no %s range; add one, or name a pool for each family with %s and %s.",
				quote(name), f, AnnotationIPv4Pool, AnnotationIPv6Pool)
		default:
			problem = p.closed(pool)
		}
		if problem != nil {
			refusals = append(refusals, problem)
		} else {
			stocks = append(stocks, pool.stock(f))
		}
	}
	if len(want.Pools) > 0 {
		return stocks, refusals
	}

	var manual []string
	var shut []*pool
	for _, pool := range p.ranked {
		switch {
		case len(pool.stock(f).ranges) == 0:
		case !pool.AutoAssign:
			manual = append(manual, pool.Name)
		case pool.Disabled || pool.unrecorded || !p.admitted(pool):
			shut = append(shut, pool)
		default:
			stocks = append(stocks, pool.stock(f))
		}
	}
	switch {
	case len(stocks) > 0:
	case len(shut) > 0:
		// A pool that would admit the Service is the more useful one to name.
		refusals = append(refusals, p.closed(shut[max(0, slices.IndexFunc(shut, p.admitted))]))
	case len(manual) > 0:
		refusals = append(refusals, problemf(NoPool, "No pool assigns %s addresses automatically; autoAssign is false on %s, so name one with %s.",
			f, poolList(manual), AnnotationPool))
	case len(p.setAside) > 0:
		refusals = append(refusals, problemf(NoPool, "No usable pool has %s addresses; mend the errors in %s, which their Events give.", f, poolList(p.setAside)))
	default:
		refusals = append(refusals, problemf(NoPool, "No pool has %s addresses; create an IPAddressPool in Herald's namespace.", f))
	}
	return stocks, refusals
}

func (p *plan) missing(name, from string) *Problem {
	if p.config.PoolSetAside(name) {
		return problemf(PoolNotFound, "%s names pool %s, which has an error; its Events say what to mend.", from, quote(name))
	}
	names := make([]string, len(p.config.Pools))
	for i, pool := range p.config.Pools {
		names[i] = pool.Name
	}
	return problemf(PoolNotFound, "%s names pool %s, which does not exist in Herald's namespace%s",
		from, quote(name), sentenceEnd(config.DidYouMean(name, names)))
}

func (p *plan) admitted(pool *pool) bool {
	return pool.AdmitsNamespace(p.Namespace, p.namespaces[p.Namespace]) && pool.ServiceSelectors.Matches(p.Labels)
}

// restriction says why a pool's serviceAllocation leaves the Service out, or is nil.
func (p *plan) restriction(pool *pool) *Problem {
	switch {
	case p.admitted(pool):
		return nil
	case pool.ServiceSelectors.Matches(p.Labels):
		return problemf(PoolRestricted, "Pool %s is not for namespace %s; see its spec.serviceAllocation.", quote(pool.Name), p.Namespace)
	default:
		return problemf(PoolRestricted, "Pool %s is not for Services with these labels; see its spec.serviceAllocation.serviceSelectors.", quote(pool.Name))
	}
}

// closed says why a pool gives the Service no new address, or is nil.
func (p *plan) closed(pool *pool) *Problem {
	switch {
	case !p.admitted(pool):
		return p.restriction(pool)
	case pool.Disabled:
		return problemf(PoolDisabled, "Pool %s takes no new Services; remove its annotation %s, or use another.", quote(pool.Name), config.AnnotationDisabled)
	case pool.unrecorded:
		return problemf(PoolNotRecorded, "Pool %s is not used until the controller can store it in the ConfigMap herald-pools; see the controller's log.", quote(pool.Name))
	}
	return nil
}

// familiar finds an address that the Service had, or was about to get, and can have again.
func (p *plan) familiar(f model.Family, stocks []*stock) (netip.Addr, bool) {
	known := slices.Concat(p.reserved, p.record.addresses(), p.decided)
	if addr, ok := p.lastOwned[ownership{p.Key, f}]; ok {
		known = append(known, addr)
	}
	for _, addr := range known {
		// Nobody else could take a reserved address, and it would be idle without this Service.
		asked := p.pinned[addr] > 0 && !slices.Contains(p.reserved, addr)
		if s := p.stockOf(addr); slices.Contains(stocks, s) && !asked && p.acceptable(s, addr) && p.joinable(addr) {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

// shared finds the lowest address of a stock on which the Service can join others.
func (p *plan) shared(s *stock) (netip.Addr, bool) {
	for addr := range p.shareable.withRoom(p.Service, s.span) {
		if p.addresses[addr].stock == s && p.joinable(addr) && p.acceptable(s, addr) {
			return addr, true
		}
	}
	return netip.Addr{}, false
}

// unused finds a free address. One that another Service pins is the last resort.
func (p *plan) unused(s *stock) (lastResort netip.Addr, found bool) {
	for addr := range p.free(s) {
		switch {
		case !p.acceptable(s, addr):
		case p.pinned[addr] == 0:
			return addr, true
		case !found:
			lastResort, found = addr, true
		}
	}
	return lastResort, found
}

func (p *plan) acceptable(s *stock, addr netip.Addr) bool {
	return p.automatic(s, addr) && !slices.Contains(p.request.Renumber, addr) && !slices.Contains(p.Addresses, addr)
}

// joinable reports whether the Service may share with every claimant of an address.
// A holder's edit must be recorded first, or a later clash could be blamed on the wrong one.
func (p *plan) joinable(addr netip.Addr) bool {
	use := p.addresses[addr]
	if use == nil {
		return true
	}
	return !slices.ContainsFunc(use.listing, p.bars) && !slices.ContainsFunc(use.reserving, p.clashes)
}

func (p *plan) clashes(e *entry) bool { return e != p.entry && clash(p.Service, e.Service) != "" }

// bars reports whether a Service that lists an address keeps this one from joining it.
func (p *plan) bars(e *entry) bool { return e != p.entry && !e.recorded || p.clashes(e) }

// pinsObtainable reports whether the Service has or can get every address that it pins.
func (p *plan) pinsObtainable(want *FamilyRequest) bool {
	ok := true
	for _, addr := range want.Addresses {
		if slices.Contains(p.held, addr) {
			if !p.fromWantedPool(addr, want) {
				p.report(p.pinOutsidePools(addr, want))
			}
		} else if problem := p.refusePin(addr, want); problem != nil {
			p.report(problem)
			ok = false
		}
	}
	return ok
}

// forbidPin says why the pools would not give the Service an address even if it were free, or is nil.
func (p *plan) forbidPin(addr netip.Addr, want *FamilyRequest) *Problem {
	s := p.stockOf(addr)
	if s == nil {
		return problemf(AddressOutsidePools, "%s asks for %s, which is in no pool; add it to one, or ask for another.", want.AddressesFrom, addr)
	}
	if len(want.Pools) > 0 && !slices.Contains(want.Pools, s.pool.Name) {
		return p.pinOutsidePools(addr, want)
	}
	if problem := p.closed(s.pool); problem != nil {
		return problem
	}
	if s.pool.avoids(addr) {
		return problemf(AddressAvoided, "%s asks for %s, which avoidBuggyIPs rules out in pool %s; ask for another.", want.AddressesFrom, addr, quote(s.pool.Name))
	}
	return nil
}

func (p *plan) refusePin(addr netip.Addr, want *FamilyRequest) *Problem {
	if problem := p.forbidPin(addr, want); problem != nil || p.joinable(addr) {
		return problem
	}
	p.await(trigger{addr: addr})
	claimants := p.addresses[addr].claimants()
	if i := slices.IndexFunc(claimants, func(e *entry) bool { return !e.served }); i >= 0 {
		return problemf(AddressInUse, "%s is held by Service %s, which is of a class that Herald does not serve; ask for another.", addr, claimants[i].Key)
	}
	if problem := refusal(addr, p.Service, servicesOf(claimants)); problem != nil {
		if problem.Reason == AddressInUse && len(ofFamily(p.held, model.FamilyOf(addr))) > 0 {
			problem.Message += " To take it over, have that Service ask for another address, which may be this one's."
		}
		return problem
	}
	p.postponed = true
	return problemf(AddressInUse, "%s is held by a Service whose status is being updated.", addr)
}

func (p *plan) pinOutsidePools(addr netip.Addr, want *FamilyRequest) *Problem {
	return problemf(ConflictingRequest, "%s asks for %s, which is in pool %s, but %s asks for %s; remove one, or make them agree.",
		want.AddressesFrom, addr, quote(p.poolOf(addr)), want.PoolsFrom, poolList(want.Pools))
}

// flag says why an address that the Service keeps would not be given to it today, or is nil.
func (p *plan) flag(addr netip.Addr) *Problem {
	want := p.request.Family(model.FamilyOf(addr))
	reserved := p.flagReserved(addr, want)
	if !slices.Contains(p.held, addr) {
		return reserved
	}
	origin, located := p.config.Locate(addr)
	var problem *Problem
	switch s := p.addresses[addr].stock; {
	case !located && !p.proven(addr):
		problem = &Problem{AddressOutsidePools, addr.String() + unlocatedSuffix}
	case reserved != nil:
		if slices.Contains(want.Addresses, addr) {
			return reserved
		}
		problem = reserved
	case s == nil:
		p.postponed = p.postponed || !located // the next configuration has it, from the record
		problem = problemf(AddressRetired, "%s is no longer in pool %s.", addr, quote(p.poolOf(addr)))
	case s.pool.avoids(addr):
		problem = problemf(AddressAvoided, "%s is now ruled out by avoidBuggyIPs in pool %s.", addr, quote(origin.Pool))
	case len(want.Pools) > 0 && !slices.Contains(want.Pools, origin.Pool) && p.fromWantedPool(addr, want):
		problem = problemf(AddressRetired, "%s has passed from pool %s, which %s names, to pool %s.",
			addr, quote(p.originOf(addr)), want.PoolsFrom, quote(origin.Pool))
	default:
		problem = p.restriction(s.pool)
	}
	switch {
	case problem == nil || slices.Contains(p.request.Renumber, addr):
	case len(want.Addresses) > 0:
		problem.Message += " The Service keeps " + addr.String() + " until " + want.AddressesFrom + " names an address that it can get."
	default:
		problem.Message += " The Service keeps the address; to give it up, annotate it with " + AnnotationRenumber + "=" + addr.String() + "."
	}
	return problem
}

// proven reports whether Grants yields an address.
func (p *plan) proven(addr netip.Addr) bool {
	g, ok := p.record.find(addr)
	return ok && g.proven(p.Service)
}
