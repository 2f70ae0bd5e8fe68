package objects

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/agent/report"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/manifests"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/diskplan"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

// Registration returns what the disk plans need to know of h, and nil for a nil host.
func (h *Host) Registration() *diskplan.Registration {
	if h == nil {
		return nil
	}
	return &diskplan.Registration{Name: h.Name, Hints: h.Hints, Consumer: h.Consumer}
}

// Approved returns the approvals that the nodes of c check their plans against.
func Approved(ctx context.Context, client *kube.Client, c *config.Cluster) (diskplan.Approved, error) {
	approved := diskplan.Approved{}
	secret, err := client.Get(ctx, kube.Secret, c.ClusterAPI.Namespace, manifests.ApprovalsSecret(c.Name))
	if errors.Is(err, kube.ErrNotFound) {
		return approved, nil
	}
	if err != nil {
		return nil, err
	}
	return approved, approved.Add(c.Name, secret)
}

// Gather finds a source for each server of c: its report, else the hardware details of its host.
// hosts may be nil. The error names every server that has neither.
func Gather(c *config.Cluster, hosts *Snapshot, folders diskplan.Folders) (map[int64]diskplan.Source, error) {
	sources := map[int64]diskplan.Source{}
	var errs []error
	for _, server := range c.Servers() {
		var host *Host
		if hosts != nil {
			host = hosts.Host(server)
		}
		source, err := gather(server, host, folders)
		if err == nil {
			sources[server] = source.Registered(host.Registration())
		}
		errs = append(errs, err)
	}
	return sources, errors.Join(errs...)
}

func gather(server int64, host *Host, folders diskplan.Folders) (diskplan.Source, error) {
	source, found, err := folders.Find(server)
	if err != nil {
		return source, err
	}
	if found {
		return withOwnHost(source, server)
	}
	if host == nil {
		err := fault.Inputf("server %d has no report and no registered host", server)
		if dir := cmp.Or(folders.Given, folders.Saved); dir != "" {
			err = fault.Inputf("server %d has no report: %s is missing", server, filepath.Join(dir, fmt.Sprint(server, ".json")))
		}
		return diskplan.Source{}, err.Hintf(`take the reports with "controlctl bootstrap", ` +
			`or save each host's "storagectl report" or "lsblk -J -b -O" and pass --reports`)
	}
	data, err := yaml.Marshal(host.Node)
	if err != nil {
		return diskplan.Source{}, err
	}
	r, err := report.Parse(fmt.Sprint("server ", server), data)
	return diskplan.Source{Report: r}, err
}

// withOwnHost reads the hints of a report that is a saved HetznerBareMetalHost.
func withOwnHost(source diskplan.Source, server int64) (diskplan.Source, error) {
	for _, o := range source.Objects {
		if o.KindName != kube.Host.Name() {
			continue
		}
		host, err := ReadHost(o)
		if err == nil && host.ServerID != 0 && host.ServerID != server {
			err = fault.Inputf("%s describes server %d", source.Path, host.ServerID).Hintf("name each file after its own server")
		}
		return source.Registered(host.Registration()), err
	}
	return source, nil
}
