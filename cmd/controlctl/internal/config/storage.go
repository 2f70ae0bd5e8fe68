package config

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/planner"
)

// Storage is how a group's disks are divided.
type Storage struct {
	// OSSize is that of the OS volume group, and RootSize that of the root volume in it.
	OSSize   planner.Size `json:"osSize"`
	RootSize planner.Size `json:"rootSize"`
	// ZFSPoolSize is zero for no pool, or [planner.All].
	ZFSPoolSize planner.Size `json:"zfsPoolSize"`
	CephMinSize planner.Size `json:"cephMinSize"`
	// OSOn is slowest or fastest, and ZFSOn may also be auto.
	OSOn      string `json:"osOn"`
	ZFSOn     string `json:"zfsOn"`
	NoMirror  bool   `json:"noMirror"`
	WipeDisks bool   `json:"wipeDisks"`
	// ImagePath is installimage's OS image: a path in the rescue system, or a URL.
	ImagePath string `json:"imagePath"`
	// PoolLayout is mirror or stripe, for Azure's data disks.
	PoolLayout string `json:"poolLayout"`
}

// StorageSection is the storage that groups start from, and the exceptions for single servers.
type StorageSection struct {
	Storage
	Hosts []Host `json:"hosts"`
	// Ceph and ZFSVolumes install Rook and zfs-localpv where the plans have room for them.
	Ceph       bool `json:"ceph"`
	ZFSVolumes bool `json:"zfsVolumes"`
	// Monitoring runs the exporter on every node with disks.
	Monitoring bool `json:"monitoring"`
}

// Host is what the file says about one Robot server's disks.
type Host struct {
	Server  int64          `json:"server"`
	OSDisks []string       `json:"osDisks"`
	Exclude []string       `json:"exclude"`
	Waive   []smart.Waiver `json:"waive"`
}

// Host returns the exceptions for a server, which may be none.
func (s StorageSection) Host(server int64) Host {
	for _, h := range s.Hosts {
		if h.Server == server {
			return h
		}
	}
	return Host{Server: server}
}

// Policy returns the planner's policy for a node of the named cluster.
func (s Storage) Policy(cluster string) planner.Policy {
	return planner.Policy{
		OSSize: s.OSSize, PoolSize: s.ZFSPoolSize, CephMinSize: s.CephMinSize,
		OSOn: planner.Speed(s.OSOn), ZFSOn: planner.Speed(s.ZFSOn), NoMirror: s.NoMirror, Cluster: cluster,
	}
}

// defaultStorage lays the file's section over the defaults.
func (k *checker) defaultStorage() {
	k.Storage.Ceph = k.Storage.Ceph || !k.source.has("storage.ceph")
	k.Storage.ZFSVolumes = k.Storage.ZFSVolumes || !k.source.has("storage.zfsVolumes")
	p := planner.DefaultPolicy()
	if k.Cloud.HasDataDisks {
		p.PoolSize = planner.All
	}
	k.Storage.Storage = Storage{
		OSSize: p.OSSize, ZFSPoolSize: p.PoolSize, CephMinSize: p.CephMinSize, OSOn: string(p.OSOn), ZFSOn: string(p.ZFSOn),
		PoolLayout: string(planner.Mirror), ImagePath: "/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst",
	}
	input.Decode(k.source.node("storage"), &k.Storage.Storage) // the first pass has reported its problems
}

var imagePath = regexp.MustCompile(`^(?:/|https?://|oci://)[\w./:@%+=?&~-]+$`)

// storage checks s, which stands at field. A group is blamed only for what it sets itself.
func (k *checker) storage(field string, s *Storage) {
	oneOf(k, field+".osOn", &s.OSOn, "slowest", "fastest")
	oneOf(k, field+".zfsOn", &s.ZFSOn, "auto", "slowest", "fastest")
	oneOf(k, field+".poolLayout", &s.PoolLayout, "mirror", "stripe")
	if !k.Cloud.HasDataDisks && k.source.has(field+".poolLayout") && s.PoolLayout != "mirror" {
		k.problem(field+".poolLayout", "only Azure's data disks can be striped; remove it")
	}
	for name, size := range map[string]planner.Size{"osSize": s.OSSize, "rootSize": s.RootSize, "cephMinSize": s.CephMinSize} {
		if k.source.has(field+"."+name) && int64(size) < disks.GiB && (size != 0 || name != "cephMinSize") {
			k.problem(field+"."+name, "want a size of at least 1 GiB")
		}
	}
	if s.RootSize > s.OSSize && s.OSSize > 0 && (k.source.has(field+".rootSize") || k.source.has(field+".osSize")) {
		k.problem(field+".rootSize", "%s does not fit in the osSize of %s; lower it or raise osSize",
			disks.FormatSize(int64(s.RootSize)), disks.FormatSize(int64(s.OSSize)))
	}
	if k.source.has(field+".imagePath") && !imagePath.MatchString(s.ImagePath) {
		k.problem(field+".imagePath", "%q is neither an absolute path nor an http, https or oci URL", s.ImagePath)
	}
}

func (k *checker) groupStorage(g *Group) {
	field := g.Field + ".storage"
	g.Storage = k.Storage.Storage
	if g.IsControlPlane() {
		g.Storage.OSOn = "fastest" // for etcd
	}
	input.Decode(k.source.node(field), &g.Storage) // the first pass has reported its problems
	k.storage(field, &g.Storage)
	g.Storage.RootSize = cmp.Or(g.Storage.RootSize, g.Storage.OSSize)
}

func (k *checker) hosts() {
	known, seen := map[int64]bool{}, map[int64]bool{}
	for _, server := range k.Servers() {
		known[server] = true
	}
	for i, h := range k.Storage.Hosts {
		field := item("storage.hosts", i)
		switch {
		case !known[h.Server]:
			k.problem(field+".server", "no group has server %d; add it to one or remove this entry", h.Server)
		case seen[h.Server]:
			k.problem(field+".server", "server %d has two entries; merge them", h.Server)
		}
		seen[h.Server] = true
		k.host(field, h)
	}
}

func (k *checker) host(field string, h Host) {
	for name, ids := range map[string][]string{"osDisks": h.OSDisks, "exclude": h.Exclude} {
		if i := slices.IndexFunc(ids, func(id string) bool { return disks.FoldID(id) == "" }); i >= 0 {
			k.problem(item(field+"."+name, i), "want a disk's WWN or serial")
		}
	}
	for i, id := range h.OSDisks {
		if slices.ContainsFunc(h.Exclude, func(other string) bool { return disks.SameID(id, other) }) {
			k.problem(item(field+".osDisks", i), "disk %q is also excluded; keep one of the two", id)
		}
	}
	k.noBlanks(field + ".waive")
}
