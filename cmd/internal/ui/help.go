package ui

import (
	"cmp"
	"fmt"
	"math"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// fitHelp wraps the help of root and the commands below it to the terminal, if there is one.
func (c *Console) fitHelp(root *cobra.Command) {
	width := min(c.Width()-1, 110)
	if width < 60 {
		return
	}
	// A usage template would do, but it keeps the linker from dropping unused methods: 2 MB of the agent.
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		usage := cmd.UsageString()
		for _, flags := range []*pflag.FlagSet{cmd.LocalFlags(), cmd.InheritedFlags()} {
			usage = strings.Replace(usage, flags.FlagUsages(), flags.FlagUsagesWrapped(width), 1)
		}
		fmt.Fprintf(c.Out, "%s\n\n%s", reflow(strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short)), width), usage)
	})
}

// reflow wraps each paragraph, except one with indented lines, which is a list or an example.
func reflow(text string, width int) string {
	paragraphs := strings.Split(text, "\n\n")
	for i, paragraph := range paragraphs {
		if lines := "\n" + paragraph; !strings.Contains(lines, "\n ") && !strings.Contains(lines, "\n\t") {
			paragraphs[i] = wrap(paragraph, width)
		}
	}
	return strings.Join(paragraphs, "\n\n")
}

// wrap breaks lines only at spaces. x/ansi also breaks at hyphens, which would split flags and object names.
func wrap(paragraph string, width int) string {
	return wordwrap.WrapString(strings.Join(strings.Fields(paragraph), " "), uint(width))
}

// Paragraph prints text wrapped to fit a terminal. Elsewhere it stays one line, for grep.
func (c *Console) Paragraph(indent, text string) {
	width := math.MaxInt
	if c.Width() > 0 {
		width = max(min(c.Width(), 100)-1-len(indent), 1)
	}
	for line := range strings.SplitSeq(wrap(text, width), "\n") {
		c.Printf("%s%s\n", indent, line)
	}
}
