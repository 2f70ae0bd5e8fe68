package kube

import (
	"context"
	"io"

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
