package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine/dedicated"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const (
	connectSeconds = 30
	// proxySeconds includes the time that the provider takes to open a route.
	proxySeconds = 600
)

// SSH gives a shell on a node or runs the command there, and returns its exit code.
func (c *Cloud) SSH(ctx context.Context, name string, command []string) (code int, err error) {
	identity, err := c.loginKeys(ctx)
	if err != nil {
		return 0, err
	}
	err = c.reach(ctx, name, func(node machine.Node, address string) error {
		code = remote.ExitBroken
		var client *remote.Client
		if node.Server != 0 && c.Handed == nil {
			client, err = c.Site.Login(ctx, node)
		} else {
			client, err = c.KnownHosts.Dial(ctx, hostAlias(node), remote.Target{Address: address, User: node.User, Identity: identity})
		}
		if err != nil {
			return err
		}
		defer client.Close()
		code, err = client.Shell(ctx, strings.Join(command, " "), c.Console.In, c.Console.Out, c.Console.Err)
		return err
	})
	return code, err
}

func (c *Cloud) loginKeys(ctx context.Context) (remote.Identity, error) {
	identity, err := remote.LoadIdentity(ctx, c.SSHKey, c.State, false)
	if err == nil && identity.Empty() {
		err = fault.Failf("there is no SSH key to log in with: %s is missing, and ssh-agent has none", c.State.Path(state.KeyFile)).
			Hintf("pass the --state-dir that the cluster was created with, or an authorised key with --ssh-key")
	}
	return identity, err
}

// hostAlias goes by the machine's id, since names and addresses are reused.
func hostAlias(node machine.Node) string {
	if node.Server != 0 {
		return dedicated.HostAlias(node.Server)
	}
	return strings.ToLower(node.Name + "." + node.ID)
}

// Proxy joins the console's input and output to a node's SSH port, as a ProxyCommand does.
func (c *Cloud) Proxy(ctx context.Context, name string) error {
	// ssh ends its ProxyCommand with a hang-up, and the route must still be closed then.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	return c.reach(ctx, name, func(_ machine.Node, address string) error {
		dialer := net.Dialer{Timeout: connectSeconds * time.Second}
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		// ssh itself reports a session that breaks.
		go func() {
			_, _ = io.Copy(conn, c.Console.In)
			_ = conn.(*net.TCPConn).CloseWrite()
			_ = conn.SetReadDeadline(time.Now().Add(connectSeconds * time.Second))
		}()
		_, _ = io.Copy(c.Console.Out, conn)
		return nil
	})
}

func (c *Cloud) reach(ctx context.Context, name string, use func(node machine.Node, address string) error) error {
	id, nodes, err := c.machines(ctx)
	if err != nil {
		return err
	}
	node, err := c.findNode(nodes, name)
	if err != nil {
		return err
	}
	address, closeRoute, err := c.route(ctx, id, node)
	if err == nil {
		err = errors.Join(use(node, address), closeRoute())
	}
	if err != nil {
		return fmt.Errorf("node %s: %w", node.Name, err)
	}
	return nil
}

// route opens a way to a node's SSH port.
func (c *Cloud) route(ctx context.Context, id string, node machine.Node) (address string, closeRoute func() error, err error) {
	if address := c.tunnelTo(node); address != "" {
		return address, func() error { return nil }, nil
	}
	if c.Handed != nil {
		return net.JoinHostPort(node.PublicIP, "22"), func() error { return nil }, nil
	}
	route, err := c.Provider.Reach(ctx, id, node)
	return net.JoinHostPort(route.Host, strconv.Itoa(route.Port)), func() error {
		if route.Close == nil {
			return nil
		}
		return route.Close(context.WithoutCancel(ctx))
	}, err
}

func (c *Cloud) tunnelTo(node machine.Node) string {
	return cmp.Or(c.Addresses[node.Name], c.Addresses[strings.TrimPrefix(node.Name, c.Cluster.Name+"-")])
}

func (c *Cloud) machines(ctx context.Context) (id string, nodes []machine.Node, err error) {
	if c.Handed != nil {
		return "", c.Handed, nil
	}
	id, err = c.findID(ctx)
	if id != "" {
		nodes, err = c.nodes(ctx, id)
	}
	if err == nil && len(nodes) == 0 {
		err = Status{Name: c.Cluster.Name}.Err()
	}
	return id, nodes, err
}

// SSHConfig returns a Host block of ssh_config for each node.
func (c *Cloud) SSHConfig(ctx context.Context) (string, error) {
	_, nodes, err := c.machines(ctx)
	var config strings.Builder
	for _, node := range nodes {
		way, timeout := "HostName "+node.PublicIP, connectSeconds
		if node.PublicIP == "" {
			timeout = proxySeconds
			command := slices.Concat([]string{"controlctl", "ssh"}, c.Flags, []string{"--stdio", node.Name})
			way = "ProxyCommand " + literal(text.ShellJoin(command))
		}
		fmt.Fprintf(&config, "Host %s\n", text.Clean(node.Name))
		for _, option := range append([]string{way}, c.sshOptions(node, timeout)...) {
			fmt.Fprintf(&config, "  %s\n", text.Clean(option))
		}
	}
	return config.String(), err
}

func (c *Cloud) sshOptions(node machine.Node, timeoutSeconds int) []string {
	path := func(name string) string {
		return `"` + literal(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(c.State.Path(name))) + `"`
	}
	return []string{
		"User " + node.User,
		"IdentityFile " + path(state.KeyFile),
		"IdentitiesOnly yes",
		"UserKnownHostsFile " + path(state.KnownHostsFile),
		"StrictHostKeyChecking accept-new",
		"HostKeyAlias " + hostAlias(node),
		"ConnectTimeout " + strconv.Itoa(timeoutSeconds),
	}
}

// literal keeps OpenSSH from expanding s.
func literal(s string) string { return strings.ReplaceAll(s, "%", "%%") }
