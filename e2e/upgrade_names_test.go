package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/herald-lb/herald/e2e/lab"
	"github.com/herald-lb/herald/e2e/lab/labtest"
)

// The tests here read the names that users rely on from a release's programs, manifests and
// manual, and look for each in the checkout's. They know nothing of either's Go packages.

// nameSet holds one line for each thing that a version has.
type nameSet map[string]bool

func (s nameSet) add(format string, args ...any) { s[fmt.Sprintf(format, args...)] = true }

// addJSON adds the path and type of each field in a decoded value.
func (s nameSet) addJSON(path string, value any) {
	switch v := value.(type) {
	case map[string]any:
		for key, field := range v {
			s.addJSON(path+"."+key, field)
		}
	case []any:
		s.add("%s is a list", path)
		for _, item := range v {
			s.addJSON(path+"[]", item)
		}
	case nil:
	default:
		s.add("%s is a %T", path, v)
	}
}

// lacking names all that is in want and not in got.
func lacking(want, got nameSet) error {
	if len(want) == 0 {
		return lab.Permanent(errors.New("found nothing to compare"))
	}
	if lost := slices.DeleteFunc(slices.Sorted(maps.Keys(want)), func(name string) bool { return got[name] }); len(lost) > 0 {
		return fmt.Errorf("%d of %d are missing: %s", len(lost), len(want), strings.Join(lost, "; "))
	}
	return nil
}

// runOffline runs a program with no environment but env, and so with no cluster.
func runOffline(t *testing.T, program string, env []string, args ...string) (code int, output string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append([]string{"HOME=" + t.TempDir()}, env...)
	out, err := cmd.CombinedOutput()
	if cmd.ProcessState == nil || !cmd.ProcessState.Exited() {
		t.Fatalf("%s %v: %v\n%s", program, args, err, out)
	}
	return cmd.ProcessState.ExitCode(), string(out)
}

func TestUpgradeKeepsFlags(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release lab.Version) {
		for _, program := range []string{"controller", "speaker"} {
			was, is := labtest.Get(release.Binary(program))(t), labtest.Get(lab.Binary(program))(t)
			// With --version, a daemon reads its command line and exits.
			parses := func(binary string, args ...string) bool {
				code, _ := runOffline(t, binary, nil, append([]string{"--version"}, args...)...)
				return code == 0
			}
			spellings := daemonFlagSpellings(t, was, parses)
			if all := slices.Concat(spellings...); !parses(was, all...) {
				t.Fatalf("the release's %s refuses %v", program, all)
			} else if !parses(is, all...) {
				t.Errorf("%s refuses %v", program, slices.DeleteFunc(spellings, func(args []string) bool { return parses(is, args...) }))
			}
			for _, args := range []string{"-h", "-help", "--help", "-version", "--no-such-flag", "--port=many", "word"} {
				want, _ := runOffline(t, was, nil, args)
				if got, out := runOffline(t, is, nil, args); got != want {
					t.Errorf("%s %s exits with %d, want %d: %s", program, args, got, want, out)
				}
			}
			if err := lacking(variableEffects(t, release, was), variableEffects(t, release, is)); err != nil {
				t.Errorf("%s: %v", program, err)
			}
		}
	})
}

// daemonFlagSpellings returns each way to write each flag that a daemon's help lists.
func daemonFlagSpellings(t *testing.T, binary string, parses func(string, ...string) bool) (spellings [][]string) {
	_, help := runOffline(t, binary, nil, "--help")
	for _, list := range regexp.MustCompile(`(?m)^ {2,6}(?:--[a-z0-9-]+ ?)+`).FindAllString(help, -1) {
		for flag := range strings.FieldsSeq(list) {
			if flag == "--version" {
				continue // With --version=false, the daemon would start.
			}
			if parses(binary, flag) {
				spellings = append(spellings, []string{flag[1:] + "=false"}, []string{flag + "=true"}, []string{flag[1:]}, []string{flag})
				continue
			}
			values := []string{"1", "1s", "info"}
			i := slices.IndexFunc(values, func(value string) bool { return parses(binary, flag, value) })
			if i < 0 {
				t.Fatalf("%s takes none of %v; add a value that it does", flag, values)
			}
			for _, name := range []string{flag, flag[1:]} {
				spellings = append(spellings, []string{name, values[i]}, []string{name + "=" + values[i]})
			}
		}
	}
	if len(spellings) == 0 {
		t.Fatalf("found no flag in:\n%s", help)
	}
	return spellings
}

