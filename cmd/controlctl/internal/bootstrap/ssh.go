package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/provision"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/state"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const (
	connectSeconds = 30
	// proxySeconds includes the time that the provider takes to open a route.
	proxySeconds = 600
)

// SSH runs OpenSSH against a node, with a shell or the command, and returns its exit code.
func (c *Cloud) SSH(ctx context.Context, name string, command []string) (code int, err error) {
	program, err := exec.LookPath("ssh")
	if err != nil {
		return 0, fault.Failf("ssh is not installed").Hintf("install OpenSSH's client")
	}
	if _, err := os.Stat(c.State.Path(state.KeyFile)); err != nil {
		return 0, fault.Failf("the cluster's private key: %w", err).Hintf("pass the --state-dir that the cluster was created with")
	}
	err = c.reach(ctx, name, func(node provision.Node, route provision.Route) error {
		args := []string{"-p", strconv.Itoa(route.Port)}
		for _, option := range c.sshOptions(node, connectSeconds) {
			args = append(args, "-o", option)
		}
		ssh := exec.CommandContext(ctx, program, slices.Concat(args, []string{"--", route.Host}, command)...)
		ssh.Stdin, ssh.Stdout, ssh.Stderr = c.Console.In, c.Console.Out, c.Console.Err
		// Unlike a kill, this lets ssh put the terminal back.
		ssh.Cancel, ssh.WaitDelay = func() error { return ssh.Process.Signal(syscall.SIGTERM) }, 5*time.Second
		err := ssh.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
			code, err = exit.ExitCode(), nil
		}
		return err
	})
	return code, err
}

// Proxy joins the console's input and output to a node's SSH port, as a ProxyCommand does.
func (c *Cloud) Proxy(ctx context.Context, name string) error {
	// ssh ends its ProxyCommand with a hang-up, and the route must still be closed then.
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGHUP, syscall.SIGPIPE)
	defer stop()
	return c.reach(ctx, name, func(_ provision.Node, route provision.Route) error {
		dialer := net.Dialer{Timeout: connectSeconds * time.Second}
		conn, err := dialer.DialContext(ctx, "tcp", net.JoinHostPort(route.Host, strconv.Itoa(route.Port)))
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

func (c *Cloud) reach(ctx context.Context, name string, use func(provision.Node, provision.Route) error) error {
	id, nodes, err := c.machines(ctx)
	if err != nil {
		return err
	}
	var names []string
	for _, node := range nodes {
		if names = append(names, node.Name); node.Name != name && node.Name != c.Cluster.Name+"-"+name {
			continue
		}
		route, err := c.Provider.Reach(ctx, id, node)
		if err == nil {
			if err = use(node, route); route.Close != nil {
				err = errors.Join(err, route.Close(context.WithoutCancel(ctx)))
			}
		}
		if err != nil {
			return fmt.Errorf("node %s: %w", node.Name, err)
		}
		return nil
	}
	missing := fault.Inputf("cluster %s: has no node %q", c.Cluster.Name, name)
	if near := text.Nearest(c.Cluster.Name+"-"+strings.TrimPrefix(name, c.Cluster.Name+"-"), names); near != "" {
		return missing.Hintf("did you mean %q?", near)
	}
	return missing.Hintf("status lists its nodes")
}

func (c *Cloud) machines(ctx context.Context) (id string, nodes []provision.Node, err error) {
	if id, err = c.findID(ctx); id != "" {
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
		way, patience := "HostName "+node.PublicIP, connectSeconds
		if node.PublicIP == "" {
			patience = proxySeconds
			way = "ProxyCommand " + literal(shellWords(slices.Concat([]string{"controlctl", "ssh"}, c.Flags, []string{"--stdio", node.Name})))
		}
		fmt.Fprintf(&config, "Host %s\n", text.Clean(node.Name))
		for _, option := range append([]string{way}, c.sshOptions(node, patience)...) {
			fmt.Fprintf(&config, "  %s\n", text.Clean(option))
		}
	}
	return config.String(), err
}

func (c *Cloud) sshOptions(node provision.Node, timeoutSeconds int) []string {
	path := func(name string) string {
		return `"` + literal(strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(c.State.Path(name))) + `"`
	}
	return []string{
		"User " + node.User,
		"IdentityFile " + path(state.KeyFile),
		"IdentitiesOnly yes",
		"UserKnownHostsFile " + path(state.KnownHostsFile),
		"StrictHostKeyChecking accept-new",
		// Names and addresses are reused, so a host key is remembered by the machine's id.
		"HostKeyAlias " + strings.ToLower(node.Name+"."+node.ID),
		"ConnectTimeout " + strconv.Itoa(timeoutSeconds),
	}
}

// literal keeps OpenSSH from expanding s.
func literal(s string) string { return strings.ReplaceAll(s, "%", "%%") }
