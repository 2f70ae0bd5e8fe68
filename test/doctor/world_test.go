package doctor_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"text/template"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
)

// world fills in testdata/cluster.yaml.
type world struct {
	Version, Namespace string
	Annotations        map[string]string
	Endpoint, Command  string
	SANs               []string
	CertificateDir     string
	Port               int
	Masters, Workers   *group
	Hosts              []*host
	Retries, MaxRetry  int
	Now, Remediated    time.Time
	CPUFlags           string
	// MarkedUnhealthy are machines that were marked now, and had their nodes drained at Drained, if that is set.
	MarkedUnhealthy []string
	Drained         time.Time
	// Detailed adds the HetznerBareMetalMachines, and as many conditions as the controllers write.
	Detailed bool
}

type group struct {
	Name, Selector    string
	Replicas          int
	Cloud             bool
	SkipCheckDisk     bool
	Strategy, Rolling string
	StartupSeconds    string
	Annotations       map[string]string
	Machines          []*machine
}

type machine struct {
	Name, Phase, Node string
	Unhealthy         bool
	Remediated        bool
	Annotations       map[string]string
}

type host struct {
	ID                     int
	Labels, Annotations    map[string]string
	Consumer, State, Error string
	IPv4, ErrorType        string
	ErrorCount             int
	Rebooted               time.Time
	Maintenance            bool
	Hints, Disks           []string
}

const (
	constantHostname = "capi.syself.com/constant-bare-metal-hostname"
	ignoreCheckDisk  = "capi.syself.com/ignore-check-disk"
	permanentError   = "capi.syself.com/permanent-error"
	wipeDisk         = "capi.syself.com/wipe-disk"
	firstServer      = 1000
)

// healthy returns a cluster with three masters, in which doctor has nothing to find.
func healthy(version string, workers int) *world {
	now := time.Now().UTC().Truncate(time.Second)
	w := &world{
		Version: version, Namespace: "shop", Annotations: map[string]string{constantHostname: "true"}, Now: now, Remediated: now,
		Endpoint: "api.example.com", SANs: []string{"api.example.com"}, Command: "true", CertificateDir: "/etc/kubernetes/pki", Port: 6443,
		Masters: &group{Name: "shop-masters", Replicas: 3, Rolling: "maxSurge: 0", Selector: "{matchLabels: {pool: shop-masters}}"},
		Workers: &group{
			Name: "shop-data", Replicas: workers, Rolling: "maxSurge: 0, maxUnavailable: 1",
			Selector: "{matchExpressions: [{key: pool, operator: In, values: [shop-data]}]}",
		},
	}
	for _, g := range w.Groups() {
		g.StartupSeconds, g.Annotations = "3600", map[string]string{}
		for range g.Replicas {
			w.addNode(g)
		}
	}
	return w
}

func (w *world) Groups() []*group { return []*group{w.Masters, w.Workers} }

func (w *world) addHost(g *group) *host {
	id := firstServer + len(w.Hosts)
	wwns := []string{fmt.Sprintf("0x5000c500%07da", id), fmt.Sprintf("0x5000c500%07db", id)}
	h := &host{ID: id, Labels: map[string]string{"pool": g.Name}, Annotations: map[string]string{}, Hints: wwns, Disks: []string{wwns[0], wwns[1]}}
	w.Hosts = append(w.Hosts, h)
	return h
}

func (g *group) addMachine() *machine {
	m := &machine{Name: fmt.Sprintf("%s-m%d", g.Name, len(g.Machines)), Phase: "Provisioning", Annotations: map[string]string{}}
	g.Machines = append(g.Machines, m)
	return m
}

func (w *world) addNode(g *group) {
	h, m := w.addHost(g), g.addMachine()
	h.Consumer, h.State = m.Name, "provisioned"
	m.Phase, m.Node = "Running", fmt.Sprintf("bm-shop-%d", h.ID)
}

// installing takes a machine back to before it joined.
func (m *machine) installing() *machine {
	m.Phase, m.Node = "Provisioning", ""
	return m
}

// block leaves the host as CAPH does after a permanent error.
func (h *host) block(message string) {
	h.fail("image-installing", "permanent error", 1, message)
	h.Annotations[permanentError] = "2026-01-01T00:00:00Z"
}

func (h *host) fail(state, errorType string, count int, message string) {
	h.State, h.ErrorType, h.ErrorCount, h.Error = state, errorType, count, message
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) documents(tb testing.TB) string {
	tb.Helper()
	asJSON := func(v any) string { return string(must(json.Marshal(v))) }
	var b strings.Builder
	if err := must(template.New("cluster.yaml").Funcs(template.FuncMap{"json": asJSON}).ParseFiles("testdata/cluster.yaml")).Execute(&b, w); err != nil {
		tb.Fatal(err)
	}
	return b.String()
}

// create puts the world in a new namespace.
func (w *world) create(tb testing.TB, lab *kubelab.Lab) {
	tb.Helper()
	w.Namespace = lab.Namespace(tb)
	for document := range strings.SplitSeq(w.documents(tb), "\n---\n") {
		lab.Create(tb, must(yaml.YAMLToJSON([]byte(document))))
	}
}

func (w *world) hostPath(id int) string {
	return fmt.Sprintf("/apis/infrastructure.cluster.x-k8s.io/v1beta1/namespaces/%s/hetznerbaremetalhosts/host-%d", w.Namespace, id)
}

type liveHost struct {
	Metadata struct {
		Annotations     map[string]string
		ResourceVersion string
	}
}

func (w *world) liveHost(tb testing.TB, lab *kubelab.Lab, id int) (h liveHost) {
	tb.Helper()
	if err := json.Unmarshal(lab.Do(tb, http.MethodGet, w.hostPath(id), nil), &h); err != nil {
		tb.Fatal(err)
	}
	return h
}

type finding struct{ Code, Severity, Object, Message, Fix string }

type report struct {
	Findings []finding
	Notes    []string
}

// examine runs doctor, and checks that its exit code follows from its findings.
func examine(tb testing.TB, controlctl binary.Command, args ...string) (r report) {
	tb.Helper()
	result := controlctl.Run(tb, append([]string{"doctor", "-o", "json"}, args...)...)
	if err := json.Unmarshal([]byte(result.Stdout), &r); err != nil {
		tb.Fatalf("%v\n%s%s", err, result.Stdout, result.Stderr)
	}
	code := 0
	for _, f := range r.Findings {
		if f.Severity == "error" {
			code = 3
		}
	}
	result.Want(tb, code)
	return r
}

// offline returns a controlctl that can reach no cluster.
func offline(tb testing.TB, stdin string) binary.Command {
	return binary.Command{Path: binary.Build(tb, "controlctl"), Env: []string{"KUBECONFIG=" + os.DevNull}, Stdin: stdin}
}

// shell returns sh with kubectl, controlctl and the given scripts on its PATH.
func shell(tb testing.TB, lab *kubelab.Lab, controlctl string, scripts map[string]string) binary.Command {
	dir, env := tb.TempDir(), lab.Env(tb)
	for name, script := range scripts {
		if err := os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
			tb.Fatal(err)
		}
	}
	for i, variable := range env {
		if path, ok := strings.CutPrefix(variable, "PATH="); ok {
			env[i] = "PATH=" + strings.Join([]string{dir, filepath.Dir(controlctl), path}, ":")
		}
	}
	return binary.Command{Path: "sh", Env: env}
}
