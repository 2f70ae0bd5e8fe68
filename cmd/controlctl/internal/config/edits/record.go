package edits

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
)

// Record is the settings that a machine was made with, as labels that Hetzner and Azure both accept.
// A key that it lacks is unknown, and is not compared.
type Record map[string]string

const (
	labelPrefix = "file."
	hashPrefix  = "sha256-"
)

var labelValue = regexp.MustCompile(`^(?:[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?)?$`)

func label(key string) string { return labelPrefix + key }

// Stamp returns the record of a new machine of the named group.
func Stamp(c *config.Cluster, group string) Record {
	if group == config.ControlPlaneName {
		return record(c, group, fixed, perServer, perNode, perMaster, synced)
	}
	return record(c, group, perServer, perNode)
}

// Assumed is [Stamp] for a machine that has no record. The release that made those left kubeadm to the user.
func Assumed(c *config.Cluster, group string) Record {
	r := Stamp(c, group)
	if group == config.ControlPlaneName {
		r.Set(managerKey, string(config.ByUser))
	}
	return r
}

// InPlace returns the part of [Stamp] that an upgrade gives to a machine that exists.
func InPlace(c *config.Cluster, group string) Record {
	return Stamp(c, group).Only("kubernetes.version", "kubernetes.containerdVersion", "kubernetes.certSANs",
		"kubernetes.apiServerArgs", "kubernetes.schedulableMasters", "agent", "group.locations", "group.labels",
		"group.taints", "group.hypershift", "group.kubeletArgs")
}

// Synced returns what a master's record should say once controlctl has brought the cluster to the file.
func Synced(c *config.Cluster) Record {
	r := record(c, config.ControlPlaneName, synced)
	r.Set(managerKey, string(c.Kubernetes.ManagedBy))
	return r
}

func record(c *config.Cluster, group string, classes ...class) Record {
	g, _ := c.Group(group)
	r := Record{}
	for _, row := range rows() {
		if !slices.Contains(classes, row.class(c)) {
			continue
		}
		if key, inGroup := strings.CutPrefix(row.key, groupPrefix); inGroup {
			r.Set(row.key, spell(field(reflect.ValueOf(g), key)))
		} else {
			r.Set(row.key, spell(field(reflect.ValueOf(c), key)))
		}
	}
	return r
}

// Set records a key's value: as it is where a label can hold it, and else as a hash.
func (r Record) Set(key, value string) {
	if _, err := netip.ParsePrefix(value); err == nil {
		value = strings.Replace(value, "/", "_", 1)
	}
	if !labelValue.MatchString(value) {
		sum := sha256.Sum256([]byte(value))
		value = hashPrefix + hex.EncodeToString(sum[:6])
	}
	r[label(key)] = value
}

// With returns a copy of r with other laid over it.
func (r Record) With(other Record) Record {
	both := Record{}
	maps.Copy(both, r)
	maps.Copy(both, other)
	return both
}

// Only returns the part of r that has these keys of the file. A group's key is written as group.labels.
func (r Record) Only(keys ...string) Record { return r.Without(keys...).Lacking(r) }

// Without returns the part of r that [Record.Only] leaves out.
func (r Record) Without(keys ...string) Record {
	rest := maps.Clone(r)
	for _, key := range keys {
		delete(rest, label(key))
	}
	return rest
}

// Lacking returns the part of other whose keys r does not have.
func (r Record) Lacking(other Record) Record {
	lacking := maps.Clone(other)
	maps.DeleteFunc(lacking, func(key, _ string) bool {
		_, has := r[key]
		return has
	})
	return lacking
}

// Has reports whether r says all that other does.
func (r Record) Has(other Record) bool {
	for key, value := range other {
		if has, found := r[key]; !found || has != value {
			return false
		}
	}
	return true
}

// show turns a recorded value back into words.
func show(value string) string {
	if prefix, err := netip.ParsePrefix(strings.Replace(value, "_", "/", 1)); err == nil {
		return prefix.String()
	}
	switch {
	case value == "":
		return "no value"
	case strings.HasPrefix(value, hashPrefix):
		return "another value"
	}
	return value
}

// field follows a key of the file through the structs that it was read into.
func field(v reflect.Value, key string) reflect.Value {
	for name := range strings.SplitSeq(key, ".") {
		v = reflect.Indirect(v)
		fields := reflect.VisibleFields(v.Type())
		i := slices.IndexFunc(fields, func(f reflect.StructField) bool { return f.Tag.Get("json") == name })
		v = v.FieldByIndex(fields[i].Index)
	}
	return v
}

// spell gives equal settings one text, whatever their order in the file. Records of live clusters hold
// its results, so they must not change; that is why a struct's empty fields are left out.
func spell(v reflect.Value) string {
	if v.IsZero() && v.Kind() != reflect.Bool {
		return ""
	}
	switch value := v.Interface().(type) {
	case *yaml.Node:
		return spellValues(value)
	case config.Addon:
		value.Manifests = filepath.Base(value.Manifests) // the rest depends on the working directory
		return spellFields(reflect.ValueOf(value))
	case fmt.Stringer:
		return value.String()
	}
	var parts []string
	switch v.Kind() {
	case reflect.Pointer:
		return spell(v.Elem())
	case reflect.Struct:
		return spellFields(v)
	case reflect.Slice:
		for _, item := range v.Seq2() {
			parts = append(parts, spell(item))
		}
	case reflect.Map:
		for key, item := range v.Seq2() {
			parts = append(parts, fmt.Sprintf("%s=%q", key, spell(item)))
		}
	default:
		return fmt.Sprint(v)
	}
	return join(parts)
}

func spellFields(v reflect.Value) string {
	var parts []string
	for _, f := range reflect.VisibleFields(v.Type()) {
		if name := f.Tag.Get("json"); name != "" && name != "-" && !v.FieldByIndex(f.Index).IsZero() {
			parts = append(parts, fmt.Sprintf("%s=%q", name, spell(v.FieldByIndex(f.Index))))
		}
	}
	return join(parts)
}

// spellValues leaves out the comments and the layout of a chart's values.
func spellValues(n *yaml.Node) string {
	var parts []string
	for _, child := range n.Content {
		parts = append(parts, spellValues(child))
	}
	return fmt.Sprintf("%q(%s)", n.Value, strings.Join(parts, ","))
}

func join(parts []string) string { return strings.Join(slices.Sorted(slices.Values(parts)), ",") }