// variableEffects lists what a daemon does about each variable in a release's manual, up to where
// it misses its kubeconfig. Every lab shows that KUBECONFIG works.
func variableEffects(t *testing.T, release lab.Version, binary string) nameSet {
	const value = "Not a name"
	_, help := runOffline(t, binary, nil, "--help")
	args := []string{"--kubeconfig=" + filepath.Join(t.TempDir(), "absent")}
	set := nameSet{}
	for _, m := range regexp.MustCompile("`([A-Z0-9]+_[A-Z0-9_]+)`").FindAllStringSubmatch(labtest.Get(lab.ReadFiles(release.Path("docs/reference/flags.md")))(t), -1) {
		// A speaker gets no further without its node's name.
		code, out := runOffline(t, binary, []string{"METALLB_NODE_NAME=node1", m[1] + "=" + value}, args...)
		set.add("$%s gives the exit code %d", m[1], code)
		for effect, seen := range map[string]bool{
			"is in the help": strings.Contains(help, m[1]), "is logged": strings.Contains(out, m[1]), "is checked": strings.Contains(out, value),
		} {
			if seen {
				set.add("$%s %s", m[1], effect)
			}
		}
	}
	return set
}

func TestUpgradeKeepsPluginCommands(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release lab.Version) {
		labtest.Must(t, lacking(pluginCommands(t, release), pluginCommands(t, lab.Checkout)))
	})
}

// pluginCommands lists a command, its flags and all below it, as the plugin's help and completion give them.
func pluginCommands(t *testing.T, v lab.Version, command ...string) nameSet {
	binary := labtest.Get(v.Binary("kubectl-herald"))(t)
	_, help := runOffline(t, binary, nil, slices.Concat(command, []string{"--help"})...)
	set := nameSet{}
	for _, m := range regexp.MustCompile(`(?m)^ +(-\w, )?(--[a-z0-9-]+(?: \w+)?)  `).FindAllStringSubmatch(help, -1) {
		set.add("%v %s", command, m[2])
		set.add("%v %s%s", command, m[1], m[2])
	}
	_, completions := runOffline(t, binary, nil, slices.Concat([]string{"__complete"}, command, []string{""})...)
	for line := range strings.Lines(completions) {
		// The commands completion and help are cobra's.
		if name, _, ok := strings.Cut(line, "\t"); ok && name != "completion" && name != "help" {
			maps.Copy(set, pluginCommands(t, v, slices.Concat(command, []string{name})...))
		}
	}
	return set
}

// TestUpgradeKeepsDocumentedNames covers the reasons, annotations, alerts and series that no one
// cluster shows. Other tests hold the manual's tables of them against the code.
func TestUpgradeKeepsDocumentedNames(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release lab.Version) {
		labtest.Must(t, lacking(documentedNames(t, release), documentedNames(t, lab.Checkout)))
	})
}

func documentedNames(t *testing.T, v lab.Version) nameSet {
	set := nameSet{}
	series := regexp.MustCompile("(?m)^\\| `((?:herald|metallb)_\\w+)` \\| (counter|gauge|histogram) \\|([^|]*)\\|")
	name := regexp.MustCompile("(?m)^\\| `([A-Z][a-z]+[A-Za-z0-9]*|IP[A-Za-z]+|(?:herald\\.lb|metallb\\.io)/[\\w-]+)` \\|")
	labtest.Must(t, filepath.WalkDir(v.Path("docs"), func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".md" {
			return err
		}
		page := labtest.Get(lab.ReadFiles(path))(t)
		for _, m := range series.FindAllStringSubmatch(page, -1) {
			set.add("the %s %s with the labels [%s]", m[2], m[1], strings.TrimSpace(m[3]))
		}
		for _, m := range name.FindAllStringSubmatch(page, -1) {
			set.add("%s", m[1])
		}
		return nil
	}))
	return set
}

// jsonSchema is the part of JSON Schema that the CRDs and the chart use.
type jsonSchema struct {
	Ref                     string `json:"$ref"`
	Type                    json.RawMessage
	Enum                    []json.RawMessage
	Minimum                 int
	Required                []string
	Items                   *jsonSchema
	Properties, Definitions map[string]jsonSchema
}

// walk visits the schema and every one inside it.
func (s jsonSchema) walk(path string, visit func(string, jsonSchema)) {
	visit(path, s)
	if s.Items != nil {
		s.Items.walk(path+"[]", visit)
	}
	for name, property := range s.Properties {
		property.walk(path+"."+name, visit)
	}
}

