package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/internal/fault"
)

// Parse returns the documents in data, at least one, with aliases and merge keys resolved.
// name is what messages call the file.
func Parse(name string, data []byte) ([]*yaml.Node, error) {
	data, err := Text(name, data)
	if err != nil {
		return nil, err
	}
	data = blankPrompts(data)
	var docs []*yaml.Node
	if looksLikeJSON(data) {
		docs, err = parseJSON(data)
		if err != nil && !beyondLimits(err) {
			// YAML's flow style begins as JSON does, and allows trailing commas.
			if flow, flowErr := parseYAML(data); flowErr == nil || beyondLimits(flowErr) {
				docs, err = flow, flowErr
			}
		}
	} else {
		docs, err = parseYAML(data)
	}
	if err != nil {
		return nil, fault.Inputf("%s: %w", name, err).Hintf("%s", hint(data, err))
	}
	if len(docs) == 0 {
		return nil, fault.Inputf("%s is empty", name).Hintf("check that the command that wrote it succeeded")
	}
	return docs, nil
}

var (
	errTooDeep   = fmt.Errorf("nested deeper than the limit of %d levels", MaxDepth)
	errAliases   = fmt.Errorf("YAML aliases expand to more than the limit of %d values", MaxAliasNodes)
	errAliasText = fmt.Errorf("YAML aliases expand to more than the limit of %d MiB of text", MaxAliasBytes>>20)

	tabIndent = regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`)
)

func beyondLimits(err error) bool {
	return errors.Is(err, errTooDeep) || errors.Is(err, errAliases) || errors.Is(err, errAliasText)
}

// hint looks for the causes that cannot be seen in an editor.
func hint(data []byte, err error) string {
	line := func(offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
	if beyondLimits(err) {
		return "check that it is the right file"
	}
	if at := bytes.Index(data, []byte("\u00a0")); at >= 0 {
		return fmt.Sprintf("line %d has a no-break space, as text copied from a web page does; type a plain space there", line(at))
	}
	if at := tabIndent.FindIndex(data); at != nil && !looksLikeJSON(data) {
		return fmt.Sprintf("line %d is indented with a tab; YAML takes only spaces", line(at[0]))
	}
	return "check that it is complete, well-formed JSON or YAML"
}

func parseYAML(data []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
	r := resolver{done: map[*yaml.Node]extent{}}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	for {
		var doc yaml.Node
		err := decoder.Decode(&doc)
		if errors.Is(err, io.EOF) {
			return docs, nil
		}
		if err != nil {
			if strings.Contains(err.Error(), "exceeded max depth") {
				return nil, errTooDeep
			}
			return nil, errors.New(strings.TrimPrefix(err.Error(), "yaml: "))
		}
		if _, err := r.resolve(&doc, 0); err != nil {
			return nil, err
		}
		if len(doc.Content) > 0 && !IsNull(doc.Content[0]) {
			docs = append(docs, doc.Content[0])
		}
	}
}

// resolver puts each alias's target in its place, and counts what that would cost a reader.
type resolver struct {
	done    map[*yaml.Node]extent // anchors only
	aliased extent
}

type extent struct{ nodes, bytes, height int }

func (r *resolver) resolve(n *yaml.Node, depth int) (extent, error) {
	total := extent{nodes: 1, bytes: len(n.Value)}
	for i, child := range n.Content {
		var (
			e   extent
			err error
		)
		if child.Kind == yaml.AliasNode {
			var known bool
			if e, known = r.done[child.Alias]; !known {
				return total, fmt.Errorf("line %d: the alias *%s contains itself", child.Line, child.Value)
			}
			if r.aliased.nodes += e.nodes; r.aliased.nodes > MaxAliasNodes {
				return total, errAliases
			}
			if r.aliased.bytes += e.bytes; r.aliased.bytes > MaxAliasBytes {
				return total, errAliasText
			}
			n.Content[i] = child.Alias
		} else if e, err = r.resolve(child, depth+1); err != nil {
			return total, err
		}
		total.nodes += e.nodes
		total.bytes += e.bytes
		total.height = max(total.height, e.height+1)
	}
	if depth+total.height > MaxDepth {
		return total, errTooDeep
	}
	if n.Kind == yaml.MappingNode {
		merge(n)
	}
	if n.Anchor != "" {
		r.done[n] = total
	}
	return total, nil
}

// merge replaces a mapping's "<<" keys by the entries that it does not set itself.
func merge(n *yaml.Node) {
	var sources []*yaml.Node
	own := n.Content[:0]
	for key, value := range Entries(n) {
		switch {
		case key.Tag != "!!merge":
			own = append(own, key, value)
		case value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		default:
			sources = append(sources, value)
		}
	}
	n.Content = own
	if len(sources) == 0 {
		return
	}
	has := map[string]bool{}
	for _, source := range append([]*yaml.Node{n}, sources...) {
		for key, value := range Entries(source) {
			if source != n && !has[key.Value] {
				n.Content = append(n.Content, key, value)
			}
			has[key.Value] = true
		}
	}
}
