package lab

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"slices"
	"time"
)

// WhoAnswers asks the LAN, by ARP or NDP, who has each address. See Port.WhoAnswers.
func (l *Lab) WhoAnswers(addrs ...netip.Addr) (map[netip.Addr][]string, error) {
	return l.Observer.WhoAnswers(addrs...)
}

// WhoAnswers returns, for each address that is answered, one sorted entry for each MAC that
// the replies give: the name of its host. Silence takes it a second to be sure of.
func (p *Port) WhoAnswers(addrs ...netip.Addr) (map[netip.Addr][]string, error) {
	const (
		rounds = 6
		listen = 150 * time.Millisecond
		batch  = 256 // questions at a time, well within a kernel's default socket buffer
	)
	prober, err := p.NewProber()
	if err != nil {
		return nil, err
	}
	// Closing a packet socket takes the kernel tens of milliseconds.
	defer func() { go prober.Close() }()

	macs := make(map[netip.Addr]map[string]string, len(addrs))
	for _, addr := range addrs {
		macs[addr] = map[string]string{}
	}
	collect := func(period time.Duration) error {
		for deadline := time.Now().Add(period); ; {
			a, err := prober.Next(deadline)
			if errors.Is(err, os.ErrDeadlineExceeded) {
				return nil
			} else if err != nil {
				return err
			}
			if seen, asked := macs[a.Addr]; asked && !a.Announcement {
				seen[string(a.MAC)] = p.host.lab.NameOf(a.MAC)
			}
		}
	}
	waiting := slices.Clone(addrs)
	for round := 0; round < rounds && len(waiting) > 0; round++ {
		for chunk := range slices.Chunk(waiting, batch) {
			for _, addr := range chunk {
				if err := prober.Ask(addr); err != nil {
					return nil, err
				}
			}
			if err := collect(5 * time.Millisecond); err != nil {
				return nil, err
			}
		}
		if err := collect(listen); err != nil {
			return nil, err
		}
		waiting = slices.DeleteFunc(waiting, func(addr netip.Addr) bool { return len(macs[addr]) > 0 })
	}
	names := map[netip.Addr][]string{}
	for addr, seen := range macs {
		if len(seen) > 0 {
			names[addr] = slices.Sorted(maps.Values(seen))
		}
	}
	return names, nil
}

// Owners returns the node that answers for each address, and fails unless exactly one MAC does.
func (l *Lab) Owners(addrs ...netip.Addr) (map[netip.Addr]*Node, error) {
	names, err := l.WhoAnswers(addrs...)
	if err != nil {
		return nil, err
	}
	owners := make(map[netip.Addr]*Node, len(addrs))
	for _, addr := range addrs {
		if len(names[addr]) != 1 || l.Node(names[addr][0]) == nil {
			return nil, fmt.Errorf("%s is answered by %v, want one node", addr, names[addr])
		}
		owners[addr] = l.Node(names[addr][0])
	}
	return owners, nil
}

// Owner is Owners for one address.
func (l *Lab) Owner(addr netip.Addr) (*Node, error) {
	owners, err := l.Owners(addr)
	return owners[addr], err
}

// WaitOwners waits until Owners passes.
func (l *Lab) WaitOwners(addrs ...netip.Addr) (owners map[netip.Addr]*Node, err error) {
	err = l.Eventually(func() error { owners, err = l.Owners(addrs...); return err })
	return owners, err
}

// Unanswered fails if anybody answers for one of the addresses.
func (l *Lab) Unanswered(addrs ...netip.Addr) error {
	names, err := l.WhoAnswers(addrs...)
	if len(names) > 0 {
		return fmt.Errorf("want no answer, got %v", names)
	}
	return err
}
