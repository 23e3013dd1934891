package e2e

import (
	"testing"
	"time"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// steadyLab has a Service on each of three nodes, and a connection to each address.
type steadyLab struct {
	*l2Lab
	owners        l2Owners
	connections   []*lab.Connection
	announcements *l2Tap
}

func startSteadyLab(t *testing.T) *steadyLab {
	t.Helper()
	l := &steadyLab{l2Lab: startL2Lab(t, 3)}
	l.owners = l.spread(t)
	for addr := range l.owners {
		l.connections = append(l.connections, labtest.Get(l.Client.Connect(addr))(t))
	}
	l.announcements = l.tap(t, l.Observer.Port)
	return l
}

// steady checks that new clients are sent to the same nodes, and that old ones go on.
func (l *steadyLab) steady(t *testing.T) {
	t.Helper()
	l.announcements.unmoved(t, l.owners)
	for _, c := range l.connections {
		labtest.Must(t, c.Check())
	}
}

func (l *steadyLab) endsSteady(t *testing.T) {
	t.Helper()
	l.waitCalm(t)
	l.steady(t)
}

func killProgram(p *lab.Program) error { p.Kill(); return nil }

func TestLayer2SteadyWhileEachSpeakerIsAway(t *testing.T) {
	t.Parallel()
	start := func(p *lab.Program) error { return p.Start() }
	for _, tc := range []struct {
		name       string
		away, back func(*lab.Program) error
		period     time.Duration
	}{
		{"stopped", (*lab.Program).Stop, start, 3 * l2Failover / 2},
		{"killed", killProgram, start, 3 * l2Failover / 2},
		{"paused", (*lab.Program).Pause, (*lab.Program).Resume, 3 * time.Second},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			l := startSteadyLab(t)
			for _, n := range l.Nodes {
				labtest.Must(t, tc.away(n.Speaker))
				time.Sleep(tc.period)
				l.steady(t)
				labtest.Must(t, tc.back(n.Speaker), n.Speaker.WaitReady())
			}
			l.endsSteady(t)
		})
	}
}

func TestLayer2SteadyWhileAllSpeakersRestart(t *testing.T) {
	t.Parallel()
	for name, away := range map[string]func(*lab.Program) error{"stopped": (*lab.Program).Stop, "killed": killProgram} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := startSteadyLab(t)
			for _, n := range l.Nodes {
				labtest.Must(t, away(n.Speaker))
			}
			for _, c := range l.connections {
				labtest.Must(t, c.Check())
			}
			labtest.Must(t, l.StartHerald())
			l.endsSteady(t)
		})
	}
}

func TestLayer2SteadyWithoutTheManagementLink(t *testing.T) {
	t.Parallel()
	l := startSteadyLab(t)
	labtest.Must(t, l.Nodes[0].Management.Unplug(), l.Nodes[1].Management.Silence())
	time.Sleep(3 * l2Failover)
	l.steady(t)
	labtest.Must(t, l.Nodes[0].Management.Mend(), l.Nodes[1].Management.Mend())
	l.endsSteady(t)
}

func TestLayer2SteadyUnderFrameLoss(t *testing.T) {
	t.Parallel()
	l := startSteadyLab(t)
	labtest.Must(t, l.FilterSwitch(`numgen random mod 100 < 5 drop`))
	time.Sleep(5 * l2Failover)
	labtest.Must(t, l.FilterSwitch())
	l.endsSteady(t)
}

func TestLayer2SteadyWhenANodeIsAdded(t *testing.T) {
	t.Parallel()
	l := startSteadyLab(t)
	labtest.Get(l.AddNode())(t)
	labtest.Must(t, l.StartHerald())
	l.endsSteady(t)
}
