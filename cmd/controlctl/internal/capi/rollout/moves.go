package rollout

import (
	"errors"
	"slices"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	oneChangeHint = "make one of the two changes at a time"
	detourHint    = `take the server out of the file and run "controlctl upgrade"; then list it in its new group, ` +
		`and run "controlctl bootstrap --apply" and "controlctl upgrade"`
)

// checkMoves refuses the changes of hosts that cannot be made with one host away at a time.
func (c *Cluster) checkMoves(comparison *objects.Comparison) error {
	versionChanges := slices.ContainsFunc(comparison.Changes, func(change *objects.Change) bool {
		return change.Next != nil && change.Live.Kubernetes != change.Next.Kubernetes
	})
	var errs []error
	for _, change := range comparison.Changes {
		switch g := change.Live; {
		case len(change.Leaving) == 0:
		case change.Foreign:
			errs = append(errs, fault.Refusef("%s holds server %d, and is not managed by controlctl", g, serverOf(change)).
				Hintf("free the server first, by deleting that MachineDeployment or lowering its replicas"))
		case versionChanges:
			errs = append(errs, fault.Refusef("server %d would leave %s while the Kubernetes version changes",
				serverOf(change), g).Hintf(oneChangeHint))
		case g.IsControlPlane():
			errs = append(errs, c.checkLeavingMasters(comparison, change))
		default:
			errs = append(errs, checkLeavingWorkers(comparison, change))
		}
	}
	return errors.Join(errs...)
}

func serverOf(change *objects.Change) int64 { return change.Leaving[0].Host.ServerID }

func checkLeavingWorkers(comparison *objects.Comparison, change *objects.Change) error {
	g, retiring := change.Live, 0
	for _, m := range change.Leaving {
		if to := comparison.Destination(m); to == nil {
			retiring++
		} else if to.IsControlPlane() {
			return fault.Refusef("server %d cannot move from %s straight into the control plane, "+
				"since it would not be back before a master goes", m.Host.ServerID, g).Hintf(detourHint)
		}
	}
	switch {
	case retiring > 1:
		return fault.Refusef("%d servers of %s would leave the cluster, which could take every copy of some data",
			retiring, g).Hintf("take out one server at a time, and let Ceph recover in between")
	case change.Next == nil:
	case len(change.Surplus) > 0:
		return fault.Refusef("server %d would leave %s, which has more replicas than servers", serverOf(change), g).
			Hintf(oneChangeHint)
	case len(change.Reasons) > 0 && len(arrivals(comparison, change.Next)) > 0:
		return fault.Refusef("%s would lose server %d, gain another and get new templates, "+
			"which re-images a host twice", g, serverOf(change)).
			Hintf(oneChangeHint).Hintf("where the templates change because of the disks, " + detourHint)
	}
	return nil
}

func (c *Cluster) checkLeavingMasters(comparison *objects.Comparison, change *objects.Change) error {
	g, replicas := change.Live, change.Next.Replicas
	for _, m := range change.Leaving {
		if m.Host.IPv4 != "" && m.Host.IPv4 == c.own.Endpoint {
			return fault.Refusef("server %d has the API's address %s, which cannot change",
				m.Host.ServerID, c.own.Endpoint).
				Hintf("keep it among the masters; only a failover IP, a name or a load balancer outlives a server")
		}
		if comparison.Destination(m) != nil && !replacesMaster(change) && change.Shrinks() {
			return fault.Refusef("server %d would move while the control plane shrinks, "+
				"so two hosts would be away at once", m.Host.ServerID).Hintf(detourHint)
		}
	}
	switch {
	case !replacesMaster(change) && len(change.Reasons) > 0 && replicas < 3 && change.Shrinks():
		return fault.Refusef("%s would get new templates with one master, and no spare server to roll onto", g).
			Hintf("change the templates first, and the count afterwards")
	case !replacesMaster(change):
		return nil
	case len(change.Leaving) > 1:
		return fault.Refusef("%d masters would leave %s at once, which could cost etcd its quorum",
			len(change.Leaving), g).Hintf("replace one server at a time")
	case replicas != g.Replicas:
		return fault.Refusef("server %d would be replaced while the count of masters changes", serverOf(change)).
			Hintf(oneChangeHint)
	}
	for _, server := range c.file.ControlPlane.Servers {
		if h := c.live.Host(server); h.Consumer == "" && h.Unusable() != "" {
			return fault.Refusef("server %d cannot take the place of server %d, because it is %s",
				server, serverOf(change), h.Unusable()).Hintf("fix %s first", h)
		}
	}
	return checkQuorum(g, change.Leaving[0].Name)
}

// checkQuorum refuses to let a master go unless all the others are there and healthy.
func checkQuorum(masters *objects.Group, leaving string) error {
	isLeaving := func(m *objects.Machine) bool { return m.Name == leaving }
	others := slices.DeleteFunc(slices.Clone(masters.Machines), isLeaving)
	const hint = `repair the other masters first; "controlctl status" and "controlctl doctor" say what is wrong`
	for _, m := range others {
		// A single master's successor is waited for.
		if !m.Healthy() && masters.Replicas > 1 {
			return fault.Refusef("the master %s is not healthy, so etcd could lose its quorum when %s goes",
				m.Name, leaving).Hintf(hint)
		}
	}
	if len(others) < masters.Replicas-1 {
		return fault.Refusef("%s lacks a master, so etcd could lose its quorum when %s goes", masters, leaving).
			Hintf(hint)
	}
	return nil
}
