// Package maintenance_test runs "storagectl maintenance" with a real kubectl and API server, against the stand-in for Azure.
package maintenance_test

import (
	"bufio"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
	"github.com/storagectl/storagectl/test/standin/events"
)

// No controller runs, so the budget allows no eviction until it is deleted.
const objects = `
{apiVersion: v1, kind: Node, metadata: {name: vm-a}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: default}}
---
{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: db}, spec: {minAvailable: 1, selector: {}}}
---
apiVersion: v1
kind: Pod
metadata: {name: db}
spec: {nodeName: vm-a, terminationGracePeriodSeconds: 0, containers: [{name: db, image: db}]}
`

type vm struct {
	t       *testing.T
	lab     *kubelab.Lab
	azure   *events.Service
	state   string
	metrics string
	stop    func()
}

// boot starts the service, with the state that the last one left.
func (v *vm) boot() {
	env := v.lab.Env(v.t)
	var kubeconfig string
	for _, variable := range env {
		if path, found := strings.CutPrefix(variable, "KUBECONFIG="); found {
			kubeconfig = path
		}
	}
	cmd := exec.CommandContext(v.t.Context(), binary.Build(v.t, "storagectl"), "maintenance", "--endpoint", v.azure.URL, "--node=vm-a",
		"--kubeconfig", kubeconfig, "--state-dir", v.state, "--interval=20ms", "--web.listen-address=127.0.0.1:0")
	cmd.Env = append(os.Environ(), env...)
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		v.t.Fatal(err)
	}
	v.stop = func() { _, _ = cmd.Process.Kill(), cmd.Wait() } // it ends by the signal
	v.t.Cleanup(v.stop)
	first, _ := bufio.NewReader(log).ReadString('\n')
	v.metrics = "http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(first) + "/metrics"
}

func (v *vm) scrape() string {
	request, err := http.NewRequestWithContext(v.t.Context(), http.MethodGet, v.metrics, nil)
	if err != nil {
		v.t.Fatal(err)
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		v.t.Fatal(err)
	}
	defer response.Body.Close()
	page, _ := io.ReadAll(response.Body) // a part fails the comparison
	return string(page)
}

func (v *vm) kubectl(args string) string {
	return v.lab.Kubectl(v.t, "", strings.Fields(args)...).Want(v.t, 0).Stdout
}

func (v *vm) cordoned() bool {
	return v.kubectl("get node vm-a -o jsonpath={.spec.unschedulable}") == "true"
}

// settle lets the service act on what it reads from now on.
func (v *vm) settle() {
	reads := v.azure.Reads()
	kubelab.Eventually(v.t, "two more looks at the events", func() bool { return v.azure.Reads() > reads+2 })
}

func (v *vm) want(what string, holds bool) {
	v.t.Helper()
	if !holds {
		v.t.Fatalf("expected that %s", what)
	}
}

func TestANodeIsDrainedBeforeMaintenance(t *testing.T) {
	v := &vm{t: t, lab: kubelab.Start(t), azure: events.Start(), state: t.TempDir()}
	t.Cleanup(v.azure.Close)
	v.lab.Kubectl(t, objects, "apply", "-f", "-").Want(t, 0)
	v.kubectl(`patch pod db --subresource=status -p {"status":{"phase":"Running"}}`)
	v.boot()

	v.azure.Schedule("other", "Reboot", "vm-b")
	v.azure.Schedule("pause", "Freeze", "vm-a")
	v.settle()
	v.want("another VM's reboot and a freeze disturb nothing", !v.cordoned() && !v.azure.Started("other") && !v.azure.Started("pause"))
	page := v.scrape()
	v.want("only its own event is exported:\n"+page,
		strings.Contains(page, `id="pause",status="Scheduled",type="Freeze"} 1.`) && !strings.Contains(page, `"other"`))

	v.azure.Schedule("own", "Redeploy", "vm-a")
	kubelab.Eventually(t, "the cordon", v.cordoned)
	v.want("the budget holds the approval back", !v.azure.Started("own") && v.kubectl("get pods -o name") != "")
	v.kubectl("delete pdb db")
	kubelab.Eventually(t, "the approval", func() bool { return v.azure.Started("own") })
	v.want("the pod has gone first", v.kubectl("get pods -o name") == "" && strings.Contains(v.scrape(), "maintenance_drained 1"))

	v.stop()
	v.azure.End("own")
	v.azure.Break(true)
	v.boot()
	v.settle()
	v.want("it stays cordoned while the events cannot be read", v.cordoned())
	v.azure.Break(false)
	kubelab.Eventually(t, "the uncordon", func() bool { return !v.cordoned() })

	v.kubectl("cordon vm-a")
	v.azure.Schedule("shared", "Reboot", "vm-a", "vm-b")
	v.settle()
	v.want("an event for two VMs is drained for and not approved", strings.Contains(v.scrape(), "maintenance_drained 1") && !v.azure.Started("shared"))
	v.azure.End("shared")
	v.settle()
	v.want("the operator's own cordon stays", v.cordoned())
}
