// Package metal tests controlctl's way from Robot's server numbers to a node's first boot.
package metal

import (
	"crypto/ed25519"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
)

const failoverIP = "203.0.113.99"

const header = `apiVersion: storagectl/v1
kind: Cluster
name: metal
hcloud: {location: fsn1}
`

// usual is what most cluster files here say besides their groups.
const usual = `kubernetes: {version: v1.34.3, endpoint: ` + failoverIP + `, failoverIP: true}
agent: {url: "https://127.0.0.1:1/releases", version: v0.1.0}
`

// world is a folder with a cluster file, beside an account of servers.
type world struct {
	*site.Site
	tb         testing.TB
	dir        string
	controlctl binary.Command
	storagectl binary.Command
}

func servers(numbers ...int64) []site.Spec {
	var specs []site.Spec
	for _, number := range numbers {
		specs = append(specs, site.Spec{Server: robot.Server{Number: number}})
	}
	return specs
}

func newWorld(tb testing.TB, file string, specs ...site.Spec) *world {
	tb.Helper()
	if runtime.GOOS != "linux" {
		tb.Skip("tier linux: the uploaded agent is a Linux program")
	}
	w := &world{tb: tb, dir: tb.TempDir()}
	var err error
	w.Site, err = site.Start(w.dir, specs...)
	must(tb, err)
	tb.Cleanup(w.Close)
	w.Robot.AddFailover(failoverIP, 0)
	w.controlctl = binary.Command{Path: built(tb, "controlctl"), Dir: w.dir, Env: w.Env()}
	w.storagectl = binary.Command{Path: built(tb, "storagectl"), Dir: w.dir}
	w.cluster(file)
	return w
}

// builds saves each test a run of the compiler.
var builds sync.Map //nolint:gochecknoglobals // shared by the tests of one process

