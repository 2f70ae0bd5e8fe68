package machine

import (
	"context"
	"io"
)

// Console is how a flow reaches the operator.
type Console struct {
	Dialogue
	// Progress starts a display, which must be closed before the next question.
	Progress func() Display
	In       io.Reader
	Out, Err io.Writer
}

// Warn prints each of the warnings.
func (c Console) Warn(warnings []string) {
	for _, warning := range warnings {
		c.Warnf("%s", warning)
	}
}

// Dialogue is messages and questions.
type Dialogue interface {
	Notef(format string, args ...any)
	Warnf(format string, args ...any)
	// Confirm returns a refusal for anything but yes.
	Confirm(ctx context.Context, question string) error
	Ask(ctx context.Context, question string) (string, error)
}

// Display is a live line for each piece of work.
type Display interface {
	Progress
	Close()
}
