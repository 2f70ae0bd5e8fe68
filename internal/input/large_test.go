package input_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/internal/input"
)

func TestALargeListIsReadLikeASmallOne(t *testing.T) {
	const count = 1200
	version := strings.Repeat("x", 4000)
	var items strings.Builder
	for i := range count {
		fmt.Fprintf(&items, "- size: %d\n  version: %s\n", i, version)
	}
	list := func(last string) []byte { return []byte("apiVersion: v1\nitems:\n" + items.String() + last) }
	for name, c := range map[string]struct{ last, wwn string }{
		"plain":                {"- wwn: a\nkind: List\n", "a"},
		"dashes within quotes": {`- wwn: "a` + strings.Repeat("\n- b", 99_000) + "\"\nkind: List\n", "a" + strings.Repeat(" - b", 99_000)},
		"another document":     {"kind: List\n---\nwwn: a\n", "a"},
		"another list":         {"- wwn: a\nkind: List\nothers:\n" + items.String(), "a"},
	} {
		docs, err := input.Parse("f", list(c.last))
		objects := input.Objects(docs)
		if err != nil || len(objects) != count+1 || input.String(objects[count], "wwn") != c.wwn {
			t.Fatalf("%s: %d objects, %v", name, len(objects), err)
		}
		for i, n := range objects[:count] {
			var got sample
			if input.Decode(n, &got) != nil || got != (sample{Size: int64(i), Version: version}) || n.Line != 3+2*i {
				t.Fatalf("%s: item %d is on line %d and has the size %d", name, i, n.Line, got.Size)
			}
		}
	}
	if _, err := input.Parse("f", list("")); !strings.Contains(fmt.Sprint(err), "cut short") {
		t.Errorf("a list without its end: %v", err)
	}
	docs, err := input.Parse("f", list("- size: big\n- size: big\nkind: List\n"))
	if err != nil {
		t.Fatal(err)
	}
	want := input.Problems{{Line: 4 + 2*count, Field: "size", Message: `want a number, found "big"`}}
	if got := input.Decode(input.Objects(docs)[count+1], new(sample)); !slices.Equal(got, want) {
		t.Errorf("a repeated bad value: got %v, want %v", got, want)
	}
}
