package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/addons"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/handover"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement/hypershift"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
)

type renderFlags struct {
	format, reports string
	from            []string
	fromCluster     bool
	kube            *kube.Config
	agents          *[]string
}

func renderCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render",
		Short: "Print the Cluster API manifests, from saved reports",
		Long: `Print the Cluster API manifests that bootstrap would write, with its checks, and with no rescue boot.

Each server's disks come from DIR/ID.json or .yaml: a storagectl report, "lsblk -J -b -O" output or a
HetznerBareMetalHost. Failing that, they come from its registered host, whose rootDeviceHints are kept.
With no flag, the reports are those that bootstrap saved. The output holds no credentials.`,
		Example: `  controlctl render --reports reports/ >manifests.yaml
  controlctl render --from-cluster --format plan
  controlctl render --format addons --reports reports/`,
	}
	formats := []string{"capi", "plan", "rook", "hypershift", "addons"}
	flags := renderFlags{kube: kubeFlags(cmd), agents: agentFlag(cmd.Flags())}
	cmd.Flags().StringVar(&flags.format, "format", "capi",
		"what to print: capi, plan (the disk layouts), rook (its node list), hypershift or addons")
	cmd.Flags().StringVar(&flags.reports, "reports", "", "the `folder` of the reports")
	cmd.Flags().StringArrayVar(&flags.from, "from", nil, "a `file` of HetznerBareMetalHosts, as kubectl prints them; repeatable")
	cmd.Flags().BoolVar(&flags.fromCluster, "from-cluster", false, "read the hosts from the management cluster")
	ui.Exclusive(cmd, "from", "from-cluster")
	ui.Choices(cmd, "format", formats...)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		flags.format = strings.ToLower(flags.format)
		if !slices.Contains(formats, flags.format) {
			return fault.Inputf("--format %q is not one of %s", flags.format, strings.Join(formats, ", "))
		}
		c, err := a.cluster()
		if err != nil {
			return err
		}
		layout, err := a.layout(c)
		if err != nil {
			return err
		}
		document, err := a.render(cmd.Context(), c, layout, flags)
		if err == nil {
			_, err = a.console.Out.Write(document)
		}
		return err
	}
	return cmd
}

func (a *app) render(ctx context.Context, c *config.Cluster, layout *placement.Layout, flags renderFlags) ([]byte, error) {
	if flags.format == "hypershift" {
		return hypershift.Manifests(layout)
	}
	if flags.format == "addons" && len(c.Servers()) == 0 {
		return a.renderAddons(addons.Input{Cluster: c, Layout: layout})
	}
	if c.ClusterAPI == nil && (len(c.Servers()) == 0 || flags.format == "capi") {
		return nil, fault.Inputf("cluster %s has no manifests: controlctl creates its servers itself", c.Name).
			Hintf(`"controlctl bootstrap --dry-run" lists them; a new Hetzner cluster can use Cluster API through a clusterAPI section`)
	}
	sources, unknown := a.savedSources(ctx, c, flags)
	if sources == nil {
		return nil, unknown
	}
	review := diskplan.Build(c, sources)
	if flags.format == "plan" {
		drawReview(a.console, review)
	}
	a.warn(review.Warnings())
	if c.ClusterAPI != nil {
		a.warn(manifests.Warnings(c, review))
	}
	if err := errors.Join(unknown, review.Err()); err != nil || flags.format == "plan" {
		return nil, err
	}
	if flags.format == "addons" {
		return a.renderAddons(addons.Input{Cluster: c, Layout: layout, Plans: review.Plans()})
	}
	if flags.format == "rook" {
		document, warnings, err := review.Rook(layout)
		a.warn(warnings)
		return document, err
	}
	agents, err := dedicated.FindAgents(*flags.agents...)
	if err != nil {
		return nil, err
	}
	agent, warnings := agents.Pin(c)
	a.warn(warnings)
	return manifests.Approved(c, review, layout, agent)
}

func (a *app) renderAddons(in addons.Input) ([]byte, error) {
	set, err := addons.Plan(in)
	if err != nil {
		return nil, err
	}
	a.warn(set.Warnings)
	return set.Render()
}

// savedSources returns what is known of each server without asking it, and an error for each of the
// others. The map is nil where nothing could be looked up.
func (a *app) savedSources(ctx context.Context, c *config.Cluster, flags renderFlags) (map[int64]diskplan.Source, error) {
	folders := diskplan.Folders{Given: flags.reports}
	if err := folders.Check(); err != nil {
		return nil, err
	}
	approved := diskplan.Approved{}
	dir, noState := a.state(c.Name)
	if noState == nil {
		var err error
		if approved, err = diskplan.LastApproved(dir, c.Name); err != nil {
			return nil, err
		}
	}
	hosts, err := a.registeredHosts(ctx, c, flags, approved)
	if err != nil {
		return nil, err
	}
	if flags.reports == "" && hosts == nil {
		if noState != nil {
			return nil, noState
		}
		folders.Saved = dir.Path(dedicated.ReportsFolder)
	}
	sources, unknown := objects.Gather(c, hosts, folders)
	for server, source := range sources {
		source.Approved = approved[server]
		sources[server] = source
	}
	return sources, unknown
}

// registeredHosts returns nil where the flags name none. It adds the approvals that lie beside them to approved.
func (a *app) registeredHosts(
	ctx context.Context, c *config.Cluster, flags renderFlags, approved diskplan.Approved,
) (*objects.Snapshot, error) {
	if len(flags.from) > 0 {
		dump, err := kube.LoadDump(a.console.Input(), flags.from...)
		if err == nil {
			err = approved.Add(c.Name, dump...)
		}
		if err != nil {
			return nil, err
		}
		return objects.Read(ctx, dump, "")
	}
	if !flags.fromCluster {
		return nil, nil
	}
	if c.ClusterAPI == nil {
		return nil, fault.Inputf("--from-cluster reads a management cluster, and %s has none", c.Name).Hintf("use --reports")
	}
	client, err := kube.Connect(*flags.kube)
	if err != nil {
		return nil, err
	}
	live, err := objects.Approved(ctx, client, c)
	if errors.Is(err, kube.ErrForbidden) {
		a.console.Warnf("you may not read the cluster's approvals, so a larger storage.osSize than was approved would go unnoticed")
	} else if err != nil {
		return nil, err
	}
	maps.Copy(approved, live)
	return handover.ReadRegistered(ctx, client, c)
}
