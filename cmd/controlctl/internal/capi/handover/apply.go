package handover

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

const (
	namespaceKind kube.Kind = "Namespace"
	masterPoll              = 2 * time.Second
)

// readManagement asks the management cluster where the flags name one, and for a wipe wherever there is one.
func (m *Handover) readManagement(ctx context.Context) error {
	named := m.namesManagement()
	if !named && !slices.ContainsFunc(m.Cluster.Groups(), func(g config.Group) bool { return g.BareMetal() && g.Storage.WipeDisks }) {
		return nil
	}
	client, err := kube.Connect(m.Kube)
	if err == nil {
		m.live, err = ReadRegistered(ctx, client, m.Cluster)
	}
	if !named && (errors.Is(err, kube.ErrNoConfig) || errors.Is(err, kube.ErrNotInstalled)) {
		return nil
	}
	m.client = client
	return err
}

func (m *Handover) namesManagement() bool { return m.Apply || m.Kube != kube.Config{} }

// ReadRegistered reads a management cluster, and refuses servers of c that are hosts of another
// namespace or cluster.
func ReadRegistered(ctx context.Context, client *kube.Client, c *config.Cluster) (*objects.Snapshot, error) {
	live, err := objects.Read(ctx, client, "")
	if errors.Is(err, kube.ErrForbidden) {
		live, err = objects.Read(ctx, client, c.ClusterAPI.Namespace)
	}
	if err != nil {
		return nil, err
	}
	var errs []error
	for _, server := range c.Servers() {
		switch h := live.Host(server); {
		case h == nil:
		case h.Machine != nil && h.Machine.ClusterName != c.Name:
			errs = append(errs, fault.Refusef("server %d runs the Machine %s of the cluster %s",
				server, h.Machine.Name, h.Machine.ClusterName).
				Hintf("check the server number"))
		case h.Namespace != c.ClusterAPI.Namespace:
			errs = append(errs, fault.Refusef("server %d is already %s, and CAPH allows no second host for it", server, h).
				Hintf("set clusterAPI.namespace to %s, or delete that host if nothing uses it", h.Namespace))
		}
	}
	return live, errors.Join(errs...)
}

// apply stores nothing but the namespace unless the server accepts every object.
func (m *Handover) apply(ctx context.Context, credentials []byte, rendered []kube.Object) error {
	all, err := kube.Parse("the credentials", credentials)
	if err != nil {
		return err
	}
	all = append(slices.DeleteFunc(all, func(o kube.Object) bool { return m.locksOut(ctx, o) }), rendered...)
	if _, err := m.ensureNamespace(ctx, kube.ApplyOptions{}); err != nil {
		return err
	}
	for _, dryRun := range []bool{true, false} {
		if err := m.send(ctx, all, dryRun); err != nil {
			return err
		}
	}
	for _, h := range m.live.Hosts {
		if h.Annotated(objects.WipeDiskAnnotation) && slices.Contains(m.Cluster.Servers(), h.ServerID) {
			m.Console.Warnf(`server %d has CAPH's wipe-disk annotation, which controlctl did not set; `+
				`"controlctl doctor" says how to remove it`, h.ServerID)
		}
	}
	return nil
}

