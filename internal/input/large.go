package input

import (
	"bytes"
	"errors"
	"runtime"
	"slices"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"
)

const (
	// largeFile is the size above which memory matters more than the exact line of each value.
	largeFile = 4 << 20
	pieceSize = 256 << 10
)

// scalars lets equal values share one node, which takes 160 bytes. A shared node has no line number.
type scalars map[scalar]*yaml.Node

type scalar struct {
	tag, value string
	style      yaml.Style
}

// scalarsFor returns nil, which shares nothing, unless the file is large.
func scalarsFor(data []byte) scalars {
	if len(data) > largeFile {
		return scalars{}
	}
	return nil
}

func (s scalars) share(n *yaml.Node) *yaml.Node {
	if s == nil {
		return n
	}
	if n.Kind != yaml.ScalarNode {
		n.Content = slices.Clone(n.Content) // without the spare capacity that append left
		return n
	}
	key := scalar{n.Tag, n.Value, n.Style}
	if first := s[key]; first != nil {
		first.Line = 0
		return first
	}
	s[key] = n
	return n
}

// parseLargeList reads a large list from "kubectl get -o yaml" in pieces, in parallel, because the YAML library
// needs 20 times a document's size in memory. It returns nil for any other file, which is then parsed whole.
func parseLargeList(data []byte) *yaml.Node {
	has := func(text string) bool { return bytes.Contains(data, []byte(text)) }
	if len(data) <= largeFile || !has("items:\n- ") || has("\n---") || has("\n...") {
		return nil
	}
	var pieces [][]byte
	for len(data) > pieceSize {
		next := bytes.Index(data[pieceSize:], []byte("\n- "))
		if next < 0 {
			break
		}
		pieces, data = append(pieces, data[:pieceSize+next+1]), data[pieceSize+next+1:]
	}
	if len(pieces) == 0 {
		return nil
	}
	pieces = append(pieces, data)

	docs, linesBefore := make([]*yaml.Node, len(pieces)), 0
	var parsing errgroup.Group
	parsing.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for i, piece := range pieces {
		r := resolver{done: map[*yaml.Node]extent{}, scalars: scalars{}, lineOffset: linesBefore - min(i, 1)}
		linesBefore += bytes.Count(piece, []byte("\n"))
		parsing.Go(func() (err error) {
			docs[i], err = r.listPiece(piece, i == 0, i == len(pieces)-1)
			return err
		})
	}
	if parsing.Wait() != nil {
		return nil
	}
	list, items := docs[0], Field(docs[0], "items")
	for _, doc := range docs[1:] {
		items.Content = append(items.Content, doc.Content[1].Content...)
		list.Content = append(list.Content, doc.Content[2:]...)
	}
	return list
}

var errNotAList = errors.New("not a list as kubectl prints it")

// listPiece parses a piece as a list of its own. A cut anywhere but between two items gives an error.
func (r *resolver) listPiece(piece []byte, first, last bool) (*yaml.Node, error) {
	if !first {
		piece = slices.Concat([]byte("items:\n"), piece)
	}
	docs, err := r.documents(piece)
	if err != nil || len(docs) != 1 || len(r.done) > 0 { // the limits on aliases apply to the whole file
		return nil, errNotAList
	}
	items, entries := Field(docs[0], "items"), docs[0].Content
	if items == nil || items.Kind != yaml.SequenceNode || items.Column != 1 || !last && items != entries[len(entries)-1] {
		return nil, errNotAList
	}
	return docs[0], nil
}
