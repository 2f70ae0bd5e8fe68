package hcloud

import (
	"net/http"
	"slices"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

// SnapshotID is an x86 image that has no name.
const SnapshotID = 900

func locations() []schema.Location {
	return []schema.Location{
		{ID: 1, Name: "fsn1", NetworkZone: "eu-central"},
		{ID: 2, Name: "nbg1", NetworkZone: "eu-central"},
		{ID: 3, Name: "hel1", NetworkZone: "eu-central"},
		{ID: 4, Name: "ash", NetworkZone: "us-east"},
		{ID: 5, Name: "hil", NetworkZone: "us-west"},
		{ID: 6, Name: "sin", NetworkZone: "ap-southeast"},
	}
}

// serverTypes has the cx and cax lines in Europe only; cx22 is retired and cx53 sold out.
func serverTypes() []schema.ServerType {
	var types []schema.ServerType
	for i, name := range []string{"cx22", "cx23", "cx33", "cx43", "cx53", "cax11", "cax21", "cax31", "cpx11", "cpx31", "cpx32", "ccx13", "ccx23", "ccx33"} {
		t := schema.ServerType{ID: int64(100 + i), Name: name, Architecture: "x86", Cores: 2, Memory: 4}
		if name[:3] == "cax" {
			t.Architecture = "arm"
		}
		for _, l := range locations() {
			offer := schema.ServerTypeLocation{ID: l.ID, Name: l.Name, Available: name != "cx53"}
			if name == "cx22" {
				end := time.Date(2025, 12, 31, 0, 0, 0, 0, time.UTC)
				offer.Deprecation = &schema.DeprecationInfo{Announced: end.AddDate(0, -3, 0), UnavailableAfter: end}
			}
			if l.NetworkZone == "eu-central" || name[1] == 'p' || name[1] == 'c' {
				t.Locations = append(t.Locations, offer)
			}
		}
		types = append(types, t)
	}
	return types
}

func images() []schema.Image {
	all := []schema.Image{{ID: SnapshotID, Type: "snapshot", Status: "available", OSFlavor: "ubuntu", Architecture: "x86"}}
	for _, os := range [][2]string{{"ubuntu", "22.04"}, {"ubuntu", "24.04"}, {"ubuntu", "26.04"}, {"debian", "12"}, {"debian", "13"}, {"rocky", "9"}} {
		for _, architecture := range []string{"x86", "arm"} {
			all = append(all, schema.Image{
				ID: int64(200 + len(all)), Name: new(os[0] + "-" + os[1]), Type: "system", Status: "available",
				OSFlavor: os[0], OSVersion: &os[1], Architecture: architecture,
			})
		}
	}
	return all
}

// wanted reports whether the query allows a value for key.
func (r *request) wanted(key, value string) bool {
	values := r.URL.Query()[key]
	return len(values) == 0 || slices.Contains(values, value)
}

func listLocations(r *request) reply {
	return page(r, "locations", slices.DeleteFunc(locations(), func(l schema.Location) bool { return !r.wanted("name", l.Name) }))
}

func listServerTypes(r *request) reply {
	return page(r, "server_types", slices.DeleteFunc(serverTypes(), func(t schema.ServerType) bool { return !r.wanted("name", t.Name) }))
}

func listImages(r *request) reply {
	return page(r, "images", slices.DeleteFunc(images(), func(i schema.Image) bool {
		return !r.wanted("name", imageName(i)) || !r.wanted("architecture", i.Architecture) || !r.wanted("type", i.Type) ||
			!selects(r.URL.Query().Get("label_selector"), i.Labels)
	}))
}

func getImage(r *request) reply {
	image, found := first(images(), func(i schema.Image) bool { return i.ID == r.id })
	if !found {
		return failure(404, "not_found", "image not found")
	}
	return reply{http.StatusOK, schema.ImageGetResponse{Image: image}}
}

func imageName(i schema.Image) string {
	if i.Name == nil {
		return ""
	}
	return *i.Name
}

func first[T any](all []T, matches func(T) bool) (found T, ok bool) {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i], true
	}
	return found, false
}
