package hcloud

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

// catalog is what Hetzner offers.
type catalog struct {
	zones  map[string]sdk.NetworkZone // by location
	types  map[string]*sdk.ServerType
	images map[sdk.Architecture]*sdk.Image // nil where the file's image has none
	// tellsStock is false where the API says of no server type that it is available.
	tellsStock bool
}

func (p *Provider) readCatalog(ctx context.Context) (*catalog, error) {
	c := &catalog{zones: map[string]sdk.NetworkZone{}, types: map[string]*sdk.ServerType{}, images: map[sdk.Architecture]*sdk.Image{}}
	locations, err := read(ctx, p.api, func() ([]*sdk.Location, error) { return p.api.Location.All(ctx) })
	if err != nil {
		return nil, fmt.Errorf("listing Hetzner Cloud's locations: %w", err)
	}
	for _, l := range locations {
		c.zones[l.Name] = l.NetworkZone
	}
	types, err := read(ctx, p.api, func() ([]*sdk.ServerType, error) { return p.api.ServerType.All(ctx) })
	if err != nil {
		return nil, fmt.Errorf("listing Hetzner Cloud's server types: %w", err)
	}
	for _, t := range types {
		c.types[t.Name] = t
		c.tellsStock = c.tellsStock || slices.ContainsFunc(t.Locations, func(l sdk.ServerTypeLocation) bool { return l.Available })
	}
	return c, nil
}

// check reports all that the file names and Hetzner does not offer. It passes over servers that
// exist, so that a type or an image which has since been retired is in nobody's way.
func (c *catalog) check(ctx context.Context, p *Provider, layout *placement.Layout) error {
	file := p.cluster
	problems := map[string]error{}
	note := func(field string, err error) {
		if err != nil {
			err = fault.Inputf("%s: %w", file.Where(field), err)
			problems[err.Error()] = err
		}
	}
	home := file.HCloud.Location
	note("hcloud.location", c.checkLocation(home, home))
	for _, n := range cloudNodes(layout) {
		if n.Exists {
			continue
		}
		g, _ := file.Group(n.Group)
		if n.Location != home {
			note(g.Field+".locations", c.checkLocation(n.Location, home))
		}
		note(g.Field+".serverType", c.checkType(n.ServerType, n.Location))
		architecture := sdk.ArchitectureX86
		if t := c.types[n.ServerType]; t != nil {
			architecture = t.Architecture
		}
		if _, asked := c.images[architecture]; !asked {
			image, err := read(ctx, p.api, func() (*sdk.Image, error) {
				image, _, err := p.api.Image.GetForArchitecture(ctx, file.HCloud.Image, architecture)
				return image, err
			})
			if err != nil {
				return fmt.Errorf("looking up the image %s: %w", file.HCloud.Image, err)
			}
			c.images[architecture] = image
			note("hcloud.image", checkImage(file, image, architecture))
		}
	}
	var errs []error
	for _, message := range slices.Sorted(maps.Keys(problems)) {
		errs = append(errs, problems[message])
	}
	return errors.Join(errs...)
}

func unknown(what, name string, known []string) error {
	if near := text.Nearest(name, known); near != "" {
		return fault.Inputf("there is no %s %q; did you mean %q?", what, name, near)
	}
	return fmt.Errorf("there is no %s %q; choose one of %s", what, name, strings.Join(known, ", "))
}

func (c *catalog) checkLocation(name, home string) error {
	switch zone, homeZone := c.zones[name], c.zones[home]; {
	case zone == "":
		return unknown("location", name, slices.Sorted(maps.Keys(c.zones)))
	case homeZone != "" && zone != homeZone:
		return fmt.Errorf("%s is in the network zone %s, and the cluster in %s; choose a location there", name, zone, homeZone)
	}
	return nil
}

func (c *catalog) checkType(name, location string) error {
	var offered []string
	for _, t := range slices.Sorted(maps.Keys(c.types)) {
		if c.obstacle(c.types[t], location) == "" {
			offered = append(offered, t)
		}
	}
	t := c.types[name]
	if t == nil {
		return unknown("server type", name, offered)
	}
	if why := c.obstacle(t, location); why != "" {
		return fmt.Errorf("%s is %s in %s, which has %s", name, why, location, strings.Join(offered, ", "))
	}
	return nil
}

// obstacle says why t cannot be ordered in the location, or is empty.
func (c *catalog) obstacle(t *sdk.ServerType, location string) string {
	i := slices.IndexFunc(t.Locations, func(l sdk.ServerTypeLocation) bool { return l.Location.Name == location })
	switch {
	case c.zones[location] == "" || len(t.Locations) == 0:
		return ""
	case i < 0:
		return "not offered"
	case t.Locations[i].IsDeprecated() && time.Now().After(t.Locations[i].UnavailableAfter()):
		return "retired"
	case c.tellsStock && !t.Locations[i].Available:
		return "sold out"
	}
	return ""
}

func checkImage(file *config.Cluster, image *sdk.Image, architecture sdk.Architecture) error {
	switch name := file.HCloud.Image; {
	case image == nil || image.Architecture != architecture:
		return fmt.Errorf(`there is no image %q for %s servers; "hcloud image list" shows what there is`, name, architecture)
	case image.IsDeprecated() && time.Now().After(image.UnavailableAfter()):
		return fmt.Errorf("the image %s is retired; choose a newer one", name)
	case !slices.Contains([]string{"ubuntu", "debian", "unknown", ""}, image.OSFlavor):
		return fmt.Errorf("the image %s is %s, and nodes install with apt; choose Ubuntu or Debian", name, image.OSFlavor)
	}
	return nil
}
