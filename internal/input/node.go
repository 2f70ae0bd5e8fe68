package input

import (
	"iter"

	"go.yaml.in/yaml/v3"
)

// IsNull reports whether n is absent or null.
func IsNull(n *yaml.Node) bool { return n == nil || n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

// Entries yields the keys and values of a mapping, and nothing for any other node.
func Entries(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if n == nil || n.Kind != yaml.MappingNode {
			return
		}
		content := n.Content
		for i := 0; i+1 < len(content); i += 2 {
			if !yield(content[i], content[i+1]) {
				return
			}
		}
	}
}

// Items returns the items of a list, and nil for any other node.
func Items(n *yaml.Node) []*yaml.Node {
	if n == nil || n.Kind != yaml.SequenceNode {
		return nil
	}
	return n.Content
}

// Field follows keys through nested mappings. It returns nil where one is absent.
func Field(n *yaml.Node, keys ...string) *yaml.Node {
	if len(keys) == 0 {
		return n
	}
	for key, value := range Entries(n) {
		if key.Value == keys[0] {
			return Field(value, keys[1:]...)
		}
	}
	return nil
}

// String returns the scalar at keys as it was written, or "".
func String(n *yaml.Node, keys ...string) string {
	n = Field(n, keys...)
	if IsNull(n) || n.Kind != yaml.ScalarNode {
		return ""
	}
	return n.Value
}

// Objects returns docs with each list, and each Kubernetes List, replaced by its items.
func Objects(docs []*yaml.Node) []*yaml.Node {
	var objects []*yaml.Node
	for _, doc := range docs {
		switch items := Field(doc, "items"); {
		case doc.Kind == yaml.SequenceNode:
			objects = append(objects, Objects(doc.Content)...)
		case items != nil && items.Kind == yaml.SequenceNode:
			objects = append(objects, Objects(items.Content)...)
		default:
			objects = append(objects, doc)
		}
	}
	return objects
}
