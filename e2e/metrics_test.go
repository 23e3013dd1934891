package e2e

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
	"github.com/herald-lb/herald/internal/reachability"
)

const (
	metricsAlerts    = "manifests/chart/files/alerts.yaml"
	metricsDashboard = "manifests/chart/files/dashboard.json"
)

// metricsObjects has a scraper's account, and something wrong for each panel and alert to show.
const metricsObjects = `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: prometheus, namespace: default}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: tenant, namespace: default}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: scraper}
rules: [{nonResourceURLs: [/metrics], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: scraper}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: scraper}
subjects: [{kind: ServiceAccount, name: prometheus, namespace: default}]
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: tiny}
spec: {addresses: [10.9.0.1-10.9.0.2], autoAssign: false}
---
apiVersion: metallb.io/v1beta1
kind: IPAddressPool
metadata: {name: backwards}
spec: {addresses: [10.9.1.9-10.9.1.1]}
---
{apiVersion: metallb.io/v1beta1, kind: Community, metadata: {name: stray, namespace: default}, spec: {}}
---
{apiVersion: metallb.io/v1beta1, kind: BFDProfile, metadata: {name: plain}, spec: {}}
---
# The lab's client, which runs no router.
apiVersion: metallb.io/v1beta2
kind: BGPPeer
metadata: {name: absent}
spec: {myASN: 64512, peerASN: 64513, peerAddress: 10.1.0.100, bfdProfile: plain}
`

// metricsPrometheus is a real Prometheus on the management segment.
type metricsPrometheus struct{ host *lab.Host }

// metricsTargets returns the address of each program's metrics, by job.
func metricsTargets(l *lab.Lab) map[string][]string {
	targets := map[string][]string{"herald-controller": {fmt.Sprint(l.Controller().Host.V4, ":", lab.MetricsPort)}}
	for _, n := range l.Nodes {
		targets["herald-speaker"] = append(targets["herald-speaker"], fmt.Sprint(n.Management.V4, ":", lab.MetricsPort))
	}
	return targets
}

func metricsStartPrometheus(t *testing.T, l *lab.Lab) metricsPrometheus {
	t.Helper()
	token := labtest.Get(l.WriteFile("prometheus.token", labtest.Get(l.Token("default", "prometheus"))(t)))(t)
	config := fmt.Sprintf("global: {scrape_interval: 2s, evaluation_interval: 2s}\nrule_files: [%q]\nscrape_configs:\n", filepath.Join(labtest.Get(lab.Root())(t), metricsAlerts))
	for job, targets := range metricsTargets(l) {
		config += fmt.Sprintf("- {job_name: %s, scheme: https, tls_config: {insecure_skip_verify: true}, authorization: {credentials_file: %q}, static_configs: [{targets: %s}]}\n",
			job, token, labtest.Get(json.Marshal(targets))(t))
	}
	labtest.Get(l.Control.Start("prometheus", "prometheus",
		"--config.file="+labtest.Get(l.WriteFile("prometheus.yaml", config))(t),
		"--storage.tsdb.path="+filepath.Join(l.Dir, "prometheus-data"),
		"--web.listen-address=127.0.0.1:9090"))(t)
	return metricsPrometheus{l.Control}
}

// query returns the labels of each series in the result, but for those whose value is not a number.
func (p metricsPrometheus) query(expr string) ([]map[string]string, error) {
	body, err := p.host.Get("http://127.0.0.1:9090/api/v1/query?query=" + url.QueryEscape(expr))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct {
			Result []struct {
				Metric map[string]string
				Value  [2]json.RawMessage
			}
		}
	}
	err = json.Unmarshal([]byte(body), &answer)
	var series []map[string]string
	for _, r := range answer.Data.Result {
		if string(r.Value[1]) != `"NaN"` {
			series = append(series, r.Metric)
		}
	}
	return series, err
}

// wait waits until a query has a result; with found false, until it has none.
func (p metricsPrometheus) wait(t *testing.T, expr string, found bool) {
	t.Helper()
	labtest.Eventually(t, expr, func() error {
		series, err := p.query(expr)
		if err == nil && (len(series) > 0) != found {
			err = fmt.Errorf("the result is %v", series)
		}
		return err
	})
}

