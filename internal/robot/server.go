package robot

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/internal/fault"
)

// ResetsPerHour is how many resets Robot allows an account.
const ResetsPerHour = 50

// Server is a dedicated server.
type Server struct {
	Number int64 `json:"server_number"`
	// IP is the main IPv4 address, and empty for a server without one.
	IP         string `json:"server_ip"`
	Name       string `json:"server_name"`
	Product    string `json:"product"`
	DataCenter string `json:"dc"`
	Status     string `json:"status"`
	Cancelled  bool   `json:"cancelled"`
}

// Servers returns the servers with these numbers, in one call. Its error names each one that the
// account lacks or that cannot be used.
func (c *Client) Servers(ctx context.Context, numbers ...int64) (map[int64]Server, error) {
	list, err := call[[]struct {
		Server Server `json:"server"`
	}](ctx, c, http.MethodGet, "/server", nil)
	if err != nil && !isEmpty(err) {
		return nil, err
	}
	all := map[int64]Server{}
	for _, item := range list {
		all[item.Server.Number] = item.Server
	}
	servers := map[int64]Server{}
	var problems []error
	for _, number := range numbers {
		server, found := all[number]
		switch {
		case !found:
			problems = append(problems, fault.Inputf("server %d is not in this Robot account", number).
				Hintf("Robot's server list shows each server's number after a #"))
		case server.Status != "ready":
			problems = append(problems, fault.Refusef("server %d is not ready: Robot says %q", number, server.Status).
				Hintf("wait until Hetzner has delivered it"))
		case server.IP == "":
			problems = append(problems, fault.Refusef("server %d has no IPv4 address, which an install needs", number).
				Hintf("order a primary IPv4 address for it in Robot"))
		default:
			servers[number] = server
		}
	}
	return servers, errors.Join(problems...)
}

// Rename gives a server the name by which Robot lists it and the cloud controller finds it.
func (c *Client) Rename(ctx context.Context, server int64, name string) error {
	rename := func() error {
		form := url.Values{"server_name": {name}}
		_, err := call[struct{}](ctx, c, http.MethodPost, fmt.Sprintf("/server/%d", server), form)
		return err
	}
	err := rename()
	if Uncertain(err) {
		err = rename()
	}
	if err != nil {
		return fault.Failf("naming server %d %s in Robot: %w", server, name, err)
	}
	return nil
}

// ResetType is a way to restart a server.
type ResetType string

// ResetType returns the surest way to restart a server, among those that need no technician and
// leave it running.
func (c *Client) ResetType(ctx context.Context, server int64) (ResetType, error) {
	reply, err := call[struct {
		Reset struct {
			Types  []ResetType `json:"type"`
			Status string      `json:"operating_status"`
		} `json:"reset"`
	}](ctx, c, http.MethodGet, fmt.Sprintf("/reset/%d", server), nil)
	if err != nil && !isEmpty(err) {
		return "", err
	}
	wanted := []ResetType{"hw", "sw"}
	if strings.Contains(reply.Reset.Status, "off") {
		wanted = []ResetType{"power", "hw"}
	}
	for _, kind := range wanted {
		if slices.Contains(reply.Reset.Types, kind) {
			return kind, nil
		}
	}
	return "", fault.Refusef("Robot offers no automatic reset for it (only %v)", reply.Reset.Types).
		Hintf("start the rescue system with your SSH key from Robot's web interface, then run the command again")
}

// Reset restarts a server.
func (c *Client) Reset(ctx context.Context, server int64, kind ResetType) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, fmt.Sprintf("/reset/%d", server), url.Values{"type": {string(kind)}})
	return err
}
