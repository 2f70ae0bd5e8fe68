package kube

import (
	"context"
	"io"
	"strings"

	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

// Dump is objects that were saved or rendered.
type Dump []Object

// LoadDump reads the output of "kubectl get -o yaml" or "-o json" from files, or from stdin for "-".
// Of an object that is given twice, the last copy counts.
func LoadDump(stdin io.Reader, paths ...string) (Dump, error) {
	var dump Dump
	index := map[[3]string]int{}
	for _, path := range paths {
		data, err := input.Read(path, stdin)
		if err != nil {
			return nil, err
		}
		objects, err := Parse(input.Name(path), data)
		if err != nil {
			return nil, err
		}
		if len(objects) > 0 && cutShort(objects[len(objects)-1]) {
			last := objects[len(objects)-1]
			return nil, fault.Inputf("%s is cut short: the %s on line %d has no spec",
				input.Name(path), last.KindName, last.Node.Line).
				Hintf("save the dump again, and check that kubectl succeeded")
		}
		for _, o := range objects {
			key := [3]string{string(o.Kind()), o.Namespace, o.Name}
			if i, twice := index[key]; twice {
				dump[i] = o
				continue
			}
			index[key] = len(dump)
			dump = append(dump, o)
		}
	}
	return dump, nil
}

// cutShort reports whether a YAML document ends before the spec that every object of Cluster API has on a server.
// The items of a list, and JSON, are known to be whole by what follows them.
func cutShort(o Object) bool {
	isDocument, fromServer := o.Node.Column == 1, o.Name == "" || !o.Created.IsZero() || o.ResourceVersion != ""
	return isDocument && fromServer && strings.HasSuffix(o.Kind().Group(), "x-k8s.io") && input.IsNull(input.Field(o.Node, "spec"))
}

// List implements [Source]. An object with no namespace is in every one, as it is to "kubectl apply".
func (d Dump) List(_ context.Context, kind Kind, namespace string) ([]Object, error) {
	var objects []Object
	for _, o := range d {
		if o.KindName == kind.Name() && o.Kind() == kind && (namespace == "" || o.Namespace == "" || o.Namespace == namespace) {
			objects = append(objects, o)
		}
	}
	return objects, nil
}
