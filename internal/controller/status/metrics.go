package status

import (
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	heraldv1 "github.com/herald-lb/herald/internal/api/herald/v1"
	"github.com/herald-lb/herald/internal/reachability"
)

var (
	announcedDesc = prometheus.NewDesc("herald_services_announced",
		"Services whose Announced condition is true. Any reason but Announced is a warning.", []string{"reason"}, nil)
	unannouncedDesc = prometheus.NewDesc("herald_services_unannounced",
		"Services whose Announced condition is false.", []string{"reason"}, nil)
	speakersDesc = prometheus.NewDesc("herald_speakers",
		"Speaker reports, by how far they can be believed.", []string{"state"}, nil)
	problemsDesc = prometheus.NewDesc("herald_speaker_problems",
		"Problems that a running speaker reports.", []string{"node", "reason"}, nil)
	faultsDesc = prometheus.NewDesc("herald_config_faults",
		"Errors and warnings in one configuration object.", []string{"kind", "name", "level"}, nil)
	misplacedDesc = prometheus.NewDesc("herald_config_misplaced_objects",
		"Configuration objects that are ignored because they are outside Herald's namespace.", []string{"kind"}, nil)
	omittedDesc = prometheus.NewDesc("herald_bgp_status_omitted_services",
		"Services that lack a ServiceBGPStatus because the cap on those objects is reached.", nil, nil)
)

// outcome is an Announced condition without its words.
type outcome struct {
	status metav1.ConditionStatus
	reason reachability.Reason
}

// collector reads the running reconciler at each scrape, so a standby has none of these
// series, and each goes when its subject does.
type collector struct{ loop *Loop }

func (collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{announcedDesc, unannouncedDesc, speakersDesc, problemsDesc, faultsDesc, misplacedDesc, omittedDesc} {
		out <- d
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	r := c.loop.current.Load()
	if r == nil {
		return
	}
	gauge := func(d *prometheus.Desc, n int, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, float64(n), labels...)
	}
	services := map[outcome]int{}
	for _, s := range r.Services.All() {
		if r.Classes.Serves(s) {
			services[outcome{s.Announced.Status, reachability.Reason(s.Announced.Reason)}]++
		}
	}
	for _, reason := range reachability.Reasons {
		if n := services[outcome{metav1.ConditionTrue, reason}]; n > 0 || reason == reachability.Announced {
			gauge(announcedDesc, n, string(reason))
		}
		if n := services[outcome{metav1.ConditionFalse, reason}]; n > 0 {
			gauge(unannouncedDesc, n, string(reason))
		}
	}
	gauge(omittedDesc, r.caches.bgp.omissions())

	evaluator := r.evaluator()
	states := map[reachability.State]int{}
	for _, s := range evaluator.Speakers.All() {
		states[s.State]++
		if s.State != reachability.StateRunning {
			continue
		}
		problems := map[heraldv1.ProblemReason]int{}
		for _, p := range s.Status.Problems {
			problems[p.Reason]++
		}
		for reason, n := range problems {
			gauge(problemsDesc, n, s.Node, string(reason))
		}
	}
	for _, state := range reachability.States {
		gauge(speakersDesc, states[state], string(state))
	}

	faults := map[[3]string]int{}
	for _, f := range evaluator.Config.Faults {
		faults[[3]string{string(f.Kind), f.Name, string(f.Severity)}]++
	}
	for labels, n := range faults {
		gauge(faultsDesc, n, labels[:]...)
	}
	misplaced := map[string]int{}
	for _, m := range evaluator.Misplaced {
		misplaced[string(m.Kind)]++
	}
	for kind, n := range misplaced {
		gauge(misplacedDesc, n, kind)
	}
}