func (m *Handover) send(ctx context.Context, all []kube.Object, dryRun bool) error {
	for _, o := range all {
		// Hints were pins and Secrets are ours alone, but undoing someone's replicas would delete machines.
		force := m.ForceConflicts || o.Kind() == kube.Host || o.Kind() == kube.Secret
		err := m.client.Apply(ctx, kube.ApplyOptions{DryRun: dryRun, Force: force}, o)
		if fault.CodeOf(err) == fault.Refused {
			// In v1beta1 a reference that kubectl has applied conflicts even where it is the same.
			differing, diffErr := m.client.Differing(ctx, o.Namespace, []kube.Object{o})
			if diffErr == nil && len(differing) == 0 {
				continue
			}
			return fault.Wrap(err).Hintf("--force-conflicts sets those fields as the cluster file says")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// locksOut reports whether applying secret would take away the SSH key that CAPH has installed on nodes.
func (m *Handover) locksOut(ctx context.Context, secret kube.Object) bool {
	if !slices.ContainsFunc(m.live.Machines, func(machine *objects.Machine) bool {
		return machine.Namespace == secret.Namespace && machine.ClusterName == m.Cluster.Name
	}) {
		return false
	}
	// If it cannot be read, applying it tells why.
	stored, err := m.client.Get(ctx, kube.Secret, secret.Namespace, secret.Name)
	publicKey := func(o kube.Object) string { return input.String(o.Node, "data", manifests.PublicKeyKey) }
	if err != nil || publicKey(stored) == publicKey(secret) {
		return false
	}
	m.Console.Warnf("%s holds a different SSH key, and is left unchanged because the nodes accept only that key", secret)
	return true
}

func (m *Handover) ensureNamespace(ctx context.Context, options kube.ApplyOptions) (wasMissing bool, err error) {
	name := m.Cluster.ClusterAPI.Namespace
	// Whoever may not look has been given the namespace.
	if _, err := m.client.Get(ctx, namespaceKind, "", name); !errors.Is(err, kube.ErrNotFound) {
		return false, nil
	}
	namespace, err := kube.Parse("the namespace", fmt.Appendf(nil, "{apiVersion: v1, kind: Namespace, metadata: {name: %q}}", name))
	if err != nil {
		return true, err
	}
	return true, m.client.Apply(ctx, options, namespace...)
}

// routeToFirstMaster does what nothing else will: CAPH picks the first master at random, and knows
// nothing of failover IPs. It returns the server that the IP leads to.
func (m *Handover) routeToFirstMaster(ctx context.Context) (int64, error) {
	failover := m.Cluster.Kubernetes.FailoverIP
	if !failover.IsValid() {
		return 0, nil
	}
	ip, name := failover.String(), "failover IP "+failover.String()
	progress := m.Console.Progress()
	defer progress.Close()
	progress.Update(name, "waiting for CAPH to pick the first master")
	masters, err := m.awaitMasters(ctx)
	if err != nil {
		return 0, fault.Wrap(err).Hintf(`the manifests are applied; "controlctl doctor" looks for the cause`).
			Hintf(`run this again, or "controlctl host route ID" once CAPH has picked a server as a master`)
	}
	target, err := m.Fleet.Robot.FailoverTarget(ctx, ip)
	if err != nil {
		return 0, err
	}
	chosen := m.servers[masters[0].Host.ServerID]
	for _, master := range masters {
		// A later master binds the address only once it has joined.
		if server := m.servers[master.Host.ServerID]; server.IP == target && master.MayBeHealthy() {
			chosen = server
		}
	}
	progress.Update(name, fmt.Sprintf("routing to server %d, which takes about two minutes", chosen.Number))
	if _, err := m.Fleet.Robot.RouteFailover(ctx, ip, chosen); err != nil {
		return 0, fault.Wrap(err).Hintf(`the manifests are applied; "controlctl host route %d" tries again`, chosen.Number)
	}
	progress.Done(name, fmt.Sprintf("routed to server %d", chosen.Number))
	return chosen.Number, nil
}

// awaitMasters returns the masters that have a host, once there is one: the healthy first, then the oldest.
func (m *Handover) awaitMasters(ctx context.Context) ([]*objects.Machine, error) {
	deadline := time.After(m.RouteTimeout)
	for {
		live, err := objects.Read(ctx, m.client, m.Cluster.ClusterAPI.Namespace)
		if err != nil {
			return nil, err
		}
		var healthy, others []*objects.Machine
		for _, machine := range objects.OldestFirst(live.Machines) {
			switch {
			case machine.Host == nil || machine.Deleting() || !slices.Contains(m.Cluster.ControlPlane.Servers, machine.Host.ServerID):
			case machine.MayBeHealthy():
				healthy = append(healthy, machine)
			default:
				others = append(others, machine)
			}
		}
		if masters := append(healthy, others...); len(masters) > 0 {
			return masters, nil
		}
		select {
		case <-ctx.Done():
			return nil, fault.Failf("interrupted before the failover IP was routed")
		case <-deadline:
			return nil, fault.Failf("CAPH has picked no master after %s, so the failover IP is not routed", m.RouteTimeout)
		case <-time.After(masterPoll):
		}
	}
}
