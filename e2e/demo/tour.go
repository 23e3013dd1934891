package main

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/internal/api"
)

// show runs a command on a host, and prints it with its output.
func show(h *lab.Host, command ...string) error {
	out, err := h.Run(command[0], command[1:]...)
	say("%s$ %s\n%s", h, strings.Join(command, " "), out)
	return err
}

func (d *demo) apply() error {
	heading("Applying the example files")
	for _, e := range examples {
		path := "manifests/examples/" + e.file
		say("%-36s%s", path, e.what)
		manifest, err := lab.ReadFiles(path)
		if err != nil {
			return err
		}
		if err := d.Apply(manifest); err != nil {
			return err
		}
		if _, err := d.WaitAddresses(e.service); err != nil {
			return err
		}
	}
	heading("The controller has given each Service an address of each family")
	return show(d.Control, "kubectl", "get", "services", "web", "web-pinned", "web-routed")
}

func (d *demo) fetch() error {
	heading("By layer 2, one node answers for each address, and kube-proxy picks a pod")
	near, err := d.Addresses("web")
	if err != nil {
		return err
	}
	owners, err := d.WaitOwners(near...)
	if err != nil {
		return err
	}
	for _, addr := range near {
		say("%s is at %s (%s)", addr, owners[addr].MAC, owners[addr])
	}
	if err := d.curl(d.Client, near); err != nil {
		return err
	}
	heading("By BGP, a client behind the router reaches the routed Service")
	far, err := d.Addresses("web-routed")
	if err != nil {
		return err
	}
	if err := d.Eventually(func() error { return d.RoutedVia(d.Nodes, far...) }); err != nil {
		return err
	}
	return d.curl(d.Remote, far)
}

func (d *demo) curl(h *lab.Host, addrs []netip.Addr) error {
	if err := d.waitForwarding(addrs, "tcp . 80"); err != nil {
		return err
	}
	for _, addr := range addrs {
		url := "http://" + strings.TrimSuffix(netip.AddrPortFrom(addr, lab.HTTPPort).String(), ":80")
		if err := errors.Join(h.WaitServed(addr), show(h, "curl", "-sS", url)); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) showRoutes() error {
	heading("The router has a path through every node")
	return errors.Join(show(d.Router, "ip", "route", "show", "proto", "bird"), show(d.Router, "ip", "-6", "route", "show", "proto", "bird"))
}

func (d *demo) showStatus() error {
	heading("Herald's own view")
	for _, e := range examples {
		if err := d.Eventually(func() error {
			c, err := d.Condition(e.service, api.ConditionAnnounced)
			if err == nil && c.Status != metav1.ConditionTrue {
				err = fmt.Errorf("%s is not announced: %s", e.service, c.Message)
			}
			return err
		}); err != nil {
			return err
		}
	}
	if err := d.API.WaitQuiet(time.Second); err != nil {
		return err
	}
	result, err := d.KubectlHerald("status")
	say("%s$ kubectl herald status\n%s%s", d.Control, result.Stdout, result.Stderr)
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("kubectl herald status ended with %d", result.ExitCode)
	}
	return err
}

const addEchoPort = `{"spec":{"ports":[{"name":"http","port":80},{"name":"echo","port":7,"protocol":"UDP"}]}}`

func (d *demo) killNode() error {
	near, err := d.Addresses("web")
	if err != nil {
		return err
	}
	far, err := d.Addresses("web-routed")
	if err != nil {
		return err
	}
	victim, err := d.Owner(near[0])
	if err != nil {
		return err
	}
	heading(fmt.Sprintf("Cutting the power of %s, which holds the addresses of web", victim))
	say("Its pod leaves first: Kubernetes takes far longer to give up on a dead pod, and that is not what we measure.")
	say("The client sends a datagram every %v to each address, and times the silence.", lab.MeterInterval)
	survivors := d.Except(victim)
	if err := errors.Join(d.pods.runOn(survivors), d.PatchService("web", addEchoPort), d.waitForwarding(near, "udp . 7")); err != nil {
		return err
	}
	var meters []*lab.Meter
	for _, addr := range near {
		m, err := d.Client.StartMeter(addr)
		if err != nil {
			return err
		}
		meters = append(meters, m)
	}
	if err := victim.Kill(); err != nil {
		return err
	}
	var outages []time.Duration
	for _, m := range meters {
		if err := m.WaitAnswer(); err != nil {
			return err
		}
		outages = append(outages, m.Stop().Outage)
	}
	owners, err := d.WaitOwners(near...)
	if err != nil {
		return err
	}
	for i, addr := range near {
		say("%s is now at %s (%s), after an outage of %d ms", addr, owners[addr].MAC, owners[addr], outages[i].Milliseconds())
	}
	if err := d.curl(d.Client, near); err != nil {
		return err
	}
	heading("The router has dropped the dead node's path")
	if err := d.Eventually(func() error { return d.RoutedVia(survivors, far...) }); err != nil {
		return err
	}
	return errors.Join(show(d.Router, "ip", "route", "show", "proto", "bird"), d.curl(d.Remote, far))
}

// waitForwarding waits until every kube-proxy has rules for a port of the addresses.
func (d *demo) waitForwarding(addrs []netip.Addr, port string) error {
	return d.Eventually(func() error {
		for _, n := range d.Nodes {
			rules, err := n.Run("nft", "list", "ruleset")
			if err != nil {
				return err
			}
			if slices.ContainsFunc(addrs, func(a netip.Addr) bool { return !strings.Contains(rules, a.String()+" . "+port+" : goto") }) {
				return fmt.Errorf("kube-proxy on %s does not forward %s of %v yet", n, port, addrs)
			}
		}
		return nil
	})
}
