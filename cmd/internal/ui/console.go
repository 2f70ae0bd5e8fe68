// Package ui is how both programs talk to people: tables, disk bars, progress, prompts and errors.
//
// Start with [NewConsole] and [Console.Run]. Results go to standard output and all else to standard
// error. Every string argument is cleaned on its way out, so a disk's model cannot change the screen.
package ui

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/storagectl/storagectl/internal/text"
)

// Console is a program's three streams.
type Console struct {
	In  io.Reader
	Out io.Writer
	Err io.Writer

	program   string
	answers   *bufio.Reader
	outColour bool
	errColour bool
	running   context.Context // ends at the first Ctrl-C

	mu       sync.Mutex // guards Err and progress
	progress *Progress
}

// NewConsole returns the console of the named program.
func NewConsole(program string, in io.Reader, out, errOut io.Writer) *Console {
	return &Console{
		In: in, Out: out, Err: errOut, program: program, running: context.Background(),
		answers: bufio.NewReader(in), outColour: colours(out), errColour: colours(errOut),
	}
}

// Tone is the meaning of a colour.
type Tone string

// The tones, as ANSI colours so that they follow the terminal's theme.
const (
	Plain  Tone = ""
	Bad    Tone = "31"
	Good   Tone = "32"
	Notice Tone = "33"
	Calm   Tone = "34"
	Vivid  Tone = "35"
	Accent Tone = "36"
	Faint  Tone = "2"
	Strong Tone = "1"
)

// Styled is text that is already clean and may hold colours.
type Styled struct{ text string }

// Paint colours s for standard output. Off a terminal, or with NO_COLOR, it only cleans it.
func (c *Console) Paint(tone Tone, s string) Styled { return Styled{paint(c.outColour, tone, s)} }

func paint(colour bool, tone Tone, s string) string {
	s = text.Clean(s)
	if !colour || tone == Plain {
		return s
	}
	return "\x1b[" + string(tone) + "m" + s + "\x1b[0m"
}

func colours(w io.Writer) bool {
	width, _ := size(w)
	return width > 0 && os.Getenv("NO_COLOR") == ""
}

// Printf writes to standard output.
func (c *Console) Printf(format string, args ...any) { fmt.Fprint(c.Out, sprintf(format, args...)) }

// Notef writes a line to standard error.
func (c *Console) Notef(format string, args ...any) { c.errLine(sprintf(format, args...)) }

// Warnf writes a warning to standard error.
func (c *Console) Warnf(format string, args ...any) {
	c.tagged(Notice, "warning", sprintf(format, args...))
}

func (c *Console) tagged(tone Tone, tag, line string) {
	c.errLine(c.program + ": " + paint(c.errColour, tone, tag+":") + " " + line)
}

func (c *Console) errLine(line string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress.erase()
	fmt.Fprintln(c.Err, line)
	c.progress.draw()
}

func sprintf(format string, args ...any) string {
	cleaned := make([]any, len(args))
	for i, arg := range args {
		cleaned[i] = cleanArg{arg}
	}
	return fmt.Sprintf(format, cleaned...)
}

type cleanArg struct{ value any }

func (a cleanArg) Format(f fmt.State, verb rune) {
	if styled, ok := a.value.(Styled); ok {
		fmt.Fprint(f, styled.text)
		return
	}
	fmt.Fprint(f, text.Clean(fmt.Sprintf(fmt.FormatString(f, verb), a.value)))
}

// String returns the text with its colours.
func (s Styled) String() string { return s.text }

// Width returns the columns of standard output, or 0 if it is not a terminal.
func (c *Console) Width() int {
	width, _ := size(c.Out)
	return width
}

func size(w io.Writer) (width, height int) {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) || os.Getenv("TERM") == "dumb" {
		return 0, 0
	}
	width, height, err := term.GetSize(int(f.Fd()))
	if err != nil || width == 0 {
		return 80, 24
	}
	return width, height
}
