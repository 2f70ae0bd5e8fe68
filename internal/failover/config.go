// Package failover keeps a Robot failover IP routed to a master whose API server is ready.
//
// Start with [Run], which every master does. The movers need neither Kubernetes nor a shared store: each
// probes all the API servers and tells the others what it sees. A master counts as up or down only when a
// majority of the masters says so. Two majorities share a member, so no partition sets two movers against
// each other.
package failover

import (
	"errors"
	"net/netip"
	"slices"
	"time"
)

// Port is where the movers answer each other, on their private addresses.
const Port = 9733

// Where a master keeps its mover's files.
const (
	ConfigPath = "/etc/storagectl/failover.json"
	StateDir   = "/var/lib/storagectl-failover"
)

// Config is what one mover is told.
type Config struct {
	IP netip.Addr `json:"ip"`
	// Server is the number of the master that this mover runs on.
	Server int64 `json:"server"`
	// Masters are the same for every mover. Of those that are up, the first takes the address.
	Masters []Master `json:"masters"`
	// CAFile holds the certificate that the API servers' own are checked against.
	CAFile string `json:"caFile"`
	Robot  Login  `json:"robot"`
}

// Master is a dedicated server of the control plane.
type Master struct {
	Server int64 `json:"server"`
	// PublicIP is the main address, by which Robot knows the server.
	PublicIP netip.Addr     `json:"publicIP"`
	API      netip.AddrPort `json:"api"`
	Mover    netip.AddrPort `json:"mover"`
}

// Login is Robot's endpoint and credentials.
type Login struct {
	Endpoint string `json:"endpoint"`
	User     string `json:"user"`
	Password string `json:"password"`
}

func (c Config) self() int {
	return slices.IndexFunc(c.Masters, func(m Master) bool { return m.Server == c.Server })
}

// Check names the first thing that a mover could not work without.
func (c Config) Check() error {
	incomplete := func(m Master) bool { return !m.PublicIP.IsValid() || !m.API.IsValid() || !m.Mover.IsValid() }
	switch {
	case !c.IP.IsValid():
		return errors.New("ip is missing")
	case c.self() < 0:
		return errors.New("server is not among the masters")
	case slices.ContainsFunc(c.Masters, incomplete):
		return errors.New("a master lacks its publicIP, api or mover")
	case c.CAFile == "":
		return errors.New("caFile is missing")
	case c.Robot.User == "" || c.Robot.Password == "":
		return errors.New("the user or password for Robot is missing")
	}
	return nil
}

// Timing holds a mover's intervals and timeouts. Its other waits are fractions of Window.
type Timing struct {
	// Interval is the time between two rounds of probes, and Timeout is how long one may take.
	Interval, Timeout time.Duration
	// Grace is how long a master must be down before it loses the address.
	Grace time.Duration
	// Settle is how long a switch may take.
	Settle time.Duration
	// Window is the period of Robot's rate limits.
	Window time.Duration
}

// RobotTiming suits Robot, where a switch takes 90 to 110 s.
func RobotTiming() Timing {
	return Timing{
		Interval: 2 * time.Second, Timeout: 3 * time.Second, Grace: 20 * time.Second,
		Settle: 2 * time.Minute, Window: time.Hour,
	}
}
