package machine

import (
	"context"
	"fmt"
	"net"
	"strconv"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
)

// Provider is a cloud, as seen for one cluster file. Only the steps of its plans, Record, Restart and Reach
// change anything. An id is a cluster's; what carries it under another name or provisioner is refused.
type Provider interface {
	// Outline is Plan from the facts alone. It asks no API, and its steps have no work.
	Outline(facts placement.Facts) (*Proposal, error)
	// Plan checks all that can be checked beforehand, and says how to make what is missing.
	Plan(ctx context.Context, run Run) (*Proposal, error)
	// Removal says how to delete all that carries the id. What the cluster only uses is listed as Keep.
	Removal(ctx context.Context, id string) (Plan, error)
	// MadeByKubernetes says how to delete the load balancers and volumes that the cluster's controllers made.
	// The steps belong after the first stage of Removal, which has the machines. id may be empty.
	MadeByKubernetes(ctx context.Context, id string) (Stage, error)
	// IDs returns the ids that this cluster may have, judging by labels, for when the state folder is lost.
	IDs(ctx context.Context) ([]string, error)
	// Nodes returns the machines that carry the id.
	Nodes(ctx context.Context, id string) ([]Node, error)
	// Record adds to the settings in a node's labels.
	Record(ctx context.Context, id string, node Node, record edits.Record) error
	// Restart cuts a machine's power and starts it again, or starts one that is off.
	Restart(ctx context.Context, id string, node Node) error
	// Reach gives a way to a node's SSH port. Several may be open at once, from several processes.
	Reach(ctx context.Context, id string, node Node) (Route, error)
	// Endpoint says where the API is, or will be once a master runs it. The machines must exist.
	Endpoint(ctx context.Context, id string) (Endpoint, error)
	// Credentials returns what the cluster's own controllers need to call the provider.
	Credentials() Credentials
}

// Credentials are secrets for the add-ons. They print as a placeholder.
type Credentials struct {
	// CloudToken is empty where the provider has no built-in controller.
	CloudToken string `json:"-"`
	// RobotUser and RobotPassword are empty where the cluster has no dedicated servers.
	RobotUser, RobotPassword string `json:"-"`
}

// Format implements [fmt.Formatter], for every verb.
func (Credentials) Format(f fmt.State, _ rune) { fmt.Fprint(f, "[credentials]") }

// Endpoint is where the cluster's API is. Each address has the form HOST:PORT.
type Endpoint struct {
	// Internal is where the nodes reach it: kubeadm's controlPlaneEndpoint.
	Internal string
	// Public is where a laptop reaches it, and empty where that is at each master's own public address.
	Public string
}

// NamedEndpoint returns the endpoint that the file gives, if it gives one.
func NamedEndpoint(c *config.Cluster) (Endpoint, bool) {
	address := net.JoinHostPort(c.Kubernetes.Endpoint, strconv.Itoa(c.Kubernetes.Port))
	return Endpoint{Internal: address, Public: address}, c.Kubernetes.Endpoint != ""
}

// Run is one run of bootstrap.
type Run struct {
	ClusterID string
	ID        string
	// PublicKey is a line of authorized_keys. It is empty for a colleague, whose new servers get the key that the others have.
	PublicKey string
	// Leaving names the machines that no longer count towards their groups.
	Leaving   []string
	Dedicated Dedicated
}

// The labels or tags of cloud resources.
const (
	ProvisionerLabel = "provisioner"
	InstanceLabel    = "instance"
	ClusterLabel     = "cluster-id"
	RunLabel         = "run-id"
	RoleLabel        = "type"  // on servers
	GroupLabel       = "group" // on servers
)

// Labels returns those of every resource that the run creates.
func (r Run) Labels(c *config.Cluster) map[string]string {
	return map[string]string{ProvisionerLabel: c.Provisioner, InstanceLabel: c.Name, ClusterLabel: r.ClusterID, RunLabel: r.ID}
}

// Taken is the refusal for a name that belongs to something else, which has these labels.
func Taken(c *config.Cluster, labels map[string]string) error {
	if id := labels[ClusterLabel]; id != "" && labels[InstanceLabel] == c.Name {
		return fault.Refusef("the name is taken by another cluster called %s, with id %s", c.Name, id).
			Hintf("if that cluster is yours, pass the --state-dir that it was created with; else give this one another name")
	}
	return fault.Refusef("the name is taken by something that is not this cluster's").
		Hintf("give the cluster another name in the file, or rename what is in the way")
}

// CheckOwner refuses a resource that carries the id, unless its name and provisioner are the file's too.
func CheckOwner(c *config.Cluster, id, resource string, labels map[string]string) error {
	name, provisioner := labels[InstanceLabel], labels[ProvisionerLabel]
	switch {
	case labels[ClusterLabel] != id:
	case name != c.Name:
		return fault.Refusef("%s: has the id %s, but belongs to the cluster %q, and the file is for %q", resource, id, name, c.Name).
			Hintf("nothing was changed; check the file's name, --state-dir and --cluster-id. A new cluster needs no copy of a state folder")
	case provisioner != c.Provisioner:
		return fault.Refusef("%s: has the id %s, but the provisioner %q, and the file has %q", resource, id, provisioner, c.Provisioner).
			Hintf("nothing was changed; a cluster's provisioner cannot change, so put it back in the file")
	}
	return nil
}

// Proposal is what a run would do.
type Proposal struct {
	// Plan holds every resource that the file asks for, those that exist included.
	Plan   Plan
	Layout *placement.Layout
	// Warnings do not repeat the layout's.
	Warnings []string
	// Risks are changes that need the user's consent.
	Risks []string
	// Pending are the edits that the provider itself finds it cannot apply.
	Pending []edits.Pending
	// Nodes are the machines that exist.
	Nodes []Node
	// Project stands for the place where the credentials lead, and is no secret. Found is true where
	// anything there carries the cluster's id.
	Project string
	Found   bool
}

// Node is a machine that exists.
type Node struct {
	placement.Existing
	// Server is Robot's number, and 0 for a cloud server.
	Server int64 `json:"server,omitempty"`
	// ID is the provider's, and differs when a machine of this name is made again.
	ID string `json:"id"`
	// ProviderID is what the cloud controller calls it, and empty where there is none.
	ProviderID string `json:"-"`
	ServerType string `json:"serverType"`
	// State is the provider's word, or says what is amiss. Only Running is healthy.
	State string `json:"state"`
	// PublicIP is empty where only [Provider.Reach] leads to the machine.
	PublicIP  string `json:"publicIP,omitempty"`
	PrivateIP string `json:"privateIP,omitempty"`
	// Via is the public address of the load balancer that stands in front of such a machine.
	Via string `json:"via,omitempty"`
	// User is who logs in, and is root or may use sudo.
	User string `json:"user"`
	// Record is the machine's labels, among which are the settings that it was created with.
	Record edits.Record `json:"-"`
}

// Running is the state of a healthy [Node].
const Running = "running"

// Route is a way to a node's SSH port.
type Route struct {
	Host string
	Port int
	// Close, unless it is nil, takes the way down again.
	Close func(context.Context) error
}
