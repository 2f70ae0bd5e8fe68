package input

import (
	"bytes"
	"cmp"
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
	docs, _, err := ParsePasted(name, data)
	return docs, err
}

// ParsePasted is [Parse] for a caller that tells the user which lines were ignored as shell prompts.
func ParsePasted(name string, data []byte) ([]*yaml.Node, []TerminalLine, error) {
	data, err := Text(name, data)
	if err != nil {
		return nil, nil, err
	}
	if max(bytes.Count(data, []byte("\n")), bytes.Count(data, []byte(","))) > MaxLines {
		return nil, nil, fault.Inputf("%s: %w", name, errTooMany).Hintf("%s", hint(data, errTooMany))
	}
	data, dropped := dropTerminalLines(data)
	docs, err := parse(data)
	if err != nil {
		return nil, nil, fault.Inputf("%s: %w", name, err).Hintf("%s", hint(data, err))
	}
	if len(docs) == 0 {
		return nil, nil, fault.Inputf("%s is empty", name).Hintf("check that the command that wrote it succeeded")
	}
	return docs, dropped, nil
}

// parse has one rule: what starts with a bracket and is valid JSON is JSON, and all else is YAML.
func parse(data []byte) ([]*yaml.Node, error) {
	if !jsonStart.Match(data) {
		return parseYAML(data)
	}
	docs, jsonErr := parseJSON(data)
	if jsonErr == nil || beyondLimits(jsonErr) {
		return docs, jsonErr
	}
	docs, err := parseYAML(data)
	if err == nil || beyondLimits(err) {
		return docs, err
	}
	return nil, jsonErr
}

// limitError is a file that is past one of the limits.
type limitError string

func (e limitError) Error() string { return string(e) }

func limitf(format string, limit int) error { return limitError(fmt.Sprintf(format, limit)) }

var (
	errTooDeep   = limitf("nested deeper than the limit of %d levels", MaxDepth)
	errTooLong   = limitf("a list is longer than the limit of %d items", MaxItems)
	errTooMany   = limitf("has more lines or commas than the limit of %d", MaxLines)
	errAliases   = limitf("YAML aliases expand to more than the limit of %d values", MaxAliasNodes)
	errAliasText = limitf("YAML aliases expand to more than the limit of %d MiB of text", MaxAliasBytes>>20)

	jsonStart = regexp.MustCompile(`\A(?:\s|(?:#|//)[^\n]*\n|/\*(?s:.*?)\*/)*[{\[]`)
	tabIndent = regexp.MustCompile(`(?m)^ *\t[ \t]*[^\s#]`)
)

func beyondLimits(err error) bool {
	_, beyond := errors.AsType[limitError](err)
	return beyond
}

// hint looks for the causes that cannot be seen in an editor.
func hint(data []byte, err error) string {
	line := func(offset int) int { return 1 + bytes.Count(data[:offset], []byte("\n")) }
	if beyondLimits(err) {
		return "check that it is the right file"
	}
	if at := bytes.Index(data, []byte("\u00a0")); at >= 0 {
		return fmt.Sprintf("line %d has a no-break space, as text from a web page does; type a plain space there", line(at))
	}
	if at := tabIndent.FindIndex(data); at != nil && !jsonStart.Match(data) {
		return fmt.Sprintf("line %d is indented with a tab; YAML allows only spaces", line(at[0]))
	}
	return "check that it is complete, well-formed JSON or YAML"
}

// hasLongList checks the text first, because the YAML library builds a whole document before it returns.
func hasLongList(data []byte) bool {
	items := 0
	for line := range bytes.Lines(data) {
		if bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("- ")) {
			items++
		} else {
			items = 0
		}
		if items > MaxItems || bytes.Count(line, []byte(",")) > MaxItems {
			return true
		}
	}
	return false
}

// checkWhole finds kubectl's YAML that has lost its end, and is valid YAML all the same. kubectl sorts its keys, so
// an object begins with its apiVersion, and a list names its kind after the last item.
func checkWhole(docs []*yaml.Node) error {
	for i, doc := range docs {
		if Field(doc, "apiVersion") == nil {
			continue
		}
		if Field(doc, "items") != nil && !strings.Contains(strings.ToLower(String(doc, "kind")), "list") {
			return fmt.Errorf(`the list that starts on line %d is cut short: "kind: List" does not follow its items`, doc.Line)
		}
		if i > 0 && len(doc.Content) == 2 {
			return fmt.Errorf("the object on line %d is cut short: it has nothing but an apiVersion", doc.Line)
		}
	}
	return nil
}

func parseYAML(data []byte) ([]*yaml.Node, error) {
	if hasLongList(data) {
		return nil, errTooLong
	}
	if list := parseLargeList(data); list != nil {
		return []*yaml.Node{list}, checkWhole([]*yaml.Node{list})
	}
	r := resolver{done: map[*yaml.Node]extent{}, scalars: scalarsFor(data)}
	docs, err := r.documents(data)
	return docs, cmp.Or(err, checkWhole(docs))
}

func (r *resolver) documents(data []byte) ([]*yaml.Node, error) {
	var docs []*yaml.Node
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
	done       map[*yaml.Node]extent // anchors only
	aliased    extent
	scalars    scalars
	lineOffset int // for a piece of a file
}

type extent struct{ nodes, bytes, height int }

func (r *resolver) resolve(n *yaml.Node, depth int) (extent, error) {
	n.Line += r.lineOffset
	total := extent{nodes: 1, bytes: len(n.Value)}
	for i, child := range n.Content {
		var e extent
		var err error
		if child.Kind == yaml.AliasNode {
			e, err = r.expand(child)
			n.Content[i] = child.Alias
		} else {
			e, err = r.resolve(child, depth+1)
			n.Content[i] = r.scalars.share(child)
		}
		if err != nil {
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

// expand counts one use of an alias.
func (r *resolver) expand(alias *yaml.Node) (extent, error) {
	e, known := r.done[alias.Alias]
	r.aliased.nodes += e.nodes
	r.aliased.bytes += e.bytes
	switch {
	case !known:
		return e, fmt.Errorf("line %d: the alias *%s contains itself", alias.Line, alias.Value)
	case r.aliased.nodes > MaxAliasNodes:
		return e, errAliases
	case r.aliased.bytes > MaxAliasBytes:
		return e, errAliasText
	}
	return e, nil
}

// merge replaces a mapping's "<<" keys by the entries that it does not set itself.
func merge(n *yaml.Node) {
	var sources []*yaml.Node
	own := n.Content[:0]
	for key, value := range Entries(n) {
		switch {
		case key.Tag != "!!merge", value.Kind == yaml.ScalarNode:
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
