package robot

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
)

const (
	vSwitchPrefix   = "controlctl-"
	vSwitchDeadline = 10 * time.Minute
	vSwitchAttempts = 3
)

// VSwitch is a VLAN between dedicated servers.
type VSwitch struct {
	// ID is 0 for one that does not exist yet.
	ID        int64           `json:"id"`
	Name      string          `json:"name"`
	VLAN      int             `json:"vlan"`
	Cancelled bool            `json:"cancelled"`
	Servers   []VSwitchServer `json:"server"`
}

// VSwitchServer is a server on a vSwitch.
type VSwitchServer struct {
	Number int64 `json:"server_number"`
	// Status is "ready", "in process" or "failed".
	Status string `json:"status"`
}

// VSwitchName is the name of the vSwitch that is made for a cluster.
func VSwitchName(cluster string) string { return vSwitchPrefix + cluster }

// Ready reports whether the vSwitch carries a server's traffic.
func (v VSwitch) Ready(server int64) bool { return v.status(server) == "ready" }

// status is empty for a server that is not on the vSwitch.
func (v VSwitch) status(server int64) string {
	for _, s := range v.Servers {
		if s.Number == server {
			return s.Status
		}
	}
	return ""
}

// Members returns those of the servers that are on the vSwitch, in whatever state.
func (v VSwitch) Members(servers []int64) []int64 {
	return slices.DeleteFunc(slices.Clone(servers), func(n int64) bool { return v.status(n) == "" })
}

func (v VSwitch) with(status string, servers []int64) []int64 {
	return slices.DeleteFunc(slices.Clone(servers), func(n int64) bool { return v.status(n) != status })
}

func (v VSwitch) String() string { return fmt.Sprintf("the vSwitch %q (VLAN %d)", v.Name, v.VLAN) }

func (v VSwitch) path() string { return fmt.Sprintf("/vswitch/%d", v.ID) }

// FindVSwitch returns the vSwitch that a cluster's servers are to use, and changes nothing. That is the one
// made for the cluster, or else one of the user's own with this VLAN that already holds some of them.
// Where there is neither, the result has no ID.
func (c *Client) FindVSwitch(ctx context.Context, cluster string, vlan int, servers []int64) (VSwitch, error) {
	list, err := call[[]VSwitch](ctx, c, http.MethodGet, "/vswitch", nil)
	if err != nil && !isEmpty(err) {
		return VSwitch{}, err
	}
	found := VSwitch{Name: VSwitchName(cluster), VLAN: vlan}
	for _, listed := range list {
		ours := listed.Name == VSwitchName(cluster)
		if listed.Cancelled || !ours && listed.VLAN != vlan {
			continue
		}
		v, err := call[VSwitch](ctx, c, http.MethodGet, listed.path(), nil)
		if err != nil {
			return VSwitch{}, err
		}
		members := v.Members(servers)
		switch {
		case !ours && len(members) == 0:
		case v.VLAN != vlan:
			return VSwitch{}, fault.Refusef("this cluster has %s, but network.vswitch.vlan is %d", v, vlan).
				Hintf("the VLAN of a cluster cannot change; set it to %d", v.VLAN)
		case !ours && strings.HasPrefix(v.Name, vSwitchPrefix):
			return VSwitch{}, fault.Refusef("server %d is on %s, which belongs to another cluster", members[0], v).
				Hintf("check the server's number; if it has left that cluster, remove it from the vSwitch in Robot")
		case found.ID != 0:
			return VSwitch{}, fault.Refusef("both %s and %s could be this cluster's", found, v).
				Hintf("in Robot, move the servers to one of them, or choose another network.vswitch.vlan")
		default:
			found = v
		}
	}
	return found, nil
}

