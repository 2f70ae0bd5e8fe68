package ui

import (
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// Table is aligned columns on standard output.
type Table struct {
	console *Console
	rows    [][]Styled
}

// Table starts a table, with a header row if one is given.
func (c *Console) Table(header ...string) *Table {
	t := &Table{console: c}
	if len(header) > 0 {
		t.add(Strong, header)
	}
	return t
}

// Row adds plain cells; an empty one shows as "-".
func (t *Table) Row(cells ...string) { t.add(Plain, cells) }

// StyledRow adds cells made by [Console.Paint].
func (t *Table) StyledRow(cells ...Styled) { t.rows = append(t.rows, cells) }

func (t *Table) add(tone Tone, cells []string) {
	row := make([]Styled, len(cells))
	for i, cell := range cells {
		if cell == "" {
			cell = "-"
		}
		row[i] = t.console.Paint(tone, cell)
	}
	t.StyledRow(row...)
}

// Print writes the table.
func (t *Table) Print() {
	widths := map[int]int{}
	for _, row := range t.rows {
		for i, cell := range row {
			widths[i] = max(widths[i], ansi.StringWidth(cell.text))
		}
	}
	for _, row := range t.rows {
		var line strings.Builder
		for i, cell := range row {
			line.WriteString(cell.text + strings.Repeat(" ", widths[i]-ansi.StringWidth(cell.text)+2))
		}
		fmt.Fprintln(t.console.Out, strings.TrimRight(line.String(), " "))
	}
}
