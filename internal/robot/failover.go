package robot

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
)

// A switch takes about 100 s, and Robot allows 100 reads an hour.
const (
	switchDeadline = 5 * time.Minute
	longestPoll    = 15 * time.Second
)

// FailoverTarget returns the main address of the server that a failover IP is routed to, or "".
func (c *Client) FailoverTarget(ctx context.Context, ip string) (string, error) {
	reply, err := call[struct {
		Failover struct {
			Active string `json:"active_server_ip"`
		} `json:"failover"`
	}](ctx, c, http.MethodGet, failoverPath(ip), nil)
	if isEmpty(err) {
		return "", fault.Inputf("%s is not a failover IP of this Robot account", ip).
			Hintf("order one in Robot and set kubernetes.endpoint to it, or unset kubernetes.failoverIP")
	}
	return reply.Failover.Active, err
}

// RouteFailover routes a failover IP to a server and waits until Robot shows it there. It reports
// whether anything had to change.
func (c *Client) RouteFailover(ctx context.Context, ip string, to Server) (changed bool, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, switchDeadline,
		fault.Failf("the failover IP %s has not reached server %d after %s", ip, to.Number, switchDeadline).
			Hintf("look at it in Robot, then run \"controlctl host route %d\"", to.Number))
	defer cancel()
	ask := true
	for pause := 500 * time.Millisecond; ; pause = min(2*pause, longestPoll) {
		target, err := c.FailoverTarget(ctx, ip)
		if err != nil || target == to.IP {
			return changed, err
		}
		changed = true
		if ask {
			err = c.askFailover(ctx, ip, to.IP)
			ask = hasCode(err, codeLocked)
			if err != nil && !ask {
				return false, fault.Failf("routing the failover IP %s to server %d: %w", ip, to.Number, err)
			}
		}
		if err := cancelable.Sleep(ctx, pause); err != nil {
			return false, err
		}
	}
}

// codeLocked means that another switch is under way.
const codeLocked = "FAILOVER_LOCKED"

// AskFailover asks for a failover IP to be routed to the server with that main address. A nil error means only that
// some switch may be under way, so read the route again later.
func (c *Client) AskFailover(ctx context.Context, ip, serverIP string) error {
	if err := c.askFailover(ctx, ip, serverIP); !hasCode(err, codeLocked) {
		return err
	}
	return nil
}

func (c *Client) askFailover(ctx context.Context, ip, serverIP string) error {
	_, err := call[struct{}](ctx, c, http.MethodPost, failoverPath(ip), url.Values{"active_server_ip": {serverIP}})
	if Uncertain(err) || hasCode(err, "FAILOVER_ALREADY_ROUTED") || hasCode(err, "FAILOVER_NOT_COMPLETE") {
		return nil
	}
	return err
}

func failoverPath(ip string) string { return "/failover/" + url.PathEscape(ip) }
