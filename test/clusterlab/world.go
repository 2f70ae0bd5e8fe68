//go:build linux

package clusterlab

import (
	"errors"
	"maps"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
)

// world is all that the stand-ins say exists.
type world struct {
	networks []network
	machines []machine
	routes   map[frontend][]target
	// after runs once all that is in place.
	after []func() error
}

// source is a stand-in. It adds its part to the world, and its revision grows whenever that part may have changed.
type source struct {
	revision func() int64
	describe func(*world)
}

// follow keeps the lab in line with one more stand-in.
func (l *Lab) follow(s source) {
	l.following.Lock()
	defer l.following.Unlock()
	l.sources, l.revision = append(l.sources, s), -1
}

func (l *Lab) catchUp() {
	l.following.Lock()
	defer l.following.Unlock()
	var revision int64
	for _, s := range l.sources {
		revision += s.revision()
	}
	if revision == l.revision {
		return
	}
	l.revision = revision
	w := world{routes: map[frontend][]target{}}
	for _, s := range l.sources {
		s.describe(&w)
	}
	if err := l.apply(w); err != nil {
		l.tb.Errorf("cluster lab: %v", err)
	}
}

// run follows the stand-ins until the test ends, and then takes it all down.
func (l *Lab) run() {
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for ticks := time.Tick(20 * time.Millisecond); ; {
			select {
			case <-stop:
				return
			case <-ticks:
				l.catchUp()
			}
		}
	}()
	l.tb.Cleanup(func() {
		if l.tb.Failed() {
			l.postMortem()
		}
		close(stop)
		<-stopped
		l.must(errors.Join(l.apply(world{}), os.RemoveAll(l.dir)))
		if l.hasSwitch { // the nodes' cables end there, so it goes last
			l.must(switchNet.remove())
		}
	})
}

func (l *Lab) apply(w world) error {
	errs := []error{l.simulate(&w)}
	for _, n := range w.networks {
		if !slices.Contains(l.networks, n) {
			errs = append(errs, n.create())
		}
	}
	if filter := firewalls(w.machines); filter != l.filter {
		l.filter = filter
		errs = append(errs, fabric.nft(filter))
	}
	// Servers go first, since a new one may have the addresses of an old one.
	var removals, changes errgroup.Group
	for id, node := range maps.Clone(l.nodes) {
		if !slices.ContainsFunc(w.machines, func(m machine) bool { return m.id == id }) {
			delete(l.nodes, id)
			removals.Go(node.remove)
		}
	}
	errs = append(errs, removals.Wait(), l.balancers.follow(w.routes))
	for _, m := range w.machines {
		if l.nodes[m.id] == nil {
			l.nodes[m.id] = &Node{lab: l}
		}
		node := l.nodes[m.id]
		changes.Go(func() error { return node.follow(m) })
	}
	errs = append(errs, changes.Wait())
	for _, n := range l.networks {
		if !slices.Contains(w.networks, n) {
			errs = append(errs, n.router().remove())
		}
	}
	l.networks = w.networks
	for _, finish := range w.after {
		errs = append(errs, finish())
	}
	return errors.Join(errs...)
}
