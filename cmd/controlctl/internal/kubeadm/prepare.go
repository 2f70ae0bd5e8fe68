package kubeadm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
)

// authorise brings the file's keys to the node, and takes off those that have left it, except our own.
func (n *node) authorise(ctx context.Context) error {
	wanted, differs, spared := n.facts.wantedKeys(n.run.Cluster, n.run.Identity)
	if spared {
		n.warnings = append(n.warnings, "a key that was removed from ssh.authorizedKeys stays on the nodes, "+
			"because this run logs in with it")
	}
	if !differs {
		return nil
	}
	return n.do(ctx, "updating the authorised keys", strings.NewReader(strings.Join(wanted, "\n")), "keys", n.User, machine.KeyMark)
}

// wantedKeys returns the lines of authorized_keys that the file gives, and those that this run may log in with.
func (f *facts) wantedKeys(c *config.Cluster, identity remote.Identity) (wanted []string, differs, spared bool) {
	has := slices.DeleteFunc(slices.Clone(f.keys), func(line string) bool { return !strings.HasSuffix(line, machine.KeyMark) })
	wanted = machine.AuthorizedKeys(c)
	for _, line := range has {
		if !slices.Contains(wanted, line) && identity.Has(line) {
			wanted, spared = append(wanted, line), true
		}
	}
	slices.Sort(has)
	slices.Sort(wanted)
	return wanted, !slices.Equal(has, wanted), spared
}

// own returns what kubeadm is told of this node.
func (m Machine) own(c *config.Cluster) cloudinit.Node {
	own := machine.Own(c, m.Node, m.PrivateIP)
	if c.HasCloudController() {
		args := map[string]string{"cloud-provider": "external"}
		maps.Copy(args, own.KubeletArgs)
		own.KubeletArgs = args
	}
	return own
}

func (n *node) group() config.Group {
	g, _ := n.run.Cluster.Group(n.Group)
	return g
}

func hookSum(hook string) string {
	if hook == "" {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256([]byte(hook)))
}

// prepare does all that needs no running cluster.
func (n *node) prepare(ctx context.Context) error {
	if err := n.do(ctx, "waiting for the first boot to end", nil, "boot", n.PrivateIP.String()); err != nil {
		return err
	}
	if err := n.writeFiles(ctx); err != nil {
		return fmt.Errorf("writing its configuration: %w", err)
	}
	if err := n.do(ctx, "installing Kubernetes", nil, "install"); err != nil {
		return err
	}
	if hook := n.group().Hooks.BeforeJoin; hook != "" && n.facts.hook == "" {
		if err := n.host.WriteFile(ctx, stateFolder+"/before-join.sh", []byte(hook), 0o600); err != nil {
			return err
		}
		return n.do(ctx, "running hooks.beforeJoin", nil, "hook", hookSum(hook))
	}
	return nil
}

func (n *node) writeFiles(ctx context.Context) error {
	shared := n.run.shared
	files := map[string][]byte{
		stateFolder + "/install.sh": []byte(cloudinit.NodeScript(shared.KubernetesVersion, shared.ContainerdVersion)),
	}
	var joinErr, initErr error
	files[cloudinit.JoinConfigPath], joinErr = cloudinit.JoinConfig(shared, n.own(n.run.Cluster))
	if n.master() {
		files[cloudinit.InitConfigPath], initErr = cloudinit.InitConfig(shared, n.own(n.run.Cluster))
	}
	if err := errors.Join(joinErr, initErr); err != nil {
		return err
	}
	var writing errgroup.Group
	for name, data := range files {
		writing.Go(func() error { return n.host.WriteFile(ctx, name, data, 0o600) })
	}
	return writing.Wait()
}
