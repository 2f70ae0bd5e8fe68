package hcloud

import (
	"cmp"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// table is the resources of one kind, oldest first.
type table[T any] struct{ rows []row[T] }

type row[T any] struct {
	id     int64
	name   string
	labels map[string]string
	value  T
}

var (
	labelKey   = regexp.MustCompile(`^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)
	labelValue = regexp.MustCompile(`^([A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?)?$`)
)

func malformed(labels map[string]string) (key string, found bool) {
	for key, value := range labels {
		if !labelKey.MatchString(key) || !labelValue.MatchString(value) || strings.HasPrefix(key, "hetzner.cloud/") {
			return key, true
		}
	}
	return "", false
}

// admit checks what all kinds share, and then calls create with the labels.
func (t *table[T]) admit(name string, given *map[string]string, create func(labels map[string]string) reply) reply {
	labels := map[string]string{}
	if given != nil {
		labels = *given
	}
	if key, found := malformed(labels); found {
		return invalid("labels", "are malformed: "+key)
	}
	if name == "" || len(name) > 128 {
		return invalid("name", "must have 1 to 128 characters")
	}
	if slices.ContainsFunc(t.rows, func(r row[T]) bool { return r.name == name }) {
		return taken("name")
	}
	return create(labels)
}

func (t *table[T]) add(id int64, name string, labels map[string]string, value T) {
	t.rows = append(t.rows, row[T]{id, name, labels, value})
}

func (t *table[T]) remove(id int64) reply {
	t.rows = slices.DeleteFunc(t.rows, func(r row[T]) bool { return r.id == id })
	return reply{status: http.StatusNoContent}
}

func (t *table[T]) find(id int64) (row[T], bool) {
	if i := slices.IndexFunc(t.rows, func(r row[T]) bool { return r.id == id }); i >= 0 {
		return t.rows[i], true
	}
	return row[T]{}, false
}

func (t *table[T]) name(id int64) string {
	found, _ := t.find(id)
	return found.name
}

func (t *table[T]) values() []T {
	var values []T
	for _, r := range t.rows {
		values = append(values, r.value)
	}
	return values
}

// with handles a path that names one resource.
func (t *table[T]) with(handle func(*request, T) reply) handler {
	return func(r *request) reply {
		found, ok := t.find(r.id)
		if !ok {
			return failure(404, "not_found", "resource %d not found", r.id)
		}
		return handle(r, found.value)
	}
}

// get handles the reading of one resource. show is as for list.
func (t *table[T]) get(key string, show func(T)) handler {
	return t.with(func(_ *request, value T) reply {
		if show != nil {
			show(value)
		}
		return reply{http.StatusOK, map[string]T{key: value}}
	})
}

// relabel handles an update, which replaces all labels. A row shares its map with its resource.
func (t *table[T]) relabel(key string) handler {
	return t.with(func(r *request, value T) reply {
		return decode(r, func(body struct{ Labels map[string]string }) reply {
			if key, found := malformed(body.Labels); found {
				return invalid("labels", "are malformed: "+key)
			}
			if row, _ := t.find(r.id); body.Labels != nil {
				clear(row.labels)
				maps.Copy(row.labels, body.Labels)
			}
			return reply{http.StatusOK, map[string]T{key: value}}
		})
	})
}

// list handles a listing. show, if given, fills in what follows from other resources.
func (t *table[T]) list(key string, show func(T)) handler {
	return func(r *request) reply {
		name, selector := r.URL.Query().Get("name"), r.URL.Query().Get("label_selector")
		var found []T
		for _, row := range t.rows {
			if (name == "" || row.name == name) && selects(selector, row.labels) {
				if show != nil {
					show(row.value)
				}
				found = append(found, row.value)
			}
		}
		return page(r, key, found)
	}
}

func page[T any](r *request, key string, all []T) reply {
	number, _ := strconv.Atoi(r.URL.Query().Get("page"))
	size, _ := strconv.Atoi(r.URL.Query().Get("per_page"))
	p := schema.MetaPagination{Page: max(number, 1), PerPage: min(cmp.Or(max(size, 0), 25), 50), TotalEntries: len(all)}
	p.PreviousPage, p.LastPage = p.Page-1, max(1, (len(all)+p.PerPage-1)/p.PerPage)
	if p.Page < p.LastPage {
		p.NextPage = p.Page + 1
	}
	items := append([]T{}, all[min(len(all), (p.Page-1)*p.PerPage):min(len(all), p.Page*p.PerPage)]...)
	return reply{http.StatusOK, map[string]any{key: items, "meta": schema.Meta{Pagination: &p}}}
}

// selects knows the selectors k, !k, k=v and k!=v.
func selects(selector string, labels map[string]string) bool {
	for term := range strings.FieldsFuncSeq(selector, func(r rune) bool { return r == ',' }) {
		key, want, compared := strings.Cut(strings.Replace(term, "==", "=", 1), "=")
		bare := strings.Trim(key, "!")
		got, present := labels[bare]
		if holds := present && (!compared || got == want); holds != (bare == key) {
			return false
		}
	}
	return true
}
