package ui

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/storagectl/storagectl/internal/cancelable"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/text"
)

const answerDeadline = 30 * time.Minute

// Confirm asks a yes-or-no question, and returns a refusal for anything but yes.
func (c *Console) Confirm(ctx context.Context, question string) error {
	answer, err := c.Ask(ctx, question+" [y/N]")
	if err != nil {
		return err
	}
	answer = strings.ToLower(answer)
	if answer != "y" && answer != "yes" {
		return fault.Refusef("not confirmed").Hintf("to continue, answer yes or pass --yes")
	}
	return nil
}

// Ask returns the line typed in answer to question. Where none comes, it returns a refusal.
func (c *Console) Ask(ctx context.Context, question string) (string, error) {
	c.mu.Lock()
	fmt.Fprint(c.Err, paint(c.errColour, Strong, question)+" ")
	c.mu.Unlock()

	waiting, cancel := context.WithTimeout(ctx, answerDeadline)
	defer cancel()
	// A read error, the end of input and the deadline all mean that nobody answered.
	line, _ := cancelable.Run(waiting, func() (string, error) { return c.answers.ReadString('\n') })
	if width, _ := size(c.Err); width == 0 || line == "" {
		c.errLine(text.Clean(strings.TrimSpace(line)))
	}
	if line == "" && ctx.Err() != nil {
		return "", fault.Refusef("not confirmed: interrupted")
	}
	if line == "" {
		return "", fault.Refusef("not confirmed: no answer was given").Hintf("run it in a terminal, or pass --yes")
	}
	return strings.TrimSpace(line), nil
}

// Input is standard input for a file given as "-". Unlike a read of In, a read of it ends at Ctrl-C.
func (c *Console) Input() io.Reader { return interruptible{c} }

type interruptible struct{ *Console }

func (r interruptible) Read(p []byte) (int, error) {
	buf := make([]byte, min(len(p), 64<<10)) // an abandoned read continues, and must not write to p
	n, err := cancelable.Run(r.running, func() (int, error) { return r.In.Read(buf) })
	if r.running.Err() != nil {
		return 0, fault.Failf("interrupted")
	}
	return copy(p, buf[:n]), err
}
