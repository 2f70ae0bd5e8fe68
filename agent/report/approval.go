package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/planner"
)

// Approvals is the layouts that an operator has accepted for a cluster's hosts.
type Approvals struct {
	APIVersion string     `json:"apiVersion"`
	Kind       string     `json:"kind"`
	Hosts      []Approval `json:"hosts"`
}

// Approval is one host's accepted layout.
type Approval struct {
	// Name is for people, such as the server's number. A node finds its entry by DiskIDs.
	Name    string   `json:"name"`
	DiskIDs []string `json:"diskIDs"`
	// Policy takes the place of the node's flags. It is nil in an approval made from a bare plan.
	Policy  *planner.Policy `json:"policy,omitempty"`
	Waivers []smart.Waiver  `json:"waivers,omitempty"`
	Digest  string          `json:"digest"`
}

// NewApprovals returns the document that "plan execute --approved" reads.
func NewApprovals(hosts ...Approval) Approvals {
	return Approvals{APIVersion: planner.APIVersion, Kind: KindApprovals, Hosts: append([]Approval{}, hosts...)}
}

// Approve returns the approval of a plan that was built from m and policy.
func Approve(name string, m disks.Machine, policy planner.Policy, plan planner.Plan) Approval {
	policy = policy.Settled(m)
	a := Approval{Name: name, Policy: &policy, Digest: plan.Digest}
	for _, d := range plan.Disks {
		a.DiskIDs = append(a.DiskIDs, d.ID)
	}
	return a
}

// LoadApprovals is [ParseApprovals] for the file at path, or for stdin where that is "-".
func LoadApprovals(path string, stdin io.Reader) (Approvals, error) {
	data, err := input.Read(path, stdin)
	if err != nil {
		return Approvals{}, err
	}
	return ParseApprovals(input.Name(path), data)
}

// ParseApprovals reads approvals. A saved plan or report counts as the approval of one host.
func ParseApprovals(name string, data []byte) (Approvals, error) {
	docs, err := input.Parse(name, data)
	if err != nil {
		return Approvals{}, err
	}
	all := NewApprovals()
	for _, n := range input.Objects(docs) {
		var (
			doc Approvals
			r   Report
		)
		switch kind := input.String(n, "kind"); kind {
		case KindApprovals:
			err = decode(name, n, &doc)
		case KindReport:
			err = decode(name, n, &r)
			doc.Hosts = []Approval{Approve(name, r.Inventory, r.Policy, r.Plan)}
		case kindPlan:
			err = decode(name, n, &r.Plan)
			doc.Hosts = []Approval{Approve(name, r.Inventory, r.Policy, r.Plan)}
			doc.Hosts[0].Policy = nil
		default:
			err = fault.Inputf("%s:%d: want a Plan, a Report or Approvals, found the kind %q", name, n.Line, kind).
				Hintf(`save the output of "storagectl plan show -o json"`)
		}
		if err != nil {
			return Approvals{}, err
		}
		all.Hosts = append(all.Hosts, doc.Hosts...)
	}
	for _, a := range all.Hosts {
		if err := a.validate(); err != nil {
			return Approvals{}, fault.Inputf("%s: the approval of %s: %w", name, a.Name, err).Hintf("approve the plan again")
		}
	}
	return all, nil
}

func (a Approval) validate() error {
	if a.Digest == "" {
		return fmt.Errorf("it has no digest")
	}
	if a.Policy != nil {
		return a.Policy.Validate()
	}
	return nil
}

// For returns the approval that names the most disks of m.
func (all Approvals) For(m disks.Machine) (Approval, bool) {
	var best Approval
	most := 0
	for _, a := range all.Hosts {
		absent := func(id string) bool { return len(m.Find(id)) == 0 }
		if n := len(slices.DeleteFunc(slices.Clone(a.DiskIDs), absent)); n > most {
			best, most = a, n
		}
	}
	return best, most > 0
}
