package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/herald-lb/herald/e2e/handback"
	"github.com/herald-lb/herald/e2e/lab"
)

func init() { register(Case{Name: "handback/no-owner", HeraldOnly: true, Run: noOwner}) }

// noOwner measures what becomes of packets whose connection no node has.
func noOwner(r *Run) error {
	l, addrs, err := serveOne(r, lab.Options{Nodes: 4, SpeakerFlags: []string{lab.NFTables}})
	if err != nil {
		return err
	}
	dead, err := handback.WaitHeld(l, addrs, l.Nodes...)
	if err := errors.Join(err, handback.WaitRules(l, l.Nodes...)); err != nil {
		return err
	}
	var conns []*lab.Connection
	for _, addr := range slices.Repeat(addrs, r.Trials) {
		c, err := l.Client.Connect(addr)
		if err != nil {
			return err
		}
		conns = append(conns, c)
	}
	busy, err := l.Client.Connect(addrs[0])
	if err != nil {
		return err
	}
	if err := dead.Kill(); err != nil {
		return err
	}
	died := time.Now()
	if err := busy.Check(); !errors.Is(err, syscall.ECONNRESET) {
		return errors.Join(errors.New("a connection that was sending when its node died was not reset"), err)
	}
	r.Report(Row{Name: "from a node's death until a connection that was sending is reset", Value: took(time.Since(died))})
	holder, err := handback.WaitHeld(l, addrs, l.Except(dead)...)
	if err != nil {
		return err
	}
	waits, errs := make([]time.Duration, len(conns)), make([]error, len(conns))
	var wg sync.WaitGroup
	for i, c := range conns {
		wg.Go(func() {
			start := time.Now()
			if err := c.Check(); !errors.Is(err, syscall.ECONNRESET) {
				errs[i] = errors.Join(errors.New("a dead node's connection was not reset"), err)
			}
			waits[i] = time.Since(start)
		})
	}
	if wg.Wait(); errors.Join(errs...) != nil {
		return errors.Join(errs...)
	}
	reportWorst(r, "from the first packet after the failover until its reset", waits, time.Second)

	// Each peer gets its share of 50,000 copies a second, and a second's worth at the start.
	share := 50_000 / float64(len(l.Nodes)-1)
	frames, err := handback.CountFrames(l, addrs[0], fmt.Sprintf("ether saddr %s ether daddr %s", holder.MAC, l.Except(dead, holder)[0].MAC))
	if err != nil {
		return err
	}
	strays, start := r.Size(300_000), time.Now()
	if err := handback.SendStrays(l.Client, addrs[0], strays); err != nil {
		return err
	}
	lasted := time.Since(start)
	copies, err := frames()
	r.Report(Row{
		Name: "copies that one peer gets of a flood of stray ACKs", Value: count(copies), Target: atMost(count(share * (1 + lasted.Seconds()))),
		Beside: map[string]Quantity{"ACKs": count(strays), "sent in": took(lasted)},
	})
	return err
}
