package e2e

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

const rollbackLogLine = "the API server's state has gone back"

// rollbackWrites raises etcd's revision with writes that Herald does not watch.
func rollbackWrites(t *testing.T, l *lab.Lab, n int) {
	t.Helper()
	for i := range n {
		labtest.Must(t, l.Apply(fmt.Sprintf("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: filler}, data: {n: %q}}", fmt.Sprint(time.Now(), i))))
	}
}

// testRollback loses a history in which "undone" was created, "old" was deleted and "successor" got its address.
func testRollback(t *testing.T, restore func(*l2Lab, lab.Backup)) {
	t.Helper()
	l := startL2Lab(t, 2)
	labtest.Must(t, l.Apply(bgpObject(lab.IPAddressPool, "lan", "addresses: [10.1.128.1-10.1.128.9]")+bgpObject(lab.L2Advertisement, "all", "")))
	expose := func(name string) []netip.Addr {
		addrs := labtest.Get(l.Expose(lab.Service{Name: name}))(t)
		l.waitOn(t, addrs, l.Nodes...)
		return addrs
	}
	steady, old := expose("steady"), expose("old")
	owners := l.waitOn(t, steady, l.Nodes...)
	explainWaitWell(t, l.Lab, "steady", "old")
	conn := labtest.Get(l.Client.Connect(steady[0]))(t)
	backup := labtest.Get(l.API.Backup())(t)

	rollbackWrites(t, l.Lab, 300)
	undone := expose("undone")
	labtest.Must(t, l.DeleteService("old"))
	l.waitSilent(t, old)
	labtest.Must(t, l.CreateService(lab.Service{Name: "successor", Annotations: map[string]string{"metallb.io/loadBalancerIPs": old[0].String()}, Endpoints: lab.On()}))
	labtest.Get(l.WaitAddresses("successor"))(t)
	tap := l.tap(t, l.Observer.Port)

	restore(l, backup)
	restored := time.Now()
	l.waitSilent(t, undone)
	l.waitOn(t, old, l.Nodes...)
	for _, p := range l.Programs() {
		labtest.Eventually(t, p.Name+" logs the rollback", func() error { return bgpExpect(strings.Contains(p.Log(), rollbackLogLine), "no such line", nil) })
	}
	t.Logf("all had noticed %v after the restore", time.Since(restored).Round(100*time.Millisecond))

	all := slices.Concat(steady, old, expose("first"), expose("second"))
	if distinct := slices.Compact(slices.SortedFunc(slices.Values(all), netip.Addr.Compare)); len(distinct) != len(all) {
		t.Errorf("an address is doubled among %v", all)
	}
	explainWaitWell(t, l.Lab, "steady", "old", "first", "second")
	if got := labtest.Get(l.Addresses("old"))(t); !slices.Equal(got, old) {
		t.Errorf("old has %v, want %v", got, old)
	}
	for _, p := range l.Programs() {
		if n := strings.Count(p.Log(), rollbackLogLine); n != 1 {
			t.Errorf("%s logs %d rollbacks, want one", p.Name, n)
		}
	}
	tap.unmoved(t, owners)
	labtest.Must(t, conn.Check(), l.API.WaitQuiet(4*time.Second))
}

func TestRollbackOfEtcd(t *testing.T) {
	t.Parallel()
	testRollback(t, func(l *l2Lab, b lab.Backup) { labtest.Must(t, l.API.Restore(b)) })
}

func TestRollbackUnderARunningAPIServer(t *testing.T) {
	t.Parallel()
	testRollback(t, func(l *l2Lab, b lab.Backup) { labtest.Must(t, l.API.RestoreEtcd(b)) })
}

// The versions that Herald has seen exist again when it reconnects, with other content.
func TestRollbackThatTheRevisionHasPassed(t *testing.T) {
	t.Parallel()
	testRollback(t, func(l *l2Lab, b lab.Backup) {
		l.API.Kill()
		for _, p := range l.Programs() {
			labtest.Must(t, p.Host.NFT("table inet away { chain out { type filter hook output priority 0; tcp dport 6443 reject with tcp reset; }; }"))
		}
		labtest.Must(t, l.API.Restore(b))
		rollbackWrites(t, l.Lab, 500)
		for _, p := range l.Programs() {
			labtest.Must(t, p.Host.NFT("delete table inet away"))
		}
	})
}

func TestRestartOfTheAPIServerIsNoRollback(t *testing.T) {
	t.Parallel()
	l := startL2Lab(t, 2)
	name, addrs := l.pool(t, "").expose(t, lab.Service{})
	owners := l.waitOn(t, addrs, l.Nodes...)
	explainWaitWell(t, l.Lab, name)
	labtest.Must(t, l.API.WaitQuiet(2*time.Second))
	tap, since := l.tap(t, l.Observer.Port), time.Now()
	l.API.Kill()
	labtest.Must(t, l.API.Start())
	time.Sleep(12 * time.Second) // every reflector has listed, and each program has checked once

	requests := labtest.Get(l.API.Requests(since))(t)
	if writes := requests.Writes(); len(writes) > 0 {
		t.Errorf("the restart cost these writes: %v", writes.ByResource())
	}
	lists := requests.Where(func(r lab.Request) bool {
		return r.Verb == "list" && r.Resource == "services" && r.Namespace == "" && r.Code == http.StatusOK
	})
	// A program lists once more if its first watch comes before the API server's cache is ready.
	if limit := 3 * len(l.Programs()); len(lists) > limit {
		t.Errorf("the Services were listed %d times, want at most %d", len(lists), limit)
	}
	t.Logf("%d programs listed the Services %d times", len(l.Programs()), len(lists))
	for _, p := range l.Programs() {
		if strings.Contains(p.Log(), rollbackLogLine) {
			t.Errorf("%s took the restart for a rollback", p.Name)
		}
	}
	tap.unmoved(t, owners)
}
