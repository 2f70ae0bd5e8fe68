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
)

// authorise brings the file's keys to the node, and takes off those that have left it, except our own.
func (n *node) authorise(ctx context.Context) error {
	has := slices.DeleteFunc(slices.Clone(n.facts.keys), func(line string) bool { return !strings.HasSuffix(line, machine.KeyMark) })
	wanted := machine.AuthorizedKeys(n.run.Cluster)
	for _, line := range has {
		if !slices.Contains(wanted, line) && n.run.Identity.Has(line) {
			wanted = append(wanted, line)
			n.warnings = append(n.warnings, "a key that has left ssh.authorizedKeys stays on the nodes, because this run logs in with it")
		}
	}
	slices.Sort(has)
	slices.Sort(wanted)
	if slices.Equal(has, wanted) {
		return nil
	}
	return n.do(ctx, "updating the authorised keys", strings.NewReader(strings.Join(wanted, "\n")), "keys", n.User, machine.KeyMark)
}

func (n *node) own() cloudinit.Node {
	own := machine.Own(n.run.Cluster, n.Node, n.PrivateIP)
	if n.run.Cluster.HasCloudController() {
		own.KubeletArgs = map[string]string{"cloud-provider": "external"}
		maps.Copy(own.KubeletArgs, n.group().KubeletArgs)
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
	files[cloudinit.JoinConfigPath], joinErr = cloudinit.JoinConfig(shared, n.own())
	if n.master() {
		files[cloudinit.InitConfigPath], initErr = cloudinit.InitConfig(shared, n.own())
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
