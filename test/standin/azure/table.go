package azure

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

// meta is what resources of every type have.
type meta struct {
	id, name, state string
	version         int
	Location        string
	Tags            map[string]string
}

func (m *meta) etag() string { return fmt.Sprintf(`W/"%d"`, m.version) }

func (m *meta) busy() bool { return m.state != "Succeeded" && m.state != "Failed" }

func (m *meta) mustBeIdle() error {
	if m.busy() {
		return refuse(http.StatusConflict, "AnotherOperationInProgress", "Another operation on %s is in progress.", m.name)
	}
	return nil
}

type entry[T any] struct {
	meta
	value *T
}

// table is the resources of one type, by their IDs in lower case.
type table[T any] struct {
	resourceType string
	entries      map[string]*entry[T]
	// atOnce is for the types whose writes are no slow operations.
	atOnce bool
	// admit checks a resource, and fills in what Azure decides. old is nil for a new one.
	admit func(c *call, id string, value, old *T) error
	// release, unless it is nil, checks that a resource may go, and returns what else goes with it.
	release func(c *call, e *entry[T]) (func(), error)
	// adorn, unless it is nil, adds to a copy what follows from other resources.
	adorn func(s *state, id string, value *T)
}

func groupID(group string) string {
	return "/subscriptions/" + Subscription + "/resourceGroups/" + group
}

func (t *table[T]) id(group, name string) string {
	if t.resourceType == "" {
		return groupID(name)
	}
	return groupID(group) + "/providers/" + t.resourceType + "/" + name
}

func (t *table[T]) find(id string) *entry[T] { return t.entries[strings.ToLower(id)] }

func (t *table[T]) sorted() []*entry[T] {
	var all []*entry[T]
	for _, id := range slices.Sorted(maps.Keys(t.entries)) {
		all = append(all, t.entries[id])
	}
	return all
}

func under(id, parent string) bool {
	return strings.HasPrefix(strings.ToLower(id)+"/", strings.ToLower(parent)+"/")
}

func (t *table[T]) metas() []*meta {
	var all []*meta
	for _, e := range t.sorted() {
		all = append(all, &e.meta)
	}
	return all
}

func (t *table[T]) drop(parent string) {
	maps.DeleteFunc(t.entries, func(id string, _ *entry[T]) bool { return under(id, parent) })
}

// show returns a copy of the resource as a GET gives it.
func (t *table[T]) show(s *state, e *entry[T]) *T {
	value := decode(encode(e.value), new(T))
	decode(fmt.Appendf(nil, `{"id": %q, "name": %q, "etag": %q, "properties": {"provisioningState": %q}}`, e.id, e.name, e.etag(), e.state), value)
	if t.adorn != nil {
		t.adorn(s, e.id, value)
	}
	return value
}

func (c *call) needGroup(group string) error {
	if e := c.groups.find(groupID(group)); group != "" && e == nil {
		return refuse(http.StatusNotFound, "ResourceGroupNotFound", "Resource group '%s' could not be found.", group)
	} else if e != nil && e.state == "Deleting" && c.request.Method == http.MethodPut {
		return refuse(http.StatusConflict, "ResourceGroupBeingDeleted", "Resource group '%s' is being deleted.", group)
	}
	return nil
}

func (t *table[T]) get(c *call, group, name string) (*T, error) {
	if err := c.needGroup(group); err != nil {
		return nil, err
	}
	e := t.find(t.id(group, name))
	if e == nil {
		return nil, refuse(http.StatusNotFound, "ResourceNotFound", "The resource '%s' was not found.", name)
	}
	return t.show(&c.state, e), nil
}

// put creates or overwrites, as Azure's does.
func (t *table[T]) put(c *call, group, name string, value *T) (_ *T, err error) {
	defer func() {
		if missing := recover(); missing != nil {
			err = invalid("InvalidRequestFormat", "A required property of %s is missing: %v", name, missing)
		}
	}()
	if err := c.needGroup(group); err != nil {
		return nil, err
	}
	const mostTags = 50
	e := &entry[T]{meta: meta{id: t.id(group, name), name: name, state: "Succeeded"}, value: value}
	if decode(encode(value), &e.meta); faultDomains(e.Location) == 0 || len(e.Tags) > mostTags {
		return nil, invalid("InvalidResource", "%s has the unknown location '%s', or too many tags.", name, e.Location)
	}
	var before *T
	if old := t.find(e.id); old != nil {
		if err := old.mustBeIdle(); err != nil {
			return nil, err
		}
		if match := c.request.Header.Get("If-Match"); match != "" && match != old.etag() {
			return nil, refuse(http.StatusPreconditionFailed, "PreconditionFailed", "%s has changed.", name)
		}
		before = old.value
	}
	if err := t.admit(c, e.id, value, before); err != nil {
		return nil, err
	}
	if e.version = c.next(); !t.atOnce {
		c.later(&e.meta, "Updating", func() {})
	}
	t.entries[strings.ToLower(e.id)] = e
	return t.show(&c.state, e), nil
}

func (t *table[T]) delete(c *call, group, name string) (status int, err error) {
	e := t.find(t.id(group, name))
	if err := c.needGroup(group); err != nil || e == nil {
		return http.StatusNoContent, err
	}
	if err := e.mustBeIdle(); err != nil {
		return 0, err
	}
	also, err := t.release(c, e)
	if err != nil {
		return 0, err
	}
	remove := func() {
		if t.drop(e.id); also != nil {
			also()
		}
	}
	if t.atOnce && t.resourceType != "" { // a resource group is made at once, and deleted slowly
		remove()
		return http.StatusOK, nil
	}
	c.later(&e.meta, "Deleting", remove)
	return http.StatusAccepted, nil
}

func (a *API) next() int {
	a.serial++
	return a.serial
}

// referenced refuses while a resource of t mentions id, or a part of it.
func referenced[T any](t *table[T], id, code string) error {
	for _, e := range t.sorted() {
		if text := strings.ToLower(string(encode(e.value))); strings.Contains(text, strings.ToLower(id)+`"`) || strings.Contains(text, strings.ToLower(id)+"/") {
			return invalid(code, "%s is in use by %s and cannot be deleted.", id, e.id)
		}
	}
	return nil
}

// need returns the resource that id, or the part that id names, belongs to.
func need[T any](t *table[T], id string) (*T, error) {
	const depth = 9 // /subscriptions/S/resourceGroups/G/providers/P/TYPE/NAME
	parts := strings.Split(id, "/")
	e := t.find(strings.Join(parts[:min(depth, len(parts))], "/"))
	switch {
	case e == nil || len(parts) > depth && !strings.Contains(string(encode(e.value)), `"name":"`+parts[len(parts)-1]+`"`):
		return nil, invalid("InvalidResourceReference", "Resource %s was not found.", id)
	case e.busy():
		return nil, refuse(http.StatusTooManyRequests, "RetryableError", "Referenced resource %s is not provisioned yet.", id)
	case e.state == "Failed":
		return nil, invalid("ReferencedResourceNotProvisioned", "Resource %s is in the Failed state.", id)
	}
	return e.value, nil
}
