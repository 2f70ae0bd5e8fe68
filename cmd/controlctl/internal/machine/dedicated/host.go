package dedicated

import (
	"bytes"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/remote"
	"github.com/storagectl/storagectl/internal/text"
)

// agentFolder is under root's home, since /run and /tmp may forbid execution.
const agentFolder = ".cache/controlctl"

// Host is a server that we are logged in to.
type Host struct {
	*remote.Client
	Number   int64
	InRescue bool

	machine string // the architecture, as uname spells it
}

// identify asks a server what it runs.
func identify(ctx context.Context, client *remote.Client, number int64) (*Host, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	out, err := client.Run(ctx, "uname -nm", nil)
	// A shell's start-up files may print first.
	words := strings.Fields(string(out.Stdout))
	if err != nil || out.Code != 0 || len(words) < 2 {
		return nil, fmt.Errorf("%w (root cannot run commands)", remote.ErrLoginFailed)
	}
	host := &Host{Client: client, Number: number, InRescue: words[len(words)-2] == "rescue", machine: words[len(words)-1]}
	if !host.InRescue { // installimage gives the rescue system the new host name
		out, err = client.Run(ctx, "test -d /root/.oldroot/nfs", nil)
		if err != nil {
			return nil, fmt.Errorf("%w (%w)", remote.ErrLoginFailed, err)
		}
		host.InRescue = out.Code == 0
	}
	return host, nil
}

// RunAgent runs storagectl on host, after uploading it unless it is there. Its exit code is in the
// output, not the error.
func (f *Fleet) RunAgent(ctx context.Context, host *Host, args ...string) (remote.Output, error) {
	_, path, err := f.upload(ctx, host)
	if err != nil {
		return remote.Output{}, err
	}
	return host.Run(ctx, "./"+path+" "+text.ShellJoin(args), nil)
}

// upload returns the agent for host, and its path there from root's home.
func (f *Fleet) upload(ctx context.Context, host *Host) (agent Agent, path string, err error) {
	if agent, err = f.Agents.forMachine(host.machine); err != nil {
		return agent, "", err
	}
	path = agentFolder + "/storagectl-" + agent.SHA256[:16]
	out, err := host.Run(ctx, "test -x "+path, nil)
	if err == nil && out.Code != 0 {
		// The name appears only once the file is whole.
		script := fmt.Sprintf("mkdir -p %[1]s && rm -f %[1]s/storagectl-* && cat >%[2]s.part && test $(wc -c <%[2]s.part) -eq %[3]d && "+
			"chmod 700 %[2]s.part && mv %[2]s.part %[2]s", agentFolder, path, len(agent.data))
		out, err = host.Run(ctx, script, bytes.NewReader(agent.data))
		if err == nil {
			err = out.Err("the upload of the agent")
		}
	}
	return agent, path, err
}
