package kubeadm

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// CheckVersion refuses a version that kubeadm cannot take this cluster to.
func (v *View) CheckVersion() error {
	where := v.Cluster.Where("kubernetes.version")
	target, err := version.ParseSemantic(v.Cluster.Kubernetes.Version)
	if err != nil {
		return fault.Inputf("%s: %w", where, err)
	}
	oldest, newest := v.versions(target)
	switch {
	case target.LessThan(newest):
		return fault.Refusef("%s: v%s would be a downgrade from v%s, which kubeadm does not do", where, target, newest).
			Hintf(`put v%s back; to return to an earlier state, see "controlctl restore"`, newest)
	case target.Major() != oldest.Major() || target.Minor() > oldest.Minor()+1:
		return fault.Refusef("%s: v%s skips a minor version, since the cluster still runs v%s", where, target, oldest).
			Hintf("upgrade to the latest v%d.%d first", oldest.Major(), oldest.Minor()+1)
	}
	// Kubernetes 1.34 brings etcd 3.6.
	for _, m := range v.Members {
		has, err := version.ParseGeneric(m.version)
		if err == nil && target.Minor() >= 34 && oldest.Minor() < 34 && has.LessThan(version.MustParseGeneric("3.5.26")) {
			return fault.Refusef("%s: v%s brings etcd 3.6, which needs 3.5.26 or later first, and %s runs %s", where, target, m, has).
				Hintf("upgrade to the latest v1.33 first, which has that etcd")
		}
	}
	return nil
}

// versions returns the range of the control plane's and the kubelets'.
func (v *View) versions(fallback *version.Version) (oldest, newest *version.Version) {
	written := []string{v.live.Version}
	for _, n := range v.Nodes {
		written = append(written, n.images...)
		if n.object != nil && !n.Dead() {
			written = append(written, n.object.Status.NodeInfo.KubeletVersion)
		}
	}
	for _, text := range written {
		has, err := version.ParseSemantic(text)
		if err == nil && (oldest == nil || has.LessThan(oldest)) {
			oldest = has
		}
		if err == nil && (newest == nil || newest.LessThan(has)) {
			newest = has
		}
	}
	if oldest == nil {
		return fallback, fallback
	}
	return oldest, newest
}

// CheckOffered refuses a version that is not among the releases of its minor.
func (v *View) CheckOffered(releases []string) error {
	wanted := v.Cluster.Kubernetes.Version
	if slices.Contains(releases, strings.TrimPrefix(wanted, "v")) {
		return nil
	}
	missing := fault.Refusef("%s: there is no release %s in Kubernetes' package repository",
		v.Cluster.Where("kubernetes.version"), wanted)
	if len(releases) == 0 {
		return missing.Hintf("that minor version has no releases; check the number")
	}
	return missing.Hintf("its minor version has %s", strings.Join(slices.Compact(releases), ", "))
}

// CheckSilent refuses to go past a node that does not answer and would be left at another version.
func (v *View) CheckSilent(n *Seen) error {
	if n.Silent == nil || n.object == nil || n.object.Status.NodeInfo.KubeletVersion == v.Cluster.Kubernetes.Version {
		return nil
	}
	return fault.Refusef("node %s cannot be upgraded: %w", n.Name, n.Silent).
		Hintf(`bring it back, or run "controlctl node reboot", "node replace" or "node remove" for it first`)
}

func (v *View) isMember(m Member, n *Seen) bool {
	return m.Name == n.Name || m.Address == n.PrivateIP.String()
}

// voters counts etcd's members, and those that are healthy, without the ones that have left by then.
func (v *View) voters(left []*Seen) (all, healthy int, sick []string) {
	for _, m := range v.Members {
		switch {
		case m.Learner || slices.ContainsFunc(left, func(n *Seen) bool { return v.isMember(m, n) }):
		case m.Problem == "":
			all, healthy = all+1, healthy+1
		default:
			all, sick = all+1, append(sick, m.String())
		}
	}
	return all, healthy, sick
}

// CheckOutage refuses to take a healthy master down while etcd lacks another, apart from those that leave before.
// A lone master, or one of two, has no other way to restart, and the plan says that the API stops meanwhile.
func (v *View) CheckOutage(n *Seen, leaving []*Seen) error {
	_, _, sick := v.voters(append(slices.Clone(leaving), n))
	up := slices.ContainsFunc(v.Members, func(m Member) bool { return v.isMember(m, n) && m.Problem == "" })
	all, healthy, _ := v.voters(leaving)
	if !up || len(sick) == 0 || healthy-1 > all/2 {
		return nil
	}
	return fault.Refusef("etcd would lose its quorum without %s, since %s is not healthy", n.Name, strings.Join(sick, ", ")).
		Hintf(`bring that master back first, or run "controlctl node replace %s"`, sick[0])
}

// StopsAPI reports whether the API stops while one master restarts.
func (v *View) StopsAPI() bool { return len(v.Members) < 3 }

// CheckRemoval refuses to take a node out for good, after those that are leaving before it. replaced says that
// another joins first.
func (v *View) CheckRemoval(n *Seen, leaving []*Seen, replaced bool) error {
	var refusals []error
	if n.apiAddress() == v.live.Endpoint {
		refusals = append(refusals, fault.Refusef("node %s cannot leave: every node reaches the API at its address, "+
			"which kubeadm cannot change", n.Name).
			Hintf(`keep the node in the cluster file; to move such a cluster to a new server, use "controlctl backup" and "restore"`))
	}
	all, healthy, sick := v.voters(append(slices.Clone(leaving), n))
	switch {
	case !slices.ContainsFunc(v.Members, func(m Member) bool { return v.isMember(m, n) }):
	case all == 0 && !replaced:
		refusals = append(refusals, fault.Refusef("node %s cannot leave: it holds the last copy of etcd", n.Name).
			Hintf(`add another master first; "controlctl destroy" removes the whole cluster`))
	case all > 0 && healthy <= all/2:
		refusals = append(refusals, fault.Refusef("etcd would lose its quorum without %s, since %s is not healthy", n.Name,
			strings.Join(sick, ", ")).
			Hintf(`remove or replace %s first`, sick[0]))
	}
	if n.Server == 0 && len(n.Volumes) > 0 {
		refusals = append(refusals, fault.Refusef("node %s holds the only copy of %s: %s",
			n.Name, text.Count(len(n.Volumes), "volume"), strings.Join(n.Volumes, ", ")).
			Hintf("move that data, and delete the claims and their PersistentVolumes"))
	}
	return errors.Join(refusals...)
}

// Drains reports whether the node is emptied before it is disturbed. A lone node's pods have nowhere to go.
func (v *View) Drains(n *Seen) bool { return len(v.Nodes) > 1 && n.Ready() }

// CheckDrain refuses to delete pods that nothing would start again.
func (v *View) CheckDrain(n *Seen) error {
	if !v.Drains(n) || len(n.Unmanaged) == 0 {
		return nil
	}
	return fault.Refusef("draining node %s would delete pods that no controller starts again: %s", n.Name,
		strings.Join(n.Unmanaged, ", ")).
		Hintf("delete them yourself, or pass --delete-unmanaged-pods")
}