func TestMetricsAlertRules(t *testing.T) {
	t.Parallel()
	const tests = "e2e/testdata/alerts_test.yaml"
	promtool := exec.CommandContext(t.Context(), labtest.Get(lab.Tool("promtool"))(t), "test", "rules", filepath.Join(labtest.Get(lab.Root())(t), tests))
	if out, err := promtool.CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	tested, manual := labtest.Get(lab.ReadFiles(tests))(t), labtest.Get(lab.ReadFiles("docs/monitoring.md"))(t)
	for line := range strings.Lines(labtest.Get(lab.ReadFiles(metricsAlerts))(t)) {
		if _, name, ok := strings.Cut(strings.TrimSpace(line), "- alert: "); ok {
			if !strings.Contains(tested, "alertname: "+name+"\n") || !strings.Contains(manual, "| `"+name+"` |") {
				t.Errorf("%s needs a test in %s and a row in docs/monitoring.md", name, tests)
			}
		}
	}
}

// startMonitoredLab gives Prometheus a cluster that has had a failover and has a problem of each kind.
func startMonitoredLab(t *testing.T) (*lab.Lab, metricsPrometheus) {
	t.Helper()
	l := labtest.Start(t, lab.Options{Nodes: 2, SpeakerFlags: []string{lab.NFTables}})
	labtest.Get(l.Router.StartBIRD(lab.DefaultBIRD))(t)
	labtest.Must(t, l.Apply(lab.Layer2Config), l.Apply(lab.BGPConfig), l.Apply(metricsObjects))
	prometheus := metricsStartPrometheus(t, l)
	prometheus.wait(t, `count(up{job=~"herald-.*"} == 1) == 3`, true)

	from := func(pool string) map[string]string { return map[string]string{"metallb.io/address-pool": pool} }
	web := labtest.Get(l.Expose(lab.Service{Name: "web", Families: lab.DualStack}))(t)
	labtest.Get(l.Expose(lab.Service{Name: "routed", Annotations: from("routed")}))(t)
	labtest.Get(l.Expose(lab.Service{Name: "first", Annotations: from("tiny")}))(t)
	labtest.Get(l.Expose(lab.Service{Name: "second", Annotations: from("tiny")}))(t)
	labtest.Must(t, l.CreateService(lab.Service{Name: "third", Annotations: from("tiny")}))
	owner := labtest.Get(l.WaitOwners(web...))(t)[web[0]]
	labtest.Must(t, owner.Unplug())
	labtest.Get(l.WaitOwners(web...))(t)
	labtest.Must(t, owner.Mend(), l.Except(owner)[0].IP("link add kube-ipvs0 type bridge"))
	explainWait(t, l, "web", metav1.ConditionTrue, reachability.IPVSWithoutStrictARP, "")
	explainWait(t, l, "third", metav1.ConditionFalse, reachability.NotAssigned, "")
	explainWait(t, l, "routed", metav1.ConditionTrue, reachability.PeerDown, `peer "absent"`)
	prometheus.wait(t, `sum(metallb_bgp_session_up) == 2`, true)
	return l, prometheus
}

func TestMetricsNeedAnAllowedToken(t *testing.T) {
	t.Parallel()
	l := labtest.Start(t, lab.Options{Nodes: 1})
	labtest.Must(t, l.Apply(metricsObjects))
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{
		DialContext: l.Control.DialContext, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}}
	for token, want := range map[string]int{
		"":            http.StatusUnauthorized,
		"not-a-token": http.StatusUnauthorized,
		labtest.Get(l.Token("default", "tenant"))(t): http.StatusForbidden,
	} {
		for _, targets := range metricsTargets(l) {
			request := labtest.Get(http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+targets[0]+"/metrics", nil))(t)
			if token != "" {
				request.Header.Set("Authorization", "Bearer "+token)
			}
			response, err := client.Do(request)
			labtest.Must(t, err)
			labtest.Must(t, response.Body.Close())
			if response.StatusCode != want {
				t.Errorf("%s answered %d, want %d", targets[0], response.StatusCode, want)
			}
		}
	}
}

