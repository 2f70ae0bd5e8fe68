package ui

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"
	"go.yaml.in/yaml/v3"
)

// Format is the value of -o.
type Format string

// The output formats.
const (
	Text Format = "text"
	JSON Format = "json"
	YAML Format = "yaml"
)

// FormatFlag gives cmd the flag -o.
func FormatFlag(cmd *cobra.Command) *Format {
	format := Text
	cmd.Flags().VarP(&format, "output", "o", "output format: text, json or yaml")
	Choices(cmd, "output", string(Text), string(JSON), string(YAML))
	return &format
}

// DocumentFlag gives -o to a command whose result has no text form.
func DocumentFlag(cmd *cobra.Command) *Format {
	format := JSON
	cmd.Flags().VarP(&format, "output", "o", "output format: json or yaml")
	Choices(cmd, "output", string(JSON), string(YAML))
	return &format
}

// Choices lets shells complete the values of a flag.
func Choices(cmd *cobra.Command, flag string, values ...string) {
	// This fails only for a flag that does not exist, which costs no more than the completion.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

func (f *Format) String() string { return string(*f) }

// Type implements pflag.Value.
func (*Format) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Format) Set(s string) error {
	switch format := Format(strings.ToLower(s)); format {
	case Text, JSON, YAML:
		*f = format
		return nil
	}
	return errors.New("want text, json or yaml")
}

// Emit writes doc to standard output by its json tags, or calls asText if there is one.
func Emit[T any](c *Console, format Format, doc T, asText func()) error {
	if format == Text && asText != nil {
		asText()
		return nil
	}
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(doc); err != nil {
		return err
	}
	data := escapeControls(buf.String())
	if format == YAML {
		var err error
		if data, err = toYAML(data); err != nil {
			return err
		}
	}
	_, err := c.Out.Write(data)
	return err
}

// escapeControls covers what encoding/json leaves raw and terminals obey: DEL, C1 and direction marks.
func escapeControls(doc string) []byte {
	out := make([]byte, 0, len(doc))
	for _, r := range doc {
		if r != '\n' && !unicode.IsGraphic(r) && utf16.RuneLen(r) == 1 {
			out = fmt.Appendf(out, `\u%04x`, r)
		} else {
			out = append(out, string(r)...)
		}
	}
	return out
}

// plainWord matches text that every YAML reader takes for a string, and notWords what they do not.
var (
	plainWord = regexp.MustCompile(`^[A-Za-z/][ -~]*$`)
	notWords  = regexp.MustCompile(`(?i)^(y|n|yes|no|on|off)$`)
)

// toYAML keeps the order of the fields. All other text goes in double quotes, where it can be escaped.
func toYAML(document []byte) ([]byte, error) {
	var root yaml.Node
	if err := yaml.Unmarshal(document, &root); err != nil {
		return nil, err
	}
	var restyle func(*yaml.Node)
	restyle = func(n *yaml.Node) {
		if n.Kind != yaml.ScalarNode || plainWord.MatchString(n.Value) && !notWords.MatchString(n.Value) {
			n.Style = 0
		}
		for _, child := range n.Content {
			restyle(child)
		}
	}
	restyle(&root)
	var buf bytes.Buffer
	encoder := yaml.NewEncoder(&buf)
	encoder.SetIndent(2)
	encoder.CompactSeqIndent()
	err := errors.Join(encoder.Encode(&root), encoder.Close())
	return escapeControls(buf.String()), err
}
