// Package reader types the manual's commands as a new user would, against the stand-ins.
//
// Start with [New]. The simulated servers are created, installed and carved, but cannot run Kubernetes, so a
// bootstrap ends where it would install that. The cluster tier covers the rest.
package reader

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/azure"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
	"github.com/storagectl/storagectl/test/standin/sshhost"
	"github.com/storagectl/storagectl/test/tier"
)

const (
	bootstrap    = "controlctl bootstrap"
	noKubernetes = "the stand-in has no Kubernetes"
)

// noCharts is added to the cluster file before the first real run, since no chart can be downloaded here.
const noCharts = `
addons: [{name: flannel, enabled: false}, {name: hcloud-ccm, enabled: false}, {name: hcloud-csi, enabled: false},
  {name: zfs-localpv, enabled: false}, {name: rook-ceph, enabled: false}, {name: ceph-csi-drivers, enabled: false}]
`

// Reader has an empty folder, the programs on the PATH, and an empty account with each provider.
type Reader struct {
	Site *site.Site
	// Shell runs sh in the reader's folder.
	Shell binary.Command
	// Tunnels are the flags that lead SSH to the simulated servers.
	Tunnels []string

	tb      testing.TB
	cluster string
	edited  bool
}

// New returns a reader who uses the programs in bin, and whose cluster has this name.
func New(tb testing.TB, bin, cluster string) *Reader {
	tb.Helper()
	if runtime.GOOS != "linux" {
		tb.Skip("tier linux: the uploaded agent is a Linux program")
	}
	dir := tb.TempDir()
	r, subscription := &Reader{tb: tb, cluster: cluster}, azure.Start(azure.Config{})
	tb.Cleanup(subscription.Close)
	var err error
	r.Site, err = site.Start(dir)
	r.must(err)
	tb.Cleanup(r.Site.Close)
	programs := map[string]string{}
	for _, name := range []string{"controlctl", "storagectl"} {
		programs[name] = fmt.Sprintf(`exec %q "$@"`, filepath.Join(bin, name))
	}
	env := append(r.Site.Env(), subscription.Env(tb, programs)...)
	// A download that slips in ends at the stand-in.
	env = append(env, "HOME="+dir, "HTTPS_PROXY="+r.Site.Robot.URL, "https_proxy=", "NO_PROXY=", "no_proxy=")
	r.Shell = binary.Command{Path: "sh", Dir: dir, Env: env}
	return r
}

func (r *Reader) must(err error) {
	r.tb.Helper()
	if err != nil {
		r.tb.Fatal(err)
	}
}

// Rent puts dedicated servers with two blank NVMe disks each into the account.
func (r *Reader) Rent(numbers ...int64) {
	for _, number := range numbers {
		r.must(r.Site.Add(site.Spec{Server: robot.Server{Number: number}, System: &site.System{}}))
	}
	r.Tunnels = r.Site.Flags()
}

var installStep = regexp.MustCompile(`' controlctl '?install\b`)

// playNode accepts every step of a node's setup until the one that installs Kubernetes.
func playNode(command string, stdin io.Reader, _ io.Writer) (handled bool, err error) {
	if strings.HasPrefix(command, "uname") {
		return false, nil
	}
	if _, err := io.Copy(io.Discard, stdin); err != nil {
		return true, err
	}
	if installStep.MatchString(command) || strings.Contains(command, "admin.conf") && !strings.Contains(command, "controlctl") {
		return true, errors.New(noKubernetes)
	}
	return true, nil
}

// Expect starts an SSH host for each cloud server that the cluster will have. They accept the cluster's key.
func (r *Reader) Expect(user string, nodes ...string) {
	var hosts []*sshhost.Host
	for _, node := range nodes {
		host, err := sshhost.Start(sshhost.Config{User: user, Handle: playNode})
		r.must(err)
		r.tb.Cleanup(host.Close)
		hosts, r.Tunnels = append(hosts, host), append(r.Tunnels, "--ssh-address="+node+"="+host.Address)
	}
	var waiting sync.WaitGroup
	r.tb.Cleanup(waiting.Wait)
	waiting.Go(func() {
		for ; r.tb.Context().Err() == nil; time.Sleep(5 * time.Millisecond) {
			public, _ := os.ReadFile(filepath.Join(r.Shell.Dir, "state", "controlctl", r.cluster, "id_ed25519.pub")) // until it is there
			if key, _, _, _, err := ssh.ParseAuthorizedKey(public); err == nil {
				for _, host := range hosts {
					host.RunOS(key)
				}
				return
			}
		}
	})
}

var usesSSH = regexp.MustCompile(`controlctl (bootstrap|status|ssh|destroy|host [a-z-]+)`)

// Type runs a command line and agrees to what it asks. Both of its streams are in the result's Stdout.
func (r *Reader) Type(line string) binary.Result {
	r.tb.Helper()
	shell := r.Shell
	switch {
	case strings.HasSuffix(line, bootstrap):
		shell.Stdin = "y\ny\n"
	case strings.HasPrefix(line, "controlctl destroy"):
		shell.Stdin = r.cluster + "\n"
	}
	if before, found := strings.CutSuffix(line, bootstrap); found && !r.edited {
		r.edited = true
		line = before + "echo '" + noCharts + "' >>cluster.yaml && " + bootstrap
	}
	return shell.Run(r.tb, "-ec", "exec 2>&1\n"+usesSSH.ReplaceAllString(line, "$0 "+strings.Join(r.Tunnels, " ")))
}

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	prompt       = regexp.MustCompile(`(?m)^\$ `)
	comment      = regexp.MustCompile(` +# .*`)
)

// Follow types each command of a page's console blocks, and wants every line that the page shows below it.
// In those lines "..." stands for any text.
func (r *Reader) Follow(page string) {
	r.tb.Helper()
	text, err := os.ReadFile(filepath.Join(tier.Root(r.tb), page))
	r.must(err)
	blocks := consoleBlock.FindAllStringSubmatch(string(text), -1)
	if len(blocks) == 0 {
		r.tb.Fatalf("%s has no commands", page)
	}
	for _, block := range blocks {
		for _, step := range prompt.Split(block[1], -1)[1:] {
			line, shown, _ := strings.Cut(step, "\n")
			r.check(page, comment.ReplaceAllString(line, ""), shown)
		}
	}
}

func (r *Reader) check(page, line, shown string) {
	r.tb.Helper()
	result := r.Type(line)
	switch {
	case strings.HasSuffix(line, bootstrap):
		result.Want(r.tb, 1, noKubernetes)
	case line == "controlctl status": // Kubernetes does not answer
		result.Want(r.tb, 3)
	default:
		result.Want(r.tb, 0)
	}
	printed := strings.Join(strings.Fields(result.Stdout), " ")
	for want := range strings.Lines(shown) {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.Join(strings.Fields(want), " ")), `\.\.\.`, ".*")
		if !regexp.MustCompile(pattern).MatchString(printed) {
			r.tb.Fatalf("%s shows %q, but %q printed:\n%s", page, strings.TrimSpace(want), line, result.Stdout)
		}
	}
}

// FollowREADME runs the README's job with the programs in bin, and checks that it has created the servers.
func FollowREADME(tb testing.TB, bin string) {
	tb.Helper()
	r := New(tb, bin, "acme")
	r.Expect("root", "master-0", "master-1", "master-2", "node-0", "node-1")
	r.Follow("README.md")
	if servers := r.Site.Cloud.Project().Servers; len(servers) != 5 {
		tb.Errorf("the project has %d servers, want three masters and two workers", len(servers))
	}
}
