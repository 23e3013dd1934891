package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/herald-lb/herald/e2e/lab"
)

// onScript runs a command on a host of the lab, with the lab's kubeconfig and none of the user's.
const onScript = `#!/bin/sh
case ${1:-} in
%s*) echo "usage: on HOST COMMAND...   where HOST is one of: %s" >&2; exit 2 ;;
esac
shift
[ "$(id -u)" = 0 ] || sudo=sudo
exec ${sudo:-} nsenter --net=$net env -i TERM="$TERM" HOME=%s KUBECONFIG=%s PATH=%s "${@:-sh}"
`

const instructions = `In another terminal (as a user other than root, these go through sudo):

  PATH=%[1]s/bin:$PATH

  kubectl get services
  kubectl herald status
  kubectl herald explain web
  kubectl apply -f %[2]s/manifests/examples/sharing.yaml
  on client curl -s http://%[3]s
  on remote curl -s 'http://[%[4]s]'
  on router ip route
  on switch ip link set %[7]s down   # pulls the cable of %[5]s, which holds web; "up" mends it

The hosts are %[6]s.
A Service with a selector gets a stand-in pod on each node, which answers HTTP on any TCP port.
The logs are in %[1]s/logs. Ctrl-C here removes it all.`

func (d *demo) stay() error {
	near, err1 := d.Addresses("web")
	far, err2 := d.Addresses("web-routed")
	root, err3 := lab.Root()
	kubectl, err4 := lab.Tool("kubectl")
	plugin, err5 := lab.Binary("kubectl-herald")
	if err := errors.Join(err1, err2, err3, err4, err5); err != nil {
		return err
	}
	owner, err := d.Owner(near[0])
	if err != nil {
		return err
	}
	hosts := []*lab.Host{d.Client, d.Remote, d.Router, d.Switch, d.Control}
	for _, n := range d.Nodes {
		hosts = append(hosts, n.Host)
	}
	var cases, names []string
	for _, h := range hosts {
		cases, names = append(cases, fmt.Sprintf("%s) net=%s ;;\n", h, h.NetnsPath())), append(names, h.Name)
	}
	bin := filepath.Join(d.Dir, "bin")
	path := strings.Join([]string{filepath.Dir(plugin), filepath.Dir(kubectl), os.Getenv("PATH"), "/usr/sbin", "/sbin"}, ":")
	if err := errors.Join(os.Mkdir(bin, 0o755), os.Chmod(bin, 0o755),
		writeScript(filepath.Join(bin, "on"), fmt.Sprintf(onScript, strings.Join(cases, ""), strings.Join(names, " "),
			quote(d.Dir), quote(d.API.Kubeconfig), quote(path))),
		writeScript(filepath.Join(bin, "kubectl"), fmt.Sprintf("#!/bin/sh\nexec %s/on control kubectl \"$@\"\n", quote(bin))),
	); err != nil {
		return err
	}
	heading("The lab is up")
	say(instructions, d.Dir, root, near[0], far[1], owner, strings.Join(names, ", "), owner.SwitchPort)
	<-d.Context().Done()
	return nil
}

func writeScript(path, text string) error {
	return errors.Join(os.WriteFile(path, []byte(text), 0o755), os.Chmod(path, 0o755))
}

func quote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
