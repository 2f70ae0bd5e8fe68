package input

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseJSON exists because YAML parsers reject some JSON: tabs, surrogate pairs, values in a row.
func parseJSON(data []byte) ([]*yaml.Node, error) {
	data, err := prescan(data)
	if err != nil {
		return nil, err
	}
	p := jsonParser{decoder: json.NewDecoder(bytes.NewReader(data)), data: data, line: 1, scalars: scalarsFor(data)}
	p.decoder.UseNumber()
	var docs []*yaml.Node
	for len(bytes.TrimSpace(data[p.decoder.InputOffset():])) > 0 {
		doc, err := p.value(1)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, fmt.Errorf("the JSON is cut short after line %d", p.line)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", p.advance(), err)
		}
		docs = append(docs, doc)
		if len(docs) > MaxItems {
			return nil, errTooLong
		}
	}
	return docs, nil
}

type jsonParser struct {
	decoder *json.Decoder
	data    []byte
	offset  int64
	line    int
	scalars scalars
}

func (p *jsonParser) advance() int {
	offset := p.decoder.InputOffset()
	p.line += bytes.Count(p.data[p.offset:offset], []byte("\n"))
	p.offset = offset
	return p.line
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	if depth > MaxDepth {
		return nil, errTooDeep
	}
	token, err := p.decoder.Token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: p.advance()}
	switch t := token.(type) {
	case nil:
		n.Tag, n.Value = "!!null", "null"
	case bool:
		n.Tag, n.Value = "!!bool", strconv.FormatBool(t)
	case string:
		n.Tag, n.Value, n.Style = "!!str", t, yaml.DoubleQuotedStyle
	case json.Number:
		n.Tag, n.Value = "!!int", t.String()
		if strings.ContainsAny(n.Value, ".eE") {
			n.Tag = "!!float"
		}
	case json.Delim:
		n.Kind, n.Tag = yaml.SequenceNode, "!!seq"
		if t == '{' {
			n.Kind, n.Tag = yaml.MappingNode, "!!map"
		}
		for p.decoder.More() || n.Kind == yaml.MappingNode && len(n.Content)%2 == 1 {
			child, err := p.value(depth + 1)
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, p.scalars.share(child))
		}
		if _, err := p.decoder.Token(); err != nil {
			return nil, err
		}
	}
	return n, nil
}

// prescan returns data with spaces in place of the #, // and /* */ comments outside strings. It also refuses
// a list that is too long, before any memory is spent on its items.
func prescan(data []byte) ([]byte, error) {
	data = bytes.Clone(data)
	var commas [MaxDepth + 1]int // by depth; the parser refuses anything deeper
	depth := 0
	for i := 0; i < len(data); i++ {
		switch data[i] {
		case '"':
			for i++; i < len(data) && data[i] != '"'; i++ {
				if data[i] == '\\' {
					i++
				}
			}
		case '#', '/':
			i += blankComment(data[i:]) - 1
		case '[', '{':
			depth = min(depth+1, MaxDepth)
			commas[depth] = 0
		case ']', '}':
			depth = max(depth-1, 0)
		case ',':
			commas[depth]++
			if depth > 0 && commas[depth] >= MaxItems {
				return nil, errTooLong
			}
		}
	}
	return data, nil
}

// blankComment overwrites the comment that rest starts with, if any, and returns how many bytes to skip.
func blankComment(rest []byte) int {
	closer := "\n"
	if bytes.HasPrefix(rest, []byte("/*")) {
		closer = "*/"
	} else if rest[0] != '#' && !bytes.HasPrefix(rest, []byte("//")) {
		return 1
	}
	if end := bytes.Index(rest, []byte(closer)); end >= 0 {
		rest = rest[:end+len(closer)]
	}
	for i, c := range rest {
		if c != '\n' {
			rest[i] = ' '
		}
	}
	return len(rest)
}
