// Soak runs Herald in the lab under seeded churn and faults, and checks its promises from outside.
//
// It goes in rounds. Each starts one or two faults, changes Services, endpoints and pools
// while they last, mends them, and then waits until the API, the wire and the router agree
// with what was asked for. A seed fixes the faults; how much churn fits in depends on the machine.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/herald-lb/herald/e2e/lab"
)

// bridgedNode is the one whose uplink is a bridge.
const bridgedNode = "node3"

type soak struct {
	*lab.Lab
	seed    uint64
	faults  []fault
	proxy   *lab.Proxy
	bird    *lab.BIRD
	bridged *lab.Node
	guest   *lab.Host // on that bridge
	churn   *churn
	history *addressHistory
	stable  []*stableAddress
	flows   *flowChecks // nil without --nftables
	usage   usageSamples
	pending []fault // those not yet used in this pass
	started time.Time
}

func main() {
	period := flag.Duration("for", 5*time.Minute, "how long to keep starting rounds")
	seed := flag.Uint64("seed", 1, "the seed of the faults and the churn")
	only := flag.String("faults", "", "use only the faults whose names match this `regexp`")
	speakerFlags := flag.String("speaker-flags", "", "more `flags` for the speakers, such as --nftables, or --failover-time=1s on a busy machine")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *period, *seed, *only, strings.Fields(*speakerFlags))
	outcome := "failed"
	if ctx.Err() != nil {
		outcome = "was interrupted"
	}
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "soak with -seed %d %s: %v\n", *seed, outcome, err)
		os.Exit(1)
	}
}

func run(ctx context.Context, period time.Duration, seed uint64, only string, speakerFlags []string) (err error) {
	pick, err := regexp.Compile(only)
	if err != nil {
		return fmt.Errorf("-faults: %w", err)
	}
	s := &soak{seed: seed, started: time.Now(), usage: usageSamples{}}
	s.faults = slices.DeleteFunc(slices.Clone(faults), func(f fault) bool { return !pick.MatchString(f.name) })
	if slices.Contains(speakerFlags, lab.NFTables) {
		s.flows = &flowChecks{}
	}
	if len(s.faults) == 0 || flag.NArg() > 0 {
		return fmt.Errorf("want no arguments but flags, and -faults to match one of: %v", faults)
	}
	if s.Lab, err = lab.Start(ctx, lab.Options{Nodes: 4, Manual: true, SpeakerFlags: speakerFlags, Logf: s.logf}); err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, s.Panics()); err != nil && ctx.Err() == nil {
			fmt.Fprintf(os.Stderr, "The ends of the logs (set HERALD_LAB_LOGS to a folder to keep them whole):\n%s", s.LogTails(20))
		}
		err = errors.Join(err, s.Close())
	}()
	if err := s.setUp(); err != nil {
		return err
	}
	rounds := 0
	for end := time.Now().Add(period); rounds < minSamples || time.Now().Before(end); {
		rounds++
		if err := s.round(rounds); err != nil {
			return fmt.Errorf("round %d: %w", rounds, err)
		}
	}
	if err := s.usage.checkFlat(s.logf); err != nil {
		return err
	}
	if s.flows != nil {
		s.logf("none of %d connections broke whose node stayed up and connected", s.flows.survived)
	}
	s.logf("passed: %d rounds, %d changes, %d addresses assigned", rounds, s.churn.changes, s.history.assignments())
	return nil
}

func (s *soak) logf(format string, args ...any) {
	fmt.Printf("%s %6s  %s\n", time.Now().Format(time.TimeOnly), time.Since(s.started).Round(time.Second), fmt.Sprintf(format, args...))
}

const bfdConfig = `
apiVersion: metallb.io/v1beta1
kind: BFDProfile
metadata: {name: default}
`

func (s *soak) setUp() (err error) {
	if s.proxy, err = s.API.StartProxy(); err != nil {
		return err
	}
	withBFD := strings.Replace(lab.DefaultBIRD, "protocol bgp nodes {", "protocol bfd {}\nprotocol bgp nodes {\n\tbfd on;", 1)
	if s.bird, err = s.Router.StartBIRD(withBFD); err != nil {
		return err
	}
	if _, err := s.AddController(); err != nil {
		return err
	}
	s.bridged = s.Node(bridgedNode)
	if s.guest, err = s.bridged.BridgeUplink(200); err != nil {
		return err
	}
	s.churn, s.history = newChurn(s.Lab), newAddressHistory(s.Lab)
	s.history.start()
	if err := errors.Join(
		s.Apply(lab.Layer2Config), s.Apply(lab.BGPConfig), s.Apply(bfdConfig),
		s.Patch(lab.BGPPeer, "router", `{"spec":{"bfdProfile":"default"}}`),
		s.churn.fill(rand.New(rand.NewPCG(s.seed, 0))), s.StartHerald(),
	); err != nil {
		return err
	}
	if err := s.startStableTraffic(); err != nil {
		return err
	}
	return s.converge()
}

func (s *soak) round(n int) error {
	rng := rand.New(rand.NewPCG(s.seed, uint64(n)))
	injections := s.nextFaults(rng)
	hold := longestHold - time.Duration(rng.IntN(3500))*time.Millisecond
	s.logf("round %d: %v", n, injections)

	if s.flows != nil {
		if err := s.flows.open(s); err != nil {
			return err
		}
	}
	churning, stopChurn := context.WithCancel(s.Context())
	defer stopChurn()
	var g errgroup.Group
	churnRNG := rand.New(rand.NewPCG(rng.Uint64(), 0))
	g.Go(func() error { return s.churn.run(churning, churnRNG) })
	err := s.inject(injections, hold)
	stopChurn()
	if err != nil {
		return err // The churn may be waiting for an API server that is still down.
	}
	if err := g.Wait(); err != nil {
		return err
	}

	mended := time.Now()
	if err := s.converge(); err != nil {
		return err
	}
	settled := time.Since(mended)
	outages, err := s.checkStableTraffic(injections)
	if err == nil && s.flows != nil {
		err = s.flows.check(injections)
	}
	if err != nil {
		return err
	}
	s.logf("  right after %v; longest silence: %s", settled.Round(100*time.Millisecond), outages)
	return errors.Join(s.Panics(), s.usage.sample(s.Lab))
}

// inject starts the faults, keeps them for a while, and mends them in the opposite order.
func (s *soak) inject(injections []injection, hold time.Duration) error {
	var mends []func() error
	for _, in := range injections {
		// The pause lets the fault fall in the midst of the churn.
		if err := lab.Sleep(s.Context(), 300*time.Millisecond); err != nil {
			return err
		}
		mend, err := in.start(s, in.target)
		if err != nil {
			return fmt.Errorf("%v: %w", in, err)
		}
		mends, hold = append(mends, mend), max(hold, in.atLeast)
	}
	if err := errors.Join(lab.Sleep(s.Context(), hold), s.stableTrafficFlows()); err != nil {
		return err
	}
	s.noteHolders(hold)
	for i, mend := range slices.Backward(mends) {
		if err := mend(); err != nil {
			return fmt.Errorf("mending %v: %w", injections[i], err)
		}
	}
	return lab.Sleep(s.Context(), 300*time.Millisecond)
}
