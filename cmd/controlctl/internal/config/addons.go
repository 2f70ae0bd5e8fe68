package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/internal/text"
)

// Addon is a Helm release or a folder of manifests. With a built-in's name it changes that one.
type Addon struct {
	Name      string `json:"name"`
	Repo      string `json:"repo"`
	Chart     string `json:"chart"`
	Version   string `json:"version"`
	Namespace string `json:"namespace"`
	// Values is a mapping, or nil.
	Values *yaml.Node `json:"values"`
	// Manifests is the path of a file or a folder, as seen from the working directory.
	Manifests string `json:"manifests"`
	// Enabled is nil where the file does not say.
	Enabled *bool `json:"enabled"`

	// Field is where the add-on stands in the file, such as addons[1].
	Field string `json:"-"`
}

// The built-in add-ons, besides [Flannel].
const (
	HCloudCCM  = "hcloud-ccm"
	HCloudCSI  = "hcloud-csi"
	ZFSLocalPV = "zfs-localpv"
	RookCeph   = "rook-ceph"
	CephCSI    = "ceph-csi-drivers"
)

// BuiltInAddons returns their names.
func BuiltInAddons() []string {
	return []string{Flannel, HCloudCCM, HCloudCSI, ZFSLocalPV, RookCeph, CephCSI}
}

// Addon returns what the file says of an add-on, which may be nothing.
func (c *Cluster) Addon(name string) Addon {
	for _, a := range c.Addons {
		if a.Name == name {
			return a
		}
	}
	return Addon{Name: name}
}

// BuiltIn reports whether the add-on has the name of one of ours.
func (a Addon) BuiltIn() bool { return slices.Contains(BuiltInAddons(), a.Name) }

// Disabled reports whether the file turns the add-on off.
func (a Addon) Disabled() bool { return a.Enabled != nil && !*a.Enabled }

// HasCloudController reports whether the kubelets leave their nodes to Hetzner's cloud controller to initialise.
func (c *Cluster) HasCloudController() bool {
	return c.Cloud.HasController && (c.UsesCloud() || c.ClusterAPI != nil) && !c.Addon(HCloudCCM).Disabled()
}

// Helm's limit on the name of a release.
var addonName = regexp.MustCompile(`^[a-z0-9](?:[a-z0-9-]{0,51}[a-z0-9])?$`)

func (k *checker) addons() {
	seen := map[string]string{}
	for i := range k.Addons {
		a := &k.Addons[i]
		a.Field, a.Name = item("addons", i), fold(a.Name)
		k.match(a.Field+".name", a.Name, addonName, "at most 53 letters, digits and inner dashes")
		if other := seen[a.Name]; other != "" {
			k.problem(a.Field+".name", "%s is already called %q; merge the two", other, a.Name)
		}
		seen[a.Name] = a.Field
		k.addon(a)
	}
}

func (k *checker) addon(a *Addon) {
	a.Repo, a.Version = strings.TrimRight(strings.TrimSpace(a.Repo), "/"), strings.TrimSpace(a.Version)
	if a.Repo != "" {
		// The message leaves the value out, since it may hold a password.
		u, err := url.Parse(a.Repo)
		if err != nil || !slices.Contains([]string{"https", "http", "oci"}, u.Scheme) || u.Host == "" || u.User != nil {
			k.problem(a.Field+".repo", "want an https, http or oci address with no credentials")
		}
	}
	if a.Namespace != "" {
		k.match(a.Field+".namespace", a.Namespace, dnsLabel, "at most 63 letters, digits and inner dashes")
	}
	if a.Values != nil && a.Values.Kind != yaml.MappingNode {
		k.problem(a.Field+".values", "want keys with values, as in a chart's values.yaml")
	}
	switch near := text.Nearest(a.Name, BuiltInAddons()); {
	case a.Name == CephCSI && a.Namespace != "":
		k.problem(a.Field+".namespace", "is always the namespace of %s; set it there", RookCeph)
	case a.BuiltIn():
		k.forbid(a.Field+".", "this built-in add-on is a chart; give your manifests another name", "manifests")
	case a.Manifests != "":
		k.forbid(a.Field+".", "is for a chart, and this add-on has manifests; remove one of the two", "repo", "chart",
			"version", "values")
		if !filepath.IsAbs(a.Manifests) {
			a.Manifests = filepath.Join(filepath.Dir(k.source.name), a.Manifests)
		}
	case a.Repo == "" && near != "":
		k.problem(a.Field+".name", "unknown add-on %q; did you mean %q?", a.Name, near)
	case a.Repo == "":
		k.problem(a.Field, "is not a built-in add-on (%s); give it a repo and a version, or manifests",
			strings.Join(BuiltInAddons(), ", "))
	case a.Version == "":
		k.problem(a.Field+".version", "missing; name the chart's version, so that every run installs the same version")
	default:
		a.Chart = cmp.Or(a.Chart, a.Name)
	}
}