func built(tb testing.TB, name string) string {
	tb.Helper()
	path, _ := builds.LoadOrStore(name, sync.OnceValue(func() string { return binary.Build(tb, name) }))
	return path.(func() string)()
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func (w *world) cluster(file string) { w.write("cluster.yaml", header+file) }

func (w *world) write(name, content string) string {
	w.tb.Helper()
	path := filepath.Join(w.dir, name)
	must(w.tb, os.MkdirAll(filepath.Dir(path), 0o755))
	must(w.tb, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (w *world) read(name string) string {
	w.tb.Helper()
	data, err := os.ReadFile(filepath.Join(w.dir, name))
	must(w.tb, err)
	return string(data)
}

func (w *world) exists(name string) bool {
	_, err := os.Stat(filepath.Join(w.dir, name))
	return err == nil
}

const (
	stateFolder    = "state/controlctl/metal/"
	savedManifests = stateFolder + "manifests.yaml"
)

// answer runs bootstrap with typed answers. No run may show a secret or leave a rescue system armed.
func (w *world) answer(typed string, args ...string) binary.Result {
	w.tb.Helper()
	command := w.controlctl
	command.Stdin = typed
	result := command.Run(w.tb, slices.Concat([]string{"bootstrap", "--debug"}, w.Flags(), args)...)
	for _, secret := range []string{robot.Password, robot.RescuePassword, site.CloudToken, "PRIVATE KEY"} {
		if strings.Contains(result.Stdout+result.Stderr, secret) {
			w.tb.Errorf("the output shows %q", secret)
		}
	}
	if armed := w.Robot.Armed(); len(armed) > 0 {
		w.tb.Errorf("the rescue system is still armed on %v", armed)
	}
	return result
}

func (w *world) bootstrap(args ...string) binary.Result {
	w.tb.Helper()
	return w.answer("", append(args, "--yes")...)
}

// render works from the folder "reports", which saveReports fills.
func (w *world) render(args ...string) binary.Result {
	w.tb.Helper()
	return w.controlctl.Run(w.tb, append([]string{"render", "--reports=reports"}, args...)...)
}

func (w *world) saveReports(numbers ...int64) {
	w.tb.Helper()
	for _, number := range numbers {
		must(w.tb, w.Servers[number].Save())
		w.write(fmt.Sprintf("reports/%d.json", number), w.storagectl.Run(w.tb, "report", "-o=json", "--images", w.Servers[number].Dir).Stdout)
	}
}

// carve installs an OS on a server's first two disks, carves them, and takes it to the rescue system's view.
func (w *world) carve(number int64, args ...string) {
	w.tb.Helper()
	s := w.Servers[number]
	must(w.tb, s.Install(image.UEFI, 50, 0, 1))
	w.storagectl.Run(w.tb, append([]string{"plan", "execute", "--images", s.Dir}, args...)...).Want(w.tb, 0)
	must(w.tb, s.Rescue())
}

// giveHealth makes a disk report these ATA attributes.
func (w *world) giveHealth(number int64, disk int, attributes ...string) {
	w.tb.Helper()
	s := w.Servers[number]
	s.Disks[disk].SMART = w.write(fmt.Sprintf("smart-%d-%d.json", number, disk), fmt.Sprintf(
		`{"json_format_version":[1,0],"smartctl":{"version":[7,3]},"device":{"name":"/dev/sda","protocol":"ATA"},"serial_number":%q,"rotation_rate":7200,
		"smart_status":{"passed":true},"ata_smart_attributes":{"table":[%s]}}`, s.Disks[disk].Serial, strings.Join(attributes, ",")))
	must(w.tb, s.Save())
}

const (
	onceTooHot  = `{"id":190,"name":"Airflow_Temperature_Cel","value":60,"worst":40,"thresh":45,"when_failed":"past","raw":{"value":40,"string":"40"}}`
	manyPending = `{"id":197,"name":"Current_Pending_Sector","value":100,"worst":100,"thresh":0,"when_failed":"","raw":{"value":529,"string":"529"}}`
)

// keyFile writes a new private key, and returns its public half.
func (w *world) keyFile(name string) ssh.PublicKey {
	w.tb.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(w.tb, err)
	block, err := ssh.MarshalPrivateKey(private, "")
	must(w.tb, err)
	key, err := ssh.NewPublicKey(public)
	must(w.tb, err)
	w.write(name, string(pem.EncodeToMemory(block)))
	w.write(name+".pub", string(ssh.MarshalAuthorizedKey(key)))
	return key
}

func (w *world) wantResets(want int) {
	w.tb.Helper()
	if got := w.Robot.Calls("POST /reset"); got != want {
		w.tb.Errorf("%d resets were asked for, want %d", got, want)
	}
}

func (w *world) wantNoManifests() {
	w.tb.Helper()
	if w.exists(savedManifests) {
		w.tb.Error("manifests were written")
	}
}

// manifests is rendered objects.
type manifests []*yaml.Node

func parse(tb testing.TB, text string) manifests {
	tb.Helper()
	docs, err := input.Parse("the manifests", []byte(text))
	must(tb, err)
	return input.Objects(docs)
}

func (m manifests) all(kind string) manifests {
	return slices.DeleteFunc(slices.Clone(m), func(o *yaml.Node) bool { return get(o, "kind") != kind })
}

// one returns the object of a kind whose name starts with prefix.
func (m manifests) one(tb testing.TB, kind, prefix string) *yaml.Node {
	tb.Helper()
	found := slices.DeleteFunc(m.all(kind), func(o *yaml.Node) bool { return !strings.HasPrefix(get(o, "metadata.name"), prefix) })
	if len(found) != 1 {
		tb.Fatalf("%d objects are a %s called %s…", len(found), kind, prefix)
	}
	return found[0]
}

func field(o *yaml.Node, path string) *yaml.Node { return input.Field(o, strings.Split(path, ".")...) }

// get returns a scalar, or anything else as YAML on one line.
func get(o *yaml.Node, path string) string { return flat(field(o, path)) }

func flat(n *yaml.Node) string {
	if n == nil {
		return ""
	}
	var parts []string
	switch n.Kind {
	case yaml.MappingNode:
		for key, value := range input.Entries(n) {
			parts = append(parts, key.Value+": "+flat(value))
		}
		return "{" + strings.Join(parts, ", ") + "}"
	case yaml.SequenceNode:
		for _, item := range n.Content {
			parts = append(parts, flat(item))
		}
		return "[" + strings.Join(parts, ", ") + "]"
	}
	return n.Value
}

func wantField(tb testing.TB, o *yaml.Node, path, want string) {
	tb.Helper()
	if got := get(o, path); got != want {
		tb.Errorf("%s %s: %s is %s, want %s", get(o, "kind"), get(o, "metadata.name"), path, got, want)
	}
}

func wantWithin(tb testing.TB, o *yaml.Node, path string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if got := get(o, path); !strings.Contains(got, part) {
			tb.Errorf("%s %s: %s lacks %q: %s", get(o, "kind"), get(o, "metadata.name"), path, part, got)
		}
	}
}

func (w *world) wantHints(m manifests, number int64, disks ...int) {
	w.tb.Helper()
	var wwns []string
	for _, i := range disks {
		wwns = append(wwns, w.Servers[number].Disks[i].WWN)
	}
	host := m.one(w.tb, "HetznerBareMetalHost", fmt.Sprint("bm-metal-", number))
	wantField(w.tb, host, "spec.rootDeviceHints", "{raid: {wwn: ["+strings.Join(wwns, ", ")+"]}}")
}

func approvalsOf(tb testing.TB, m manifests) string {
	tb.Helper()
	return input.String(m.one(tb, "Secret", "metal-storagectl"), "stringData", "approvals.json")
}
