package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/internal/input"
)

// This file refuses what is valid YAML, but would silently drop a setting.

// restricting matches the keys whose absence allows more: more clients, disks, downloads, pods or neighbours.
var restricting = regexp.MustCompile(`^(?:` + strings.Join([]string{
	`firewall(?:\.\w+)?`,
	`agent\.sha256(?:\.\w+)?`,
	`storage\.hosts(?:\[\d+\]\.(?:exclude|osDisks))?`,
	`storage\.(?:ceph|zfsVolumes)`,
	`addons\[\d+\]\.enabled`,
	`kubernetes\.schedulableMasters`,
	`(?:controlPlane|workers\[\d+\])\.(?:taints|availabilityGroup|hypershift(?:\.highlyAvailable)?)`,
}, "|") + `)$`)

// keysWithoutValue finds a restriction whose entries were all commented out, or never filled in.
func (k *checker) keysWithoutValue() {
	for _, field := range slices.Sorted(maps.Keys(k.source.nodes)) {
		if !k.source.has(field) && restricting.MatchString(field) {
			k.problem(field, "has no value; give it one, or remove the key to go without that restriction")
		}
	}
}

// strayDocuments finds parts of the cluster that a "---" has cut off from it.
func strayDocuments(docs []*yaml.Node, cluster *yaml.Node) input.Problems {
	var problems input.Problems
	for _, doc := range docs {
		kind := input.String(doc, "kind")
		ours := slices.ContainsFunc([]string{"firewall", "controlPlane", "workers", "hcloud"}, func(key string) bool {
			return input.Field(doc, key) != nil
		})
		switch {
		case doc == cluster:
		case kind == "":
			problems = append(problems, input.Problem{Line: doc.Line, Message: `this is a document of its own, but has no kind; ` +
				`remove the "---" that separates it from the cluster`})
		case ours:
			problems = append(problems, input.Problem{Line: doc.Line, Message: "this " + kind + " has settings of the cluster; " +
				"move them to the document with apiVersion " + APIVersion})
		}
	}
	return problems
}
