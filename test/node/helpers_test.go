package node

import (
	"encoding/json"
	"testing"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func decode[T any](tb testing.TB, document string) T {
	tb.Helper()
	var value T
	if err := json.Unmarshal([]byte(document), &value); err != nil {
		tb.Fatalf("%v in:\n%s", err, document)
	}
	return value
}

func encode[T any](tb testing.TB, value T) string {
	tb.Helper()
	document, err := json.Marshal(value)
	must(tb, err)
	return string(document)
}

// sfdiskTable is what "sfdisk -J" prints.
type sfdiskTable struct {
	Table struct {
		Label, ID  string
		SectorSize int64
		Partitions []struct {
			Node, Type, UUID, Name string
			Start, Size            int64
		}
	} `json:"partitiontable"`
}
