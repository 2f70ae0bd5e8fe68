package objects

import (
	"context"
	"errors"
	"strconv"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

// Visible returns the namespace to look in: the one asked for, else all (""), else the context's
// where the user may not look at all.
func Visible(ctx context.Context, client *kube.Client, asked string) string {
	if asked != "" {
		return asked
	}
	if _, err := client.List(ctx, kube.Cluster, ""); errors.Is(err, kube.ErrForbidden) {
		return client.Namespace
	}
	return ""
}

// FindHost returns the host that has id as its server number, or else as its name.
func FindHost(ctx context.Context, client *kube.Client, namespace, id string) (*Host, error) {
	objects, err := client.List(ctx, kube.Host, namespace)
	if err != nil {
		return nil, err
	}
	hosts, err := each(objects, ReadHost)
	if err != nil {
		return nil, err
	}
	var byNumber, byName []*Host
	for _, h := range hosts {
		if strconv.FormatInt(h.ServerID, 10) == id {
			byNumber = append(byNumber, h)
		} else if h.Name == id {
			byName = append(byName, h)
		}
	}
	found := byNumber
	if len(found) == 0 {
		found = byName
	}
	switch len(found) {
	case 0:
		return nil, fault.Inputf("no HetznerBareMetalHost has the server number or name %q", id).
			Hintf(`list them with "kubectl get hetznerbaremetalhosts -A"`)
	case 1:
		return found[0], nil
	}
	return nil, fault.Inputf("%q is both %s and %s", id, found[0], found[1]).Hintf("choose one with --namespace")
}