// EnsureVSwitch finds or creates a cluster's vSwitch, adds the servers that it lacks, and waits for them.
// A server that Robot fails to add is no error, so that the others can go on: ask [VSwitch.Ready].
func (c *Client) EnsureVSwitch(ctx context.Context, cluster string, vlan int, servers []int64) (VSwitch, error) {
	v, err := c.CreateVSwitch(ctx, cluster, vlan, servers)
	if err != nil {
		return v, err
	}
	for range vSwitchAttempts {
		if len(v.with("ready", servers)) == len(servers) {
			break
		}
		v, err = c.changeVSwitch(ctx, v, http.MethodDelete, func(v VSwitch) []int64 { return v.with("failed", servers) })
		if err != nil {
			return v, err
		}
		v, err = c.changeVSwitch(ctx, v, http.MethodPost, func(v VSwitch) []int64 { return v.with("", servers) })
		if err != nil {
			return v, err
		}
	}
	return v, nil
}

// CreateVSwitch is [Client.FindVSwitch], but creates an empty vSwitch where there is none.
func (c *Client) CreateVSwitch(ctx context.Context, cluster string, vlan int, servers []int64) (VSwitch, error) {
	v, err := c.FindVSwitch(ctx, cluster, vlan, servers)
	if err != nil || v.ID != 0 {
		return v, err
	}
	form := url.Values{"name": {v.Name}, "vlan": {strconv.Itoa(vlan)}}
	made, err := call[VSwitch](ctx, c, http.MethodPost, "/vswitch", form)
	if Uncertain(err) {
		// Robot lets names repeat, so asking again could make a second one.
		if found, _ := c.FindVSwitch(ctx, cluster, vlan, servers); found.ID != 0 {
			return found, nil
		}
	}
	if err != nil {
		return v, fault.Failf("creating %s: %w", v, err)
	}
	return made, nil
}

// LeaveVSwitch takes servers off a vSwitch, and cancels one that was made for the cluster once it is empty.
func (c *Client) LeaveVSwitch(ctx context.Context, cluster string, v VSwitch, servers []int64) error {
	v, err := c.changeVSwitch(ctx, v, http.MethodDelete, func(v VSwitch) []int64 { return v.Members(servers) })
	if err != nil || v.Name != VSwitchName(cluster) || len(v.Servers) > 0 {
		return err
	}
	_, err = call[struct{}](ctx, c, http.MethodDelete, v.path(), url.Values{"cancellation_date": {"now"}})
	if err != nil {
		return fault.Failf("cancelling %s: %w", v, err)
	}
	return nil
}

// changeVSwitch adds or removes the servers that pick returns, all in one request, since Robot takes one change
// at a time. It returns when pick finds none and no server is in process.
func (c *Client) changeVSwitch(ctx context.Context, v VSwitch, method string, pick func(VSwitch) []int64) (VSwitch, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, vSwitchDeadline,
		fault.Failf("timed out after %s waiting for Robot to change %s", vSwitchDeadline, v).
			Hintf("look at the vSwitch in Robot, then run the command again"))
	defer cancel()
	accepted := false
	for pause := 100 * time.Millisecond; ; pause = min(pause*3/2, 10*time.Second) {
		busy := slices.ContainsFunc(v.Servers, func(s VSwitchServer) bool { return s.Status == "in process" })
		servers := pick(v)
		if !busy && len(servers) == 0 {
			return v, nil
		}
		if !busy && !accepted {
			form := url.Values{}
			for _, number := range servers {
				form.Add("server[]", strconv.FormatInt(number, 10))
			}
			_, err := call[struct{}](ctx, c, method, v.path()+"/server", form)
			if err != nil && !Uncertain(err) && !hasCode(err, "VSWITCH_IN_PROCESS") {
				return v, fault.Failf("changing the servers of %s: %w", v, err)
			}
			accepted = err == nil
		}
		if err := cancelable.Sleep(ctx, pause); err != nil {
			return v, err
		}
		now, err := call[VSwitch](ctx, c, http.MethodGet, v.path(), nil)
		if err != nil {
			return v, err
		}
		v = now
	}
}
