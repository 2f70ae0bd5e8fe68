package main

import (
	"net"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/fault"
)

// fleetFlags say how to reach servers over SSH.
type fleetFlags struct {
	agents        *[]string
	key           string
	addresses     []string
	acceptHostKey []int64
}

func agentFlag(flags *pflag.FlagSet) *[]string {
	return flags.StringArray("agent", nil, "storagectl for Linux, or a folder with it; repeatable (default: beside controlctl)")
}

func newFleetFlags(flags *pflag.FlagSet) *fleetFlags {
	f := &fleetFlags{agents: agentFlag(flags)}
	flags.StringVar(&f.key, "ssh-key", "", "SSH key `file`; a public or passphrase-protected key must be in ssh-agent "+
		"(default: the state folder's, then ssh-agent's)")
	flags.StringArrayVar(&f.addresses, "ssh-address", nil,
		"reach a server or a node at `ID=HOST:PORT`, as through a tunnel; repeatable")
	serversFlag(flags, &f.acceptHostKey, "accept-host-key", "trust the SSH host key that this server shows now")
	return f
}

// fleet returns c's servers, with no Robot client and no identity yet.
func (a *app) fleet(c *config.Cluster, flags *fleetFlags) (*dedicated.Fleet, error) {
	dir, err := a.state(c.Name)
	if err != nil {
		return nil, err
	}
	f := &dedicated.Fleet{State: dir, KnownHosts: remote.NewKnownHosts(dir), AcceptHostKey: flags.acceptHostKey,
		Addresses: map[int64]string{}}
	tunnels, err := flags.tunnels()
	if err != nil {
		return nil, err
	}
	for name, address := range tunnels {
		server, err := serverNumber(name)
		if err == nil {
			f.Addresses[server] = address
		} else if c.ClusterAPI != nil {
			return nil, fault.Inputf("--ssh-address %q is not of the form ID=HOST:PORT", name+"="+address)
		}
	}
	f.Agents, err = dedicated.FindAgents(*flags.agents...)
	return f, err
}

// tunnels returns the addresses of --ssh-address, by server number or node name.
func (f *fleetFlags) tunnels() (map[string]string, error) {
	tunnels := map[string]string{}
	for _, written := range f.addresses {
		name, address, _ := strings.Cut(written, "=")
		host, port, _ := net.SplitHostPort(address)
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" || name == "" {
			return nil, fault.Inputf("--ssh-address %q is not of the form ID=HOST:PORT", written)
		}
		tunnels[name] = address
	}
	return tunnels, nil
}

// serverNumber takes Robot's own spelling, #1234567, too.
func serverNumber(s string) (int64, error) {
	number, err := strconv.ParseInt(strings.TrimPrefix(strings.TrimSpace(s), "#"), 10, 64)
	if err != nil || number <= 0 {
		return 0, fault.Inputf("%q is not a Robot server number", s)
	}
	return number, nil
}

func serversFlag(flags *pflag.FlagSet, servers *[]int64, name, usage string) {
	flags.Func(name, usage+" (an `ID`; repeatable)", func(list string) error {
		for written := range strings.SplitSeq(list, ",") {
			number, err := serverNumber(written)
			if err != nil {
				return err
			}
			*servers = append(*servers, number)
		}
		return nil
	})
}
