package azure

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// sku is something that the region offers the subscription.
type sku struct {
	ResourceType, Name string
	Capabilities       []struct{ Name, Value string }
	Restrictions       []struct{ Type, ReasonCode string }
}

func (s sku) capability(name string) string {
	for _, c := range s.Capabilities {
		if c.Name == name {
			return c.Value
		}
	}
	return ""
}

type catalog []sku

func (p *Provider) catalog(ctx context.Context) (catalog, error) {
	region := p.cluster.Azure.Region
	options := &armcompute.ResourceSKUsClientListOptions{Filter: new("location eq '" + region + "'")}
	all, err := listAll[sku](ctx, "VM size", p.api.sizes.NewListPager(options))
	if err == nil && len(all) == 0 {
		return nil, fault.Inputf("%s: the subscription has no region %q", p.cluster.Where("azure.region"), region).
			Hintf(`"az account list-locations -o table" lists them`)
	}
	return all, err
}

func (c catalog) find(resourceType, name string) sku {
	for _, s := range c {
		if s.ResourceType == resourceType && strings.EqualFold(s.Name, name) {
			return s
		}
	}
	return sku{}
}

func (c catalog) size(name string) sku { return c.find("virtualMachines", name) }

// faultDomains is 0 where the catalog does not say.
func (c catalog) faultDomains() int {
	n, _ := strconv.Atoi(c.find("availabilitySets", "Aligned").capability("MaximumPlatformFaultDomainCount"))
	return n
}

// checkCatalog checks the size, disks and image of each group that gets a new node.
func (p *draft) checkCatalog(ctx context.Context) error {
	c := p.cluster
	var problems []error
	if most := p.sizes.faultDomains(); most > 0 && c.Azure.FaultDomains > most {
		problems = append(problems, fault.Inputf("%s: %s has only %d", c.Where("azure.faultDomains"), c.Azure.Region, most))
	}
	checked := map[string]bool{}
	for _, g := range c.Groups() {
		if !slices.ContainsFunc(p.layout.Group(g.Name), isNew) {
			continue
		}
		problems = append(problems, p.checkSize(g))
		if image := p.image(g); !checked[image] {
			checked[image] = true
			problems = append(problems, p.checkImage(ctx, image))
		}
	}
	return errors.Join(problems...)
}

func (p *draft) checkSize(g config.Group) error {
	size, where, region := p.sizes.size(g.ServerType), p.cluster.Where(g.Field+".serverType"), p.cluster.Azure.Region
	if size.Name == "" {
		var names []string
		for _, s := range p.sizes {
			names = append(names, s.Name)
		}
		unknown := fault.Inputf("%s: %s has no VM size %q", where, region, g.ServerType)
		if near := text.Nearest(g.ServerType, names); near != "" {
			return unknown.Hintf("did you mean %q?", near)
		}
		return unknown.Hintf(`"az vm list-skus -l %s -o table" lists them`, region)
	}
	for _, r := range size.Restrictions {
		if r.Type == "Location" {
			return fault.Refusef("%s: the subscription is not allowed to use %s in %s (%s)", where, size.Name, region, r.ReasonCode).
				Hintf("choose another size or region")
		}
	}
	if most, err := strconv.Atoi(size.capability("MaxDataDiskCount")); err == nil && len(g.DataDisks) > most {
		return fault.Inputf("%s: %s supports at most %s, not %d", where, size.Name, text.Count(most, "data disk"), len(g.DataDisks)).
			Hintf("choose a larger size, or fewer disks")
	}
	if !size.premium() && slices.ContainsFunc(g.DataDisks, func(d config.DataDisk) bool { return strings.HasPrefix(d.Type, "Premium") }) {
		return fault.Inputf("%s: %s does not support premium disks", where, size.Name).
			Hintf(`choose a size with an "s" in its name, or another disk type`)
	}
	return nil
}

func (s sku) premium() bool { return s.capability("PremiumIO") == "True" }

// image returns the group's publisher:offer:sku:version. Ubuntu has a SKU of its own for Arm.
func (p *draft) image(g config.Group) string {
	image := p.cluster.Azure.Image
	if strings.HasPrefix(image, "Canonical:") && p.sizes.size(g.ServerType).capability("CpuArchitectureType") == "Arm64" {
		return strings.Replace(image, ":server:", ":server-arm64:", 1)
	}
	return image
}

func (p *draft) checkImage(ctx context.Context, image string) error {
	part := strings.Split(image, ":")
	got, err := p.api.images.List(ctx, *p.region(), part[0], part[1], part[2], nil)
	err = explain(err)
	if err != nil && !absent(err) {
		return fmt.Errorf("image %s: %w", image, err)
	}
	if !slices.ContainsFunc(got.VirtualMachineImageResourceArray, func(version *armcompute.VirtualMachineImageResource) bool {
		return part[3] == "latest" || version.Name != nil && *version.Name == part[3]
	}) {
		return fault.Inputf("%s: %s has no image %s", p.cluster.Where("azure.image"), *p.region(), image).
			Hintf(`"az vm image list" shows what there is`)
	}
	return nil
}
