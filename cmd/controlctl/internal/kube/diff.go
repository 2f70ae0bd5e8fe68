package kube

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"github.com/storagectl/storagectl/internal/input"
)

// Differing returns the objects of a namespace that a forced apply would create or change. The
// server validates them all, and stores nothing.
func (c *Client) Differing(ctx context.Context, namespace string, objects []Object) ([]Object, error) {
	live, listed := map[string]Object{}, map[Kind]bool{}
	for _, o := range objects {
		var found []Object
		var err error
		if o.Kind() == Secret { // a list would fetch credentials
			found = make([]Object, 1)
			found[0], err = c.Get(ctx, Secret, namespace, o.Name)
		} else if !listed[o.Kind()] {
			found, err = c.list(ctx, o.Kind(), namespace, o.Version())
		}
		if listed[o.Kind()] = true; err != nil && !errors.Is(err, ErrNotFound) && !errors.Is(err, ErrNotInstalled) {
			return nil, err
		}
		for _, f := range found {
			live[f.String()] = f
		}
	}
	same := make([]bool, len(objects))
	running, ctx := errgroup.WithContext(ctx)
	running.SetLimit(8)
	for i, o := range objects {
		running.Go(func() error {
			after, err := c.preview(ctx, o)
			before, exists := live[o.String()]
			same[i] = exists && !slices.ContainsFunc([][]string{{"spec"}, {"data"}, {"metadata", "labels"}, {"metadata", "annotations"}},
				func(path []string) bool { return !sameAt(before, after, path...) })
			return err
		})
	}
	if err := running.Wait(); err != nil {
		return nil, err
	}
	var differing []Object
	for i, o := range objects {
		if !same[i] {
			differing = append(differing, o)
		}
	}
	return differing, nil
}

// ChangesAt reports whether a forced apply of o, which exists, would change what lies at a path of
// keys. Only the server can tell, since its webhooks fill in defaults and convert between versions.
func (c *Client) ChangesAt(ctx context.Context, o Object, path ...string) (bool, error) {
	before, err := c.get(ctx, o.Kind(), o.Namespace, o.Name, o.Version())
	absent := errors.Is(err, ErrNotFound)
	if err != nil && !absent {
		return false, err
	}
	after, err := c.preview(ctx, o)
	return err == nil && (absent || !sameAt(before, after, path...)), err
}

// sameAt reports whether two replies of a server, which sorts keys, are equal at a path of keys.
func sameAt(a, b Object, path ...string) bool {
	x, y := input.Field(a.Node, path...), input.Field(b.Node, path...)
	if x == nil || y == nil {
		return x == y
	}
	textX, errX := yaml.Marshal(x)
	textY, errY := yaml.Marshal(y)
	return errX == nil && errY == nil && bytes.Equal(textX, textY)
}
