package config

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

// Load reads the cluster file at path, or from stdin for "-". Its error lists every mistake.
func Load(path string, stdin io.Reader) (*Cluster, error) {
	data, err := input.Read(path, stdin)
	if err != nil {
		return nil, fault.Wrap(err).Hintf(`name the cluster file with -f, or write one with "controlctl init"`)
	}
	return Parse(input.Name(path), data)
}

// Parse is [Load] for a file's contents. name is what messages call the file.
func Parse(name string, data []byte) (*Cluster, error) {
	docs, dropped, err := input.ParsePasted(name, data)
	if err != nil {
		return nil, err
	}
	root, err := choose(name, docs)
	if err != nil {
		return nil, err
	}
	c := &Cluster{source: source{name: name, nodes: map[string]located{"": {root, root.Line}}}}
	c.source.index("", root)
	k := checker{Cluster: c, problems: strayDocuments(docs, root), blamed: map[string]bool{}}
	for _, line := range dropped {
		c.Warnings = append(c.Warnings,
			fmt.Sprintf("%s:%d: ignored %q, which looks like a shell prompt; remove the line", name, line.Number, line.Text))
	}
	for _, p := range input.DecodeStrict(root, c) {
		k.problems, k.blamed[p.Field] = append(k.problems, p), true
	}
	k.keysWithoutValue()
	k.cluster()
	slices.SortStableFunc(k.problems, func(a, b input.Problem) int { return strings.Compare(a.Field, b.Field) })
	if err := k.problems.Err(name); err != nil {
		return nil, err
	}
	return c, nil
}

// choose picks the cluster out of a file that may hold other documents too.
func choose(name string, docs []*yaml.Node) (*yaml.Node, error) {
	ours := slices.DeleteFunc(slices.Clone(docs), func(doc *yaml.Node) bool {
		version, kind := fold(input.String(doc, "apiVersion")), fold(input.String(doc, "kind"))
		return !strings.HasPrefix(version, "storagectl/") || kind != "cluster"
	})
	switch version, kind := input.String(docs[0], "apiVersion"), input.String(docs[0], "kind"); {
	case len(ours) == 1:
		return ours[0], nil
	case len(ours) > 1:
		return nil, fault.Inputf("%s holds more than one cluster, on lines %d and %d", name, ours[0].Line, ours[1].Line).
			Hintf("give each cluster a file of its own")
	case len(docs) == 1 && docs[0].Kind == yaml.MappingNode &&
		(version == "" || kind == "" || strings.HasPrefix(fold(version), "storagectl/")):
		return docs[0], nil
	}
	return nil, fault.Inputf("%s is not a cluster file: no document has apiVersion %s and kind Cluster", name, APIVersion).
		Hintf(`write one with "controlctl init"`)
}

// source knows where each field stands in the file.
type source struct {
	name  string
	nodes map[string]located
}

type located struct {
	node *yaml.Node
	line int
}

func (s source) index(field string, n *yaml.Node) {
	const deepest = 6 // storage.hosts[0].osDisks[0]; anything deeper is a mistake that decoding reports
	if strings.Count(field, ".")+strings.Count(field, "[") > deepest {
		return
	}
	add := func(field string, n *yaml.Node, line int) {
		if _, twice := s.nodes[field]; !twice {
			s.nodes[field] = located{n, line}
			s.index(field, n)
		}
	}
	for key, value := range input.Entries(n) {
		add(strings.TrimPrefix(field+"."+key.Value, "."), value, cmp.Or(key.Line, n.Line))
	}
	for i, value := range input.Items(n) {
		add(item(field, i), value, cmp.Or(value.Line, n.Line))
	}
}

func (s source) node(field string) *yaml.Node { return s.nodes[field].node }

func (s source) has(field string) bool { return !input.IsNull(s.node(field)) }

// line is that of the field or, where it is absent, of the nearest one around it.
func (s source) line(field string) int {
	for field != "" && s.node(field) == nil {
		field = parent(field)
	}
	return s.nodes[field].line
}

func parent(field string) string { return field[:max(strings.LastIndexAny(field, ".["), 0)] }

func item(field string, i int) string { return field + "[" + strconv.Itoa(i) + "]" }
