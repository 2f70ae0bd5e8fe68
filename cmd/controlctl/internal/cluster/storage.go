package cluster

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/disks/smart"
	"github.com/storagectl/storagectl/internal/input"
)

// Storage is how a group's disks are divided.
type Storage struct {
	// OSSize is that of the OS volume group, and RootSize that of the root volume in it.
	OSSize   Size `json:"osSize"`
	RootSize Size `json:"rootSize"`
	// ZFSPoolSize is zero for no pool.
	ZFSPoolSize PoolSize `json:"zfsPoolSize"`
	CephMinSize Size     `json:"cephMinSize"`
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

// Size is a number of bytes. A bare number in the file counts GiB.
type Size int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := disks.ParseSize(string(text), disks.GiB)
	if err == nil {
		*s = Size(bytes)
	}
	return err
}

func (s Size) String() string { return disks.FormatSize(int64(s)) }

// Flag spells the size exactly, for a flag of storagectl.
func (s Size) Flag() string {
	if int64(s)%disks.GiB == 0 {
		return fmt.Sprint(int64(s) / disks.GiB)
	}
	return fmt.Sprintf("%dB", int64(s))
}

// PoolSize is a size, or all of each pool disk.
type PoolSize struct {
	Size Size
	All  bool
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *PoolSize) UnmarshalText(text []byte) error {
	if *p = (PoolSize{All: fold(string(text)) == "all"}); p.All {
		return nil
	}
	return p.Size.UnmarshalText(text)
}

// Flag spells the size for --zfs-pool-size.
func (p PoolSize) Flag() string {
	if p.All {
		return "all"
	}
	return p.Size.Flag()
}

func defaultStorage(azure bool) Storage {
	s := Storage{
		OSSize: Size(50 * disks.GiB), ZFSPoolSize: PoolSize{Size: Size(220 * disks.GiB)}, CephMinSize: Size(50 * disks.GiB),
		OSOn: "slowest", ZFSOn: "auto", PoolLayout: "mirror",
		ImagePath: "/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst",
	}
	if azure {
		s.ZFSPoolSize = PoolSize{All: true}
	}
	return s
}

var imagePath = regexp.MustCompile(`^(?:/|https?://|oci://)[\w./:@%+=?&~-]+$`)

// storage checks s, which stands at field. A group is blamed only for what it sets itself.
func (k *checker) storage(field string, s *Storage) {
	oneOf(k, field+".osOn", &s.OSOn, "slowest", "fastest")
	oneOf(k, field+".zfsOn", &s.ZFSOn, "auto", "slowest", "fastest")
	oneOf(k, field+".poolLayout", &s.PoolLayout, "mirror", "stripe")
	if k.Azure == nil && k.source.has(field+".poolLayout") && s.PoolLayout != "mirror" {
		k.problem(field+".poolLayout", "only Azure's data disks can be striped; remove it")
	}
	for name, size := range map[string]Size{"osSize": s.OSSize, "rootSize": s.RootSize} {
		if k.source.has(field+"."+name) && (int64(size) < disks.GiB || int64(size)%disks.MiB != 0) {
			k.problem(field+"."+name, "want at least 1 GiB, in whole MiB")
		}
	}
	if s.RootSize > s.OSSize && (k.source.has(field+".rootSize") || k.source.has(field+".osSize")) {
		k.problem(field+".rootSize", "%s does not fit in the osSize of %s; lower it or raise osSize", s.RootSize, s.OSSize)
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
