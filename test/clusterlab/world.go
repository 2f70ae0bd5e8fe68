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

// world is all that a cloud's stand-in says exists.
type world struct {
	networks []network
	machines []machine
	routes   map[frontend][]target
}

// follow keeps the lab in line with a stand-in until the test ends, and then takes it all down.
func (l *Lab) follow(revision func() int64, read func() world) {
	seen := int64(-1)
	l.catchUp = func() {
		l.following.Lock()
		defer l.following.Unlock()
		now := revision()
		if now == seen {
			return
		}
		seen = now
		if err := l.apply(read()); err != nil {
			l.tb.Errorf("cluster lab: %v", err)
		}
	}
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
	})
}

func (l *Lab) apply(w world) error {
	var errs []error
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
	return errors.Join(errs...)
}
