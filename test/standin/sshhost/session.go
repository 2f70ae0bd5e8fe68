package sshhost

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/storagectl/storagectl/internal/text"
)

var (
	agentCommand = regexp.MustCompile(`^\S+/storagectl-[0-9a-f]+ `)
	// Anything else is turned away, so that no other spelling can start the agent without --images.
	fileCommand = regexp.MustCompile(`^(test -x|mkdir -p) \.cache/`)
)

func (h *Host) session(running *system, channel ssh.Channel, requests <-chan *ssh.Request) {
	defer func() { _ = channel.Close() }() // the client may have gone already //nolint:errcheck // the client may have gone
	for request := range requests {
		var payload struct{ Command string }
		ok := request.Type == "shell" || request.Type == "exec" && ssh.Unmarshal(request.Payload, &payload) == nil
		if request.Reply(ok, nil) == nil && ok {
			status := struct{ Code uint32 }{uint32(h.run(running, payload.Command, channel))}
			_, _ = channel.SendRequest("exit-status", false, ssh.Marshal(status)) // the client may have gone
			return
		}
	}
}

func (h *Host) run(running *system, command string, channel ssh.Channel) int {
	h.mu.Lock()
	h.commands = append(h.commands, command)
	filter := h.filter
	h.mu.Unlock()
	if h.config.Handle != nil {
		if handled, err := h.config.Handle(command, channel, channel); err != nil {
			fmt.Fprintln(channel.Stderr(), err)
			return 1
		} else if handled {
			return 0
		}
	}
	switch {
	case command == "": // a login shell, which greets and lasts until its input ends
		fmt.Fprintln(channel, "logged in at", h.Address)
		_, _ = io.Copy(io.Discard, channel)
		return 0
	case command == "uname -nm":
		fmt.Fprintln(channel, running.hostname, h.config.Machine)
		return 0
	case agentCommand.MatchString(command):
		if h.config.Agent != "" {
			command = agentCommand.ReplaceAllLiteralString(command, text.ShellQuote(h.config.Agent)+" ")
		}
		command = "exec " + command + " --images " + text.ShellQuote(h.config.Images)
	case fileCommand.MatchString(command):
		filter = nil
	default:
		fmt.Fprintln(channel.Stderr(), "the stand-in does not run this command")
		return 127
	}
	var stdout bytes.Buffer
	shell := exec.CommandContext(h.ctx, "sh", "-c", command)
	shell.Dir, shell.Env, shell.WaitDelay = h.config.Home, []string{"HOME=" + h.config.Home, "PATH=" + os.Getenv("PATH")}, 5*time.Second
	shell.Stdin, shell.Stdout, shell.Stderr = channel, &stdout, channel.Stderr()
	_ = shell.Run() // the exit code says how it went
	output := stdout.Bytes()
	if filter != nil {
		output = filter(output)
	}
	_, _ = channel.Write(output) // the client may have gone
	return shell.ProcessState.ExitCode() & 0xff
}
