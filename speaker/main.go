// Command speaker makes Services' addresses reachable from one node, by ARP, NDP and BGP.
package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/herald-lb/herald/internal/daemon"
	"github.com/herald-lb/herald/internal/layer2"
	"github.com/herald-lb/herald/internal/layer2/election"
	"github.com/herald-lb/herald/internal/speaker"
)

// defaultRefresh is well inside the five minutes after which switches forget a MAC address.
const defaultRefresh = time.Minute

const (
	// minGraceFailovers keeps a crashed speaker's third of --restart-grace well above the failover time.
	minGraceFailovers = 10
	// maxRestartGrace is above the default for the longest failover time.
	maxRestartGrace = 2 * time.Hour
)

func main() {
	var o speaker.Options
	cmd := daemon.New(daemon.Speaker)
	f := cmd.Flags
	f.StringVar(&o.Node, "node-name", "", "The `name` of this node's Node object.")
	f.BoolVar(&o.IgnoreExclusion, "ignore-exclude-lb", false, "Announce also from nodes labelled node.kubernetes.io/exclude-from-external-load-balancers. Give every speaker the same value.")
	f.DurationVar(&o.Failover, "failover-time", layer2.DefaultFailover, "The `time` within which a dead node's layer 2 addresses move. Raise it for Wi-Fi or busy hypervisors.")
	f.DurationVar(&o.RestartGrace, "restart-grace", 0, "The `time` for which a stopped speaker's layer 2 addresses stay on its node; a third of it after a crash. The default is 30s, or 100 times --failover-time if that is more. Give every speaker the same value.")
	f.DurationVar(&o.Refresh, "refresh-interval", defaultRefresh, "The `time` in which each held layer 2 address is announced once more; 0 turns that off.")
	f.BoolVar(&o.Promiscuous, "promiscuous", false, "Put announcing interfaces in promiscuous mode, for Wi-Fi adapters that withhold ARP requests.")
	f.BoolVar(&o.NFTables, "nftables", false, "Keep TCP connections alive when their address moves, answer ping and refuse closed ports, by an nftables table. It needs the NET_ADMIN capability. Give every speaker the same value.")
	f.Func("exclude-interfaces", "Regular `expressions`, separated by commas, for more interfaces that layer 2 never uses.", func(list string) error {
		patterns, err := speaker.CompilePatterns(strings.Split(list, ","))
		o.Exclude = append(o.Exclude, patterns...)
		return err
	})
	cmd.Env("node-name", "METALLB_NODE_NAME")
	cmd.Require("node-name")
	cmd.Main(func(ctx context.Context, d *daemon.Daemon) error {
		if o.Failover < layer2.MinFailover || o.Failover > layer2.MaxFailover {
			return fmt.Errorf("--failover-time %s: want %s to %s", o.Failover, layer2.MinFailover, layer2.MaxFailover)
		}
		o.RestartGrace = cmp.Or(o.RestartGrace, election.DefaultRestartGrace(o.Failover))
		if least := minGraceFailovers * o.Failover; o.RestartGrace < least || o.RestartGrace > maxRestartGrace {
			return fmt.Errorf("--restart-grace %s: want %s (%d times --failover-time) to %s", o.RestartGrace, least, minGraceFailovers, maxRestartGrace)
		}
		if o.Refresh != 0 && o.Refresh < time.Second {
			return fmt.Errorf("--refresh-interval %s: want 1s or more, or 0 to turn it off", o.Refresh)
		}
		if err := speaker.RaiseCapabilities(); err != nil {
			return err
		}
		o.Namespace, o.Pod, o.Classes = d.Namespace, d.PodName, d.Classes
		o.Client, o.Caches, o.Log, o.Registerer = d.Client, d.Caches, d.Log, d.Registry
		loop := speaker.New(o)
		d.Health.Live.Add("layer2", loop.Alive)
		d.Health.Ready.Add("announcing", loop.Ready)
		return loop.Run(ctx)
	})
}
