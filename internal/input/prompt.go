package input

import (
	"bytes"
	"regexp"
	"strings"
)

// TerminalLine is a line that a terminal or a chat put around pasted text, and that was not read.
type TerminalLine struct {
	Number int
	// Text ends at the first "=", since a command may set a secret.
	Text string
}

var (
	// terminalLine is the table in docs/input-files.md.
	terminalLine = regexp.MustCompile(`^(?:[(\[][\w.:-]+[)\]] )?(?:` + strings.Join([]string{
		promptSign,
		`[\[(]?[\w.-]+@[\w.-]+(?:[:\s\]$#%>]|$)`, // me@box:~$ ls
		`(?:[~/](?:[\w./-]+)? ?|[\w.-]+(?::[~/]\S*(?: \w+)?)?)[$#%>](?:\s|$)`, // ~/infra $ ls, bash-5.2$ ls, box:~# ls
		`PS [^>]+>|[A-Za-z]:\\[^>]*>`,
		`\[sudo\] |Connection to \S+ closed|` + "```",
	}, "|") + `)`)
	// folderLine is the first half of a prompt whose sign is on the next line.
	folderLine = regexp.MustCompile(`^[\w~/┌╭][^:]*$`)
	secondHalf = regexp.MustCompile(`^(?:` + promptSign + `)`)
	// setting matches what could be a key, also one that is quoted as in a mail or lacks the space after its colon.
	setting = regexp.MustCompile(`^[\s>$%-]*["']?[\w./-]+["']?\s*:(?:[^\\~/]|$)|:\s+\S`)
	escapes = regexp.MustCompile(`\x1b(?:\[[\d;?]*[A-Za-z]|\][^\a\n]*\a)`)
)

const promptSign = `(?:[$%>❯➜λ]|[└╰]─+[$%>❯➜λ#])(?:\s|$)`

// dropTerminalLines empties the terminal's lines above and below each document, so that line numbers stay.
func dropTerminalLines(data []byte) ([]byte, []TerminalLine) {
	var dropped, run []TerminalLine
	top, continued, number := true, false, 0
	for rest := data; len(rest) > 0; {
		var line []byte
		line, rest, _ = bytes.Cut(rest, []byte("\n"))
		number++
		switch {
		case len(bytes.TrimSpace(line)) == 0, line[0] == '#':
		case (continued || line[0] != ' ' && line[0] != '-') && isTerminalLine(line, rest, continued):
			command, _, _ := strings.Cut(string(escapes.ReplaceAll(line, nil)), "=")
			run = append(run, TerminalLine{Number: number, Text: strings.TrimSpace(command)})
			continued = bytes.HasSuffix(line, []byte(` \`))
		default:
			if top || line[0] == '{' || bytes.HasPrefix(line, []byte("---")) {
				dropped = append(dropped, run...)
			}
			run, top, continued = nil, false, false
		}
	}
	dropped = append(dropped, run...)
	return without(data, dropped), dropped
}

func isTerminalLine(line, rest []byte, continued bool) bool {
	const longest = 4096
	if len(line) > longest {
		return false
	}
	next, _, _ := bytes.Cut(rest[:min(len(rest), longest)], []byte("\n"))
	if bytes.IndexByte(line, '\x1b') >= 0 || bytes.IndexByte(next, '\x1b') >= 0 {
		line, next = escapes.ReplaceAll(line, nil), escapes.ReplaceAll(next, nil)
	}
	return (continued || terminalLine.Match(line) || secondHalf.Match(next) && folderLine.Match(line)) && !setting.Match(line)
}

func without(data []byte, lines []TerminalLine) []byte {
	if len(lines) == 0 {
		return data
	}
	out, number := make([]byte, 0, len(data)), 0
	for line := range bytes.Lines(data) {
		number++
		if len(lines) > 0 && lines[0].Number == number {
			line, lines = []byte("\n"), lines[1:]
		}
		out = append(out, line...)
	}
	return out
}
