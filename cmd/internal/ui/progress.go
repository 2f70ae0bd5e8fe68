package ui

import (
	"fmt"
	"slices"
	"time"

	"github.com/charmbracelet/x/ansi"

	"github.com/storagectl/storagectl/internal/text"
)

// Progress shows parallel work on standard error: on a terminal a live line for each running item,
// and elsewhere a plain line for each change. It is safe for concurrent use.
type Progress struct {
	console *Console
	running []progressItem
	live    bool
	drawn   int
	stop    chan struct{}
}

type progressItem struct {
	name, status string
	since        time.Time
}

// Progress starts a display, which the caller must close before it prompts or prints results.
func (c *Console) Progress() *Progress {
	width, _ := size(c.Err)
	p := &Progress{console: c, live: width > 0, stop: make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.progress = p
	if p.live {
		go p.tick()
	}
	return p
}

// Update sets what the named item is doing now.
func (p *Progress) Update(name, status string) {
	p.console.mu.Lock()
	defer p.console.mu.Unlock()
	i := slices.IndexFunc(p.running, func(item progressItem) bool { return item.name == name })
	if i < 0 {
		i, p.running = len(p.running), append(p.running, progressItem{name: name, since: time.Now()})
	}
	if !p.live && p.running[i].status != status {
		fmt.Fprintln(p.console.Err, text.Clean(name+": "+status))
	}
	p.running[i].status = status
}

// Done ends an item that succeeded, and leaves its last line on the screen.
func (p *Progress) Done(name, status string) { p.end(Good, "✓", name, status) }

// Fail ends an item that did not succeed.
func (p *Progress) Fail(name, status string) { p.end(Bad, "✗", name, status) }

func (p *Progress) end(tone Tone, mark, name, status string) {
	p.console.mu.Lock()
	p.running = slices.DeleteFunc(p.running, func(item progressItem) bool { return item.name == name })
	p.console.mu.Unlock()
	line := text.Clean(name + ": " + status)
	if p.live {
		line = paint(p.console.errColour, tone, mark) + " " + line
	}
	p.console.errLine(line)
}

// Close removes the live lines. It may be called more than once.
func (p *Progress) Close() {
	p.console.mu.Lock()
	defer p.console.mu.Unlock()
	if p.console.progress == p {
		p.erase()
		p.console.progress = nil
		close(p.stop)
	}
}

func (p *Progress) tick() {
	ticker := time.NewTicker(125 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-p.stop:
			return
		case <-ticker.C:
			p.console.mu.Lock()
			p.console.progress.erase()
			p.console.progress.draw()
			p.console.mu.Unlock()
		}
	}
}

func (p *Progress) erase() {
	if p != nil && p.drawn > 0 {
		fmt.Fprintf(p.console.Err, "\r\x1b[%dA\x1b[J", p.drawn) // an echoed ^C has moved the cursor right
		p.drawn = 0
	}
}

// draw keeps within the window, because a line that wraps or scrolls away cannot be erased.
func (p *Progress) draw() {
	if p == nil || !p.live {
		return
	}
	width, height := size(p.console.Err)
	spinner := []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	for i, item := range p.running {
		p.drawn++
		if i >= height-3 {
			fmt.Fprintf(p.console.Err, "  and %d more\n", len(p.running)-i)
			return
		}
		elapsed := time.Since(item.since)
		frame := spinner[int(elapsed/(125*time.Millisecond))%len(spinner)]
		line := sprintf("%c %s: %s (%s)", frame, item.name, item.status, elapsed.Truncate(time.Second))
		fmt.Fprintln(p.console.Err, ansi.Truncate(line, width-1, "…"))
	}
}
