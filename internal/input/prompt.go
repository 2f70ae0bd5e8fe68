package input

import (
	"bytes"
	"regexp"
	"strings"
)

var (
	// A prompt ends in one of these signs, with no "key: " ahead of it.
	prompt = regexp.MustCompile(`^(?:\[[^\]"]*@[^\]"]*\][$#]|PS [^>]*>|[A-Za-z]:\\[^>]*>|(?:\[[\d:]+\] )?[\w(~/][^"{]*?[$#%>❯](?:\s|$)|\[sudo\] |Connection to \S+ closed)`)
	// One that starts with its sign often has the folder on a line above.
	promptSign = regexp.MustCompile(`^(?:[└╰]─+)?[$%>❯➜λ](?:\s|$)|^[└╰]─+#`)
	escapes    = regexp.MustCompile(`\x1b(?:\[[\d;?]*[A-Za-z]|\][^\a\n]*\a)`)
	yamlKey    = regexp.MustCompile(`^[\w./-]+\s*:(?:\s|$)`)
	// content matches the lines that may be part of a document, and so are never taken for a terminal's.
	content = regexp.MustCompile(`^[\s\-\[\]{}"'#*]|^/[/*]|:(?:\s|$)`)
)

// blankPrompts empties the lines that a terminal or a chat put around pasted output, and keeps line numbers.
// Only lines that start in the first column can be prompts, and in a mapping those are all keys.
func blankPrompts(data []byte) []byte {
	out := make([]byte, 0, len(data))
	var (
		above     []byte // the last line, where it was kept
		continued bool
	)
	for line := range bytes.Lines(data) {
		pasted := continued
		if !pasted && !strings.ContainsRune(" \t{-", rune(line[0])) && !yamlKey.Match(line) {
			plain := line
			if bytes.IndexByte(line, '\x1b') >= 0 {
				plain = escapes.ReplaceAll(line, nil)
			}
			sign := promptSign.Match(plain)
			if sign && above != nil && !content.Match(above) {
				out = append(out[:len(out)-len(above)], '\n')
			}
			pasted = sign || prompt.Match(plain) || bytes.HasPrefix(line, []byte("```"))
		}
		above, continued = line, pasted && bytes.HasSuffix(line, []byte(" \\\n"))
		if pasted {
			line, above = []byte("\n"), nil
		}
		out = append(out, line...)
	}
	return out
}