func TestMetricsAnswerEveryDashboardQuery(t *testing.T) {
	t.Parallel()
	_, prometheus := startMonitoredLab(t)
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	labtest.Must(t, json.NewDecoder(strings.NewReader(labtest.Get(lab.ReadFiles(metricsDashboard))(t))).Decode(&dashboard))
	queries := 0
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			prometheus.wait(t, strings.ReplaceAll(target.Expr, "$__rate_interval", "10m"), true)
			queries++
		}
	}
	if queries == 0 {
		t.Error("the dashboard has no query")
	}
}

func TestMetricsMatchTheReference(t *testing.T) {
	t.Parallel()
	_, prometheus := startMonitoredLab(t)
	documented := referenceRows(t, "docs/reference/metrics.md")
	// One late scrape hides a target's series until the next.
	labtest.Eventually(t, "the reference and Prometheus agree", func() error {
		served := map[string]bool{}
		for _, series := range labtest.Get(prometheus.query(`{__name__=~"(herald|metallb)_.*"}`))(t) {
			name := series["__name__"]
			for _, suffix := range []string{"_bucket", "_sum", "_count"} {
				name = strings.TrimSuffix(name, suffix)
			}
			row, ok := documented[name]
			if !ok {
				t.Fatalf("%s is not documented", name)
			}
			served[name] = true
			for label := range series {
				if !slices.Contains([]string{"__name__", "job", "instance", "le"}, label) && !strings.Contains(row[2], "`"+label+"`") {
					t.Fatalf("%s has the label %s, which is not documented", name, label)
				}
			}
		}
		for name := range documented {
			if strings.HasPrefix(name, "metallb_") && !served[name] {
				return fmt.Errorf("%s is documented, but not served", name)
			}
		}
		return nil
	})
}

func TestMetricsFireAlerts(t *testing.T) {
	t.Parallel()
	_, prometheus := startMonitoredLab(t)
	prometheus.wait(t, `ALERTS{alertstate="firing", alertname="HeraldBGPSessionDown", peer="10.1.0.100:179"}`, true)
	prometheus.wait(t, `ALERTS{alertstate="firing", alertname="HeraldAddressPoolExhausted", pool="tiny", family="IPv4"}`, true)
	prometheus.wait(t, `ALERTS{alertstate="firing", alertname="HeraldConfigurationError", name="backwards"}`, true)
	prometheus.wait(t, `ALERTS{peer="10.1.0.1:179"} or ALERTS{pool=~"layer2|routed"}`, false)
}

func TestMetricsGoWithTheirSubjects(t *testing.T) {
	t.Parallel()
	l, prometheus := startMonitoredLab(t)
	var err error
	for _, service := range []string{"web", "routed", "first", "second", "third"} {
		err = errors.Join(err, l.DeleteService(service))
	}
	_, objects, _ := strings.Cut(metricsObjects, "name: prometheus, namespace: default}]\n") // Prometheus keeps its rights
	labtest.Must(t, err, l.Delete(objects))
	prometheus.wait(t, `{ip!=""} or {pool="tiny"} or {peer="10.1.0.100:179"} or {kind!=""} or herald_services_unannounced`, false)
	prometheus.wait(t, `count(up == 1) == 3`, true)
}

func TestSlowSettledClusterWritesNothingForAMinute(t *testing.T) {
	t.Parallel()
	l, _ := startMonitoredLab(t)
	labtest.Must(t, l.API.WaitQuiet(5*time.Second))
	settled := time.Now()
	labtest.Must(t, lab.Sleep(t.Context(), time.Minute))
	requests := labtest.Get(l.API.Requests(settled))(t)
	if writes := requests.Writes(); len(writes) > 0 {
		t.Errorf("it wrote: %v", writes)
	}
	// Prometheus's token is remembered.
	if counts := requests.ByResource(); counts["leases"] == 0 || counts["tokenreviews"] > 0 {
		t.Errorf("requests: %v", counts)
	}
}
