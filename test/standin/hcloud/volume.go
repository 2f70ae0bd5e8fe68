package hcloud

import (
	"net/http"
	"time"

	"github.com/hetznercloud/hcloud-go/v2/hcloud/schema"
)

func (a *API) createVolume(r *request) reply {
	return decode(r, func(body schema.VolumeCreateRequest) reply {
		return a.volumes.admit(body.Name, body.Labels, func(labels map[string]string) reply {
			v := &schema.Volume{
				Name: body.Name, Labels: labels, Created: time.Now(), Size: body.Size, Server: body.Server, Status: "available",
			}
			if body.Server != nil {
				if s, found := a.servers.find(*body.Server); found {
					v.Location = s.value.Location
				}
			} else if where := body.Location; where != nil {
				v.Location, _ = first(locations(), func(l schema.Location) bool { return l.ID == where.ID || l.Name == where.Name })
			}
			switch {
			case v.Location.ID == 0:
				return invalid("location", "or server must exist")
			case v.Size < 10 || v.Size > 10240:
				return invalid("size", "must be from 10 to 10240")
			}
			v.ID = a.newID()
			a.volumes.add(v.ID, v.Name, labels, v)
			action := a.volumeAction(r, v, "create_volume", func() {})
			return reply{http.StatusCreated, schema.VolumeCreateResponse{Volume: *v, Action: &action}}
		})
	})
}

func (a *API) volumeAction(r *request, v *schema.Volume, command string, effect func()) schema.Action {
	on := schema.ActionResourceReference{ID: v.ID, Type: "volume"}
	return a.start(r, command, on, a.config.ActionTime, onSuccess(effect))
}

func (a *API) protectVolume(r *request, v *schema.Volume) reply {
	return decode(r, func(body schema.VolumeProtection) reply {
		action := a.volumeAction(r, v, "change_protection", func() { v.Protection = body })
		return reply{http.StatusCreated, schema.ActionGetResponse{Action: action}}
	})
}

func (a *API) deleteVolume(_ *request, v *schema.Volume) reply {
	switch {
	case v.Protection.Delete:
		return failure(423, "protected", "volume is delete protected")
	case a.busy(v.ID):
		return locked()
	case v.Server != nil:
		return failure(422, "resource_in_use", "the volume is still attached to a server")
	}
	return a.volumes.remove(v.ID)
}
