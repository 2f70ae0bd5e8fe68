package ui

import (
	"context"
	"fmt"
	"strings"
	"time"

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
	if answer = strings.ToLower(answer); answer != "y" && answer != "yes" {
		return fault.Refusef("not confirmed").Hintf("answer yes, or pass --yes, to go on")
	}
	return nil
}

// Ask returns the line typed in answer to question. Where none comes, it returns a refusal.
func (c *Console) Ask(ctx context.Context, question string) (string, error) {
	c.mu.Lock()
	fmt.Fprint(c.Err, paint(c.errColour, Strong, question)+" ")
	c.mu.Unlock()

	typed := make(chan string, 1)
	go func() {
		// A read error and the end of input both mean that nobody answered.
		line, _ := c.answers.ReadString('\n')
		typed <- line
	}()
	var line string
	select {
	case line = <-typed:
	case <-ctx.Done():
	case <-time.After(answerDeadline):
	}
	if width, _ := size(c.Err); width == 0 || line == "" {
		c.errLine(text.Clean(strings.TrimSpace(line)))
	}
	if line == "" {
		return "", fault.Refusef("not confirmed: no answer came").Hintf("run it in a terminal, or pass --yes")
	}
	return strings.TrimSpace(line), nil
}