func TestUpgradeKeepsCRDFields(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release lab.Version) {
		labtest.Must(t, lacking(crdFields(t, release), crdFields(t, lab.Checkout)))
	})
}

func crdFields(t *testing.T, v lab.Version) nameSet {
	set := nameSet{}
	for _, o := range labtest.Get(lab.Decode(labtest.Get(lab.ReadFiles(v.Path("manifests/crds/*.yaml")))(t)))(t) {
		var crd struct {
			Spec struct {
				Names    struct{ ShortNames []string }
				Versions []struct {
					Name   string
					Served bool
					Schema struct{ OpenAPIV3Schema jsonSchema }
				}
			}
		}
		labtest.Must(t, json.Unmarshal(labtest.Get(o.MarshalJSON())(t), &crd))
		for _, short := range crd.Spec.Names.ShortNames {
			set.add("%s is called %s", o.GetName(), short)
		}
		for _, version := range crd.Spec.Versions {
			if !version.Served {
				continue
			}
			version.Schema.OpenAPIV3Schema.walk(o.GetName()+"/"+version.Name+" ", func(path string, s jsonSchema) {
				set.add("%s is of type %s", path, s.Type)
				for _, value := range s.Enum {
					set.add("%s may be %s", path, value)
				}
				// What the release's programs and users write must stay valid.
				set.add("%s requires %v", path, slices.Sorted(slices.Values(s.Required)))
			})
		}
	}
	return set
}

// TestUpgradeKeepsChartValues changes each value of a release's chart in turn. The checkout's
// chart must take it, and must act on it if the release's does.
func TestUpgradeKeepsChartValues(t *testing.T) {
	forEachRelease(t, func(t *testing.T, release lab.Version) {
		helm, chart := labtest.Get(lab.Tool("helm"))(t), release.Path("manifests/chart")
		render := func(v lab.Version, more ...string) string {
			code, out := runOffline(t, helm, nil, append([]string{
				"template", "herald", v.Path("manifests/chart"), "--namespace=" + lab.Namespace, "--kube-version=1.34.0",
				"--values=" + filepath.Join(chart, "values.yaml"), "--set-json=crds.enabled=false",
				// Many values count only beside these.
				"--set-json=dashboard.enabled=true,prometheus.serviceMonitor.enabled=true,prometheus.prometheusRule.enabled=true",
				`--set-json=prometheus.serviceAccount="prometheus",prometheus.namespace="monitoring"`,
			}, more...)...)
			if code != 0 {
				t.Fatalf("the chart of %s refuses %v: %s", v, more, out)
			}
			return out
		}
		render(lab.Checkout, "--values="+filepath.Join(chart, "example-values.yaml"))
		was, is := render(release), render(lab.Checkout)
		if is != render(lab.Checkout) {
			t.Fatal("the chart renders differently each time, so a change shows nothing")
		}

		var schema jsonSchema
		labtest.Must(t, yaml.Unmarshal(labtest.Get(os.ReadFile(filepath.Join(chart, "values.schema.json")))(t), &schema))
		effective := 0
		schema.walk("", func(path string, s jsonSchema) {
			if s.Properties != nil || strings.Contains(path, "[]") {
				return
			}
			if s.Ref != "" {
				s = schema.Definitions[filepath.Base(s.Ref)]
			}
			changes := func(v lab.Version, from string) bool {
				return slices.ContainsFunc(s.samples(), func(value string) bool { return render(v, "--set-json="+path[1:]+"="+value) != from })
			}
			switch {
			case changes(lab.Checkout, is):
				effective++
			case changes(release, was):
				t.Errorf("%s no longer has an effect", path[1:])
			default:
				t.Logf("%s has no effect in either chart with these values", path[1:])
			}
		})
		if effective == 0 {
			t.Error("no value has an effect")
		}
	})
}

func (s jsonSchema) is(kind string) bool { return bytes.Contains(s.Type, []byte(kind)) }

// samples returns valid values in JSON, of which one is not the default.
func (s jsonSchema) samples() []string {
	switch {
	case s.Enum != nil:
		return []string{string(s.Enum[0]), string(s.Enum[1])}
	case s.is("boolean"):
		return []string{"true", "false"}
	case s.is("integer") && s.Minimum > 0:
		return []string{fmt.Sprint(s.Minimum)}
	case s.is("integer"):
		return []string{"0", "1"}
	case s.is("array"):
		return []string{"[" + s.Items.samples()[0] + "]"}
	case s.is("object"):
		return []string{`{"name":"sample"}`}
	default:
		return []string{`"1s"`} // a name, and a time too
	}
}
