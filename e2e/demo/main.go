// Demo shows Herald at work in the lab. With -stay, it leaves the cluster up to be explored.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"golang.org/x/term"

	"github.com/herald-lb/herald/e2e/lab"
)

// routerConfig matches manifests/examples/bgp.yaml.
const routerConfig = `
router id 10.1.0.1;
protocol device {}
protocol bfd { interface "*" { interval 100 ms; multiplier 3; }; }
protocol kernel { merge paths on; ipv4 { export all; }; }
protocol kernel { merge paths on; ipv6 { export all; }; }
protocol bgp nodes {
	local 10.1.0.1 as 64513;
	neighbor range 10.1.0.0/24 as 64512;
	bfd on;
	error wait time 1, 2;
	ipv4 { import all; export none; };
	ipv6 { import all; export none; };
}
`

// examples are files in manifests/examples, each with the Service that it makes.
var examples = []struct{ file, service, what string }{
	{"layer2.yaml", "web", "a pool on the LAN, announced by ARP and NDP, and a Service"},
	{"dual-stack.yaml", "web-pinned", "a Service that names its IPv4 and its IPv6 address"},
	{"bgp.yaml", "web-routed", "a pool announced by BGP, the router as a peer, and a Service"},
}

type demo struct {
	*lab.Lab
	pods *pods
}

func main() {
	stay := flag.Bool("stay", false, "kill no node, and keep the cluster up until Ctrl-C")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "demo: unexpected argument %q; -help lists the flags\n", flag.Arg(0))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, *stay)
	if ctx.Err() != nil && !*stay {
		err = errors.New("interrupted")
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, stay bool) (err error) {
	heading("Starting three nodes, a router and two clients, all in network namespaces")
	l, err := lab.Start(ctx, lab.Options{KubeProxy: true, SpeakerFlags: []string{lab.NFTables}, Logf: say})
	if err != nil {
		return err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			fmt.Fprint(os.Stderr, l.LogTails(20))
		}
		if err = errors.Join(err, l.Close()); err == nil {
			heading("The lab is gone, and this machine's network was never touched")
		}
	}()
	say("starting BIRD on the router")
	if _, err := l.Router.StartBIRD(routerConfig); err != nil {
		return err
	}
	d := &demo{Lab: l, pods: &pods{lab: l, nodes: l.Nodes}}
	go d.pods.run()
	steps := []func() error{d.apply, d.fetch, d.showRoutes, d.showStatus, d.moveUnderDownload, d.killNode}
	if stay {
		steps = []func() error{d.apply, d.fetch, d.stay}
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return l.Panics()
}

func heading(text string) {
	if term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" {
		text = "\x1b[1m" + text + "\x1b[0m"
	}
	fmt.Printf("\n%s\n", text)
}

// say prints indented text.
func say(format string, args ...any) {
	for line := range strings.Lines(fmt.Sprintf(format, args...)) {
		fmt.Println(strings.TrimRight("  "+line, " \n"))
	}
}
