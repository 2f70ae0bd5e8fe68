// Package machine makes and removes a cluster's machines, all or nothing, on any provider.
//
// A [Provider] looks at what exists and returns a [Plan]; [Apply] runs it, and on a failure takes
// back what it made. The resources' own labels are the only journal: each carries its cluster's id
// and the id of the run that made it. So a killed run is resumed by planning again, and a create
// whose reply was lost is still found and removed.
package machine

import (
	"context"
	"errors"
	"slices"
)

// Action is what a plan does with a resource.
type Action string

// The actions.
const (
	Create Action = "create"
	Update Action = "update"
	Keep   Action = "keep"
	Delete Action = "delete"
)

// Resource is a line of a plan.
type Resource struct {
	Kind   string `json:"kind"`
	Name   string `json:"name"`
	Action Action `json:"action"`
}

func (r Resource) String() string { return r.Kind + " " + r.Name }

// Work changes one resource, and tells status what it is waiting for.
//
// When ctx ends it should return soon, but only after a request in flight has been answered:
// a create that lands after its Undo has looked would stay behind.
type Work func(ctx context.Context, status func(string)) error

// Step is a resource and the work on it.
type Step struct {
	Resource
	// Do is nil where there is nothing to do.
	Do Work
	// Undo takes back whatever Do did, even where Do failed halfway or its reply was lost, and
	// touches nothing that this run did not make. It is nil where nothing is to be taken back.
	Undo Work
	// IsMachine marks a server. While one cannot be removed, the later stages are not removed either,
	// so that it keeps its firewall and its network.
	IsMachine bool
	// Node, on a deletion, names the machine that the resource belongs to and goes with.
	Node string
	// Refusal, on a deletion, is why the cluster must not be destroyed at all.
	Refusal error
	// Uses, on a deletion that is optional, is what has to stay for as long as this resource does.
	Uses []Resource
}

// ErrAbsent is how an Undo or a deletion says that it found nothing to remove.
var ErrAbsent = errors.New("nothing to remove")

// Stage is steps that run side by side.
type Stage []Step

// Plan is stages that run one after the other.
type Plan []Stage

// Resources lists the plan's resources in order.
func (p Plan) Resources() []Resource {
	resources := []Resource{}
	for _, step := range slices.Concat(p...) {
		resources = append(resources, step.Resource)
	}
	return resources
}

// Progress is told how each step goes. It must be safe for concurrent use.
type Progress interface {
	Update(name, status string)
	Done(name, status string)
	Fail(name, status string)
}
