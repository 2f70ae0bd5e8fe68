// Package clusterfile lists the keys of the cluster file from its published schema, and edits them.
package clusterfile

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/test/tier"
)

// Key is a setting that has no keys below it.
type Key struct {
	// Path has "[]" for an item of a list, as in workers.[].count.
	Path string
	// Choices are all its values, as YAML, where it has few.
	Choices []string
}

type schema struct {
	Ref         string `json:"$ref"`
	AllOf       []schema
	Type        json.RawMessage
	Enum        []json.RawMessage
	Items       *schema
	Properties  map[string]schema
	Definitions map[string]schema
}

// Keys returns every key of examples/cluster.schema.json.
func Keys(tb testing.TB) []Key {
	tb.Helper()
	var root schema
	data, err := os.ReadFile(filepath.Join(tier.Root(tb), "examples", "cluster.schema.json"))
	if err == nil {
		err = json.Unmarshal(data, &root)
	}
	if err != nil {
		tb.Fatal(err)
	}
	return root.keys("", root)
}

func (root schema) resolve(s schema) schema {
	switch {
	case s.Ref != "":
		name, property, within := strings.Cut(strings.TrimPrefix(s.Ref, "#/definitions/"), "/properties/")
		if within {
			return root.resolve(root.Definitions[name].Properties[property])
		}
		return root.resolve(root.Definitions[name])
	case len(s.AllOf) == 1:
		return root.resolve(s.AllOf[0])
	}
	return s
}

func (root schema) keys(at string, s schema) []Key {
	s = root.resolve(s)
	if s.Items != nil && len(root.resolve(*s.Items).Properties) > 0 {
		return root.keys(at+".[]", *s.Items)
	}
	var keys []Key
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		keys = append(keys, root.keys(strings.TrimPrefix(at+"."+name, "."), s.Properties[name])...)
	}
	if keys != nil {
		return keys
	}
	key := Key{Path: at}
	if string(s.Type) == `"boolean"` {
		key.Choices = []string{"true", "false"}
	}
	for _, choice := range s.Enum {
		key.Choices = append(key.Choices, string(choice))
	}
	return []Key{key}
}

// Set returns the file with the key set to a value, which is YAML. In a list it takes the first item.
func Set(tb testing.TB, file, key, value string) string {
	tb.Helper()
	var doc, leaf any
	if err := yaml.Unmarshal([]byte(file), &doc); err != nil {
		tb.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(value), &leaf); err != nil {
		tb.Fatal(err)
	}
	edited, err := yaml.Marshal(set(doc, strings.Split(key, "."), leaf))
	if err != nil {
		tb.Fatal(err)
	}
	return string(edited)
}

func set(doc any, path []string, leaf any) any {
	if len(path) == 0 {
		return leaf
	}
	if path[0] == "[]" {
		list, _ := doc.([]any)
		if len(list) == 0 {
			list = []any{nil}
		}
		list[0] = set(list[0], path[1:], leaf)
		return list
	}
	mapping, _ := doc.(map[string]any)
	if mapping == nil {
		mapping = map[string]any{}
	}
	mapping[path[0]] = set(mapping[path[0]], path[1:], leaf)
	return mapping
}
