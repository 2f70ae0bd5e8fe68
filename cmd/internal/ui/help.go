package ui

import (
	"cmp"
	"fmt"
	"strings"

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

// reflow fills each paragraph anew. One with indented lines is a list or an example, and stays.
func reflow(text string, width int) string {
	paragraphs := strings.Split(text, "\n\n")
	for i, paragraph := range paragraphs {
		if lines := "\n" + paragraph; strings.Contains(lines, "\n ") || strings.Contains(lines, "\n\t") {
			continue
		}
		var lines []string
		for word := range strings.FieldsSeq(paragraph) {
			if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= width {
				lines[last] += " " + word
			} else {
				lines = append(lines, word)
			}
		}
		paragraphs[i] = strings.Join(lines, "\n")
	}
	return strings.Join(paragraphs, "\n\n")
}
