package hcloud_test

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/hcloud"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	standin "github.com/storagectl/storagectl/test/standin/hcloud"
	"github.com/storagectl/storagectl/test/standin/inject"
)

const (
	clusterID = "0123456789abcdef"
	publicKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	narrowAPI = "firewall: {api: [203.0.113.0/24]}"
)

func file(manager string, masters int, more string) string {
	return fmt.Sprintf(`
apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3, managedBy: %s, port: 443}
hcloud: {location: fsn1}
controlPlane: {count: %d, serverType: cx33}
%s
`, manager, masters, more)
}

type project struct {
	*standin.API
	t *testing.T
}

func newProject(t *testing.T) project {
	api := standin.Start(standin.Config{})
	t.Cleanup(api.Close)
	return project{api, t}
}

func (p project) provider(file string) *hcloud.Provider {
	p.t.Helper()
	c, err := config.Parse("cluster.yaml", []byte(file))
	if err != nil {
		p.t.Fatal(err)
	}
	return hcloud.New(c, hcloud.Access{Endpoint: p.URL, Token: standin.Token, Tick: time.Millisecond})
}

func (p project) plan(file string) (*machine.Proposal, error) {
	return p.provider(file).Plan(p.t.Context(), machine.Run{ClusterID: clusterID, ID: "run", PublicKey: publicKey})
}

// apply makes the file's resources, and returns what was proposed and where the API then is.
func (p project) apply(file string) (*machine.Proposal, machine.Endpoint) {
	p.t.Helper()
	proposal, err := p.plan(file)
	if err != nil {
		p.t.Fatal(err)
	}
	progress := ui.NewConsole("controlctl", nil, io.Discard, io.Discard).Progress()
	defer progress.Close()
	if err := machine.Apply(p.t.Context(), proposal.Plan, progress, true); err != nil {
		p.t.Fatal(err)
	}
	endpoint, err := p.provider(file).Endpoint(p.t.Context(), clusterID)
	if err != nil {
		p.t.Fatal(err)
	}
	return proposal, endpoint
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(lines []string, phrase string) bool {
	return strings.Contains(strings.Join(lines, "\n"), phrase)
}

func changed(p *machine.Proposal) []machine.Resource {
	return slices.DeleteFunc(p.Plan.Resources(), func(r machine.Resource) bool { return r.Action == machine.Keep })
}

func TestBalancerLeadsToTheMasters(t *testing.T) {
	p := newProject(t)
	proposal, endpoint := p.apply(file("controlctl", 3, ""))
	lb := p.Project().Balancers[0]
	equal(t, "endpoint", endpoint, machine.Endpoint{Internal: "10.0.0.254:443", Public: lb.PublicNet.IPv4.IP + ":443"})
	equal(t, "warnings", proposal.Warnings, nil)
	equal(t, "services", lb.Services, []schema.LoadBalancerService{{
		Protocol: "tcp", ListenPort: 443, DestinationPort: 6443, HealthCheck: &schema.LoadBalancerServiceHealthCheck{
			Protocol: "http", Port: 6443, Interval: 3, Timeout: 2, Retries: 2,
			HTTP: &schema.LoadBalancerServiceHealthCheckHTTP{Path: "/readyz", TLS: true, StatusCodes: []string{"2??"}},
		},
	}})
	equal(t, "targets", lb.Targets, []schema.LoadBalancerTarget{{
		Type: "label_selector", UsePrivateIP: true,
		LabelSelector: &schema.LoadBalancerTargetLabelSelector{Selector: "cluster-id=" + clusterID + ",type=master"},
	}})

	p.apply(file("controlctl", 5, ""))
	for _, s := range p.Project().Servers {
		equal(t, s.Name+"'s labels", []string{s.Labels["cluster-id"], s.Labels["type"]}, []string{clusterID, "master"})
	}
}

func TestFirewallAPIKeepsTheBalancerPrivate(t *testing.T) {
	p := newProject(t)
	p.Intercept(func(call string) inject.Fault {
		if slices.ContainsFunc(p.Project().Balancers, func(b schema.LoadBalancer) bool { return b.PublicNet.Enabled }) {
			t.Errorf("the balancer is public at %s", call)
		}
		return inject.None
	})
	proposal, endpoint := p.apply(file("controlctl", 3, narrowAPI))
	p.Intercept(nil)
	equal(t, "endpoint", endpoint, machine.Endpoint{Internal: "10.0.0.254:443"})
	equal(t, "a warning says so", mentions(proposal.Warnings, "has no public interface"), true)

	proposal, endpoint = p.apply(file("controlctl", 3, ""))
	equal(t, "opening needs consent", mentions(proposal.Risks, "acme-api has no public interface, and the file opens it"), true)
	equal(t, "is public", endpoint.Public != "", true)

	// The file no longer asks for a balancer, and the one that exists is closed all the same.
	proposal, endpoint = p.apply(file("controlctl", 1, narrowAPI))
	equal(t, "risks", proposal.Risks, nil)
	equal(t, "endpoint", endpoint, machine.Endpoint{Internal: "10.0.0.254:443"})
}

func TestUserClusterGainsTheBalancer(t *testing.T) {
	p := newProject(t)
	const workers = "workers: [{name: web, count: 1, serverType: cx33}]"
	proposal, endpoint := p.apply(file("user", 3, workers))
	equal(t, "endpoint", endpoint, machine.Endpoint{Internal: "10.0.0.2:6443"})
	equal(t, "warns", mentions(proposal.Warnings, "not highly available"), true)
	proposal, _ = p.apply(file("controlctl", 3, workers))
	equal(t, "changes", changed(proposal), []machine.Resource{{Kind: "load-balancer", Name: "acme-api", Action: machine.Create}})
}

func TestBalancerThatCannotBeMadeIsRefusedBeforehand(t *testing.T) {
	p := newProject(t)
	for file, want := range map[string]string{
		strings.Replace(file("controlctl", 3, ""), "fsn1", "fsn1, loadBalancer: lb12", 1): `there is no load balancer type "lb12"`,
		file("controlctl", 5, "network: {subnet: 10.0.0.0/29}"):                           "has no address left for acme-master-4",
	} {
		if _, err := p.plan(file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCredentialsDoNotPrint(t *testing.T) {
	credentials := newProject(t).provider(file("user", 1, "")).Credentials()
	equal(t, "token", credentials.CloudToken, standin.Token)
	equal(t, "printed", fmt.Sprintf("%v %+v %#v %s", credentials, credentials, credentials, &credentials),
		strings.TrimSpace(strings.Repeat("[credentials] ", 4)))
}
