package main

import (
	"context"
	"net"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/doctor"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

func doctorCommand(a *app) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find what stalls or endangers a Cluster API rollout on bare metal",
		Long: `Doctor reads any management cluster with CAPH (Cluster API Provider Hetzner), or a dump of one, and changes nothing.
Each finding says what is wrong, why it matters and the command that fixes it.
It needs no cluster file; with -f it takes the namespace and the failover IP from one.
It exits 3 if there is an error-level finding.`,
		Example: `  controlctl doctor
  controlctl doctor -n capi-cluster --probe
  kubectl get cluster-api,hetznerbaremetalhosts -A -o yaml | controlctl doctor --from -`,
	}
	format, config := ui.FormatFlag(cmd), kubeFlags(cmd)
	namespace := namespaceFlag(cmd)
	from := cmd.Flags().StringArray("from", nil,
		`read the output of "kubectl get -o yaml" from a file, or - for standard input (repeatable)`)
	failoverIPs := cmd.Flags().IPSlice("failover-ip", nil,
		"a failover IP that the certificates must cover, besides those that the control plane binds")
	probe := cmd.Flags().Bool("probe", false, "connect to each control-plane node and check the certificate that it serves")
	cmd.Flags().BoolP("all-namespaces", "A", false, "look in all namespaces, as is the default")
	ui.Exclusive(cmd, "namespace", "all-namespaces")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		options := doctor.Options{Namespace: *namespace, Config: *config, Probe: *probe}
		if cmd.Flags().Changed("file") {
			c, err := a.cluster()
			if err != nil {
				return fault.Wrap(err).Hintf("a dump of objects is read with --from")
			}
			if c.ClusterAPI != nil && options.Namespace == "" {
				options.Namespace = c.ClusterAPI.Namespace
			}
			if c.Kubernetes.FailoverIP.IsValid() {
				*failoverIPs = append(*failoverIPs, net.IP(c.Kubernetes.FailoverIP.AsSlice()))
			}
		}
		for _, ip := range *failoverIPs {
			options.FailoverIPs = append(options.FailoverIPs, ip.String())
		}
		report, err := a.examine(cmd.Context(), *from, options)
		if err != nil {
			return err
		}
		if err := ui.Emit(a.console, *format, report, func() { printReport(a.console, report) }); err != nil {
			return err
		}
		return report.Err()
	}
	return cmd
}

func namespaceFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("namespace", "n", "", "look only in this namespace (default all that you may read)")
}

// examine reads the dumps, or the live cluster where there are none.
func (a *app) examine(ctx context.Context, dumps []string, options doctor.Options) (doctor.Report, error) {
	debug.SetMemoryLimit(400 << 20) // a soft limit; without it the heap grows to twice the size of the objects
	var source kube.Source
	var err error
	if len(dumps) > 0 {
		source, err = kube.LoadDump(a.console.Input(), dumps...)
	} else {
		source, options.Namespace, err = a.connect(ctx, options.Config, options.Namespace)
	}
	if err != nil {
		return doctor.Report{}, err
	}
	snapshot, err := objects.Read(ctx, doctor.Lenient(source), options.Namespace)
	if err != nil {
		return doctor.Report{}, err
	}
	if snapshot.Empty() {
		where := ""
		if options.Namespace != "" {
			where = " in the namespace " + options.Namespace
		}
		if len(dumps) > 0 {
			return doctor.Report{}, fault.Inputf("%s: no Cluster API or CAPH object%s", strings.Join(dumps, ", "), where).
				Hintf(`make a dump with "kubectl get cluster-api,hetznerbaremetalhosts -A -o yaml"`)
		}
		a.console.Warnf("the cluster has no Cluster API or CAPH object%s, so nothing was checked", where)
	}
	return doctor.Examine(ctx, source, snapshot, options)
}

// connect returns a client, and the namespace to look in.
func (a *app) connect(ctx context.Context, config kube.Config, namespace string) (*kube.Client, string, error) {
	client, err := kube.Connect(config)
	if err != nil {
		return nil, "", err
	}
	visible := objects.Visible(ctx, client, namespace)
	if visible != namespace {
		a.console.Warnf("you may not list all namespaces, so only the context's namespace is read: %s", visible)
	}
	return client, visible, nil
}

func printReport(c *ui.Console, report doctor.Report) {
	printFindings(c, report.Findings)
	for _, note := range report.Notes {
		c.Paragraph("", "Note: "+note)
		c.Printf("\n")
	}
	errs, checked := len(report.Errors()), report.Checked
	c.Printf("%s and %s in %s, %s and %s.\n", text.Count(errs, "error"), text.Count(len(report.Findings)-errs, "warning"),
		text.Count(checked.Clusters, "cluster"), text.Count(checked.Machines, "machine"), text.Count(checked.Hosts, "host"))
}

func printFindings(c *ui.Console, findings []doctor.Finding) {
	tones := map[doctor.Severity]ui.Tone{doctor.Error: ui.Bad, doctor.Warning: ui.Notice}
	for _, f := range findings {
		c.Printf("%s %s %s\n", c.Paint(tones[f.Severity], string(f.Severity)), c.Paint(ui.Strong, f.Code), f.Object)
		c.Paragraph("  ", f.Message)
		c.Printf("  fix: %s\n\n", c.Paint(ui.Accent, f.Fix)) // on one line, to be pasted
	}
}
