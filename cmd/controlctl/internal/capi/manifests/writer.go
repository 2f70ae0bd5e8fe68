package manifests

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"text/template"
	"unicode"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
)

//go:embed templates
var templates embed.FS

// writer fills in the templates. Every string goes into them through q or text, and so stays a string.
type writer struct {
	set     *template.Template
	v1beta1 bool
	out     bytes.Buffer
	err     error
}

func newWriter(c *config.Cluster) *writer {
	w := &writer{v1beta1: c.ClusterAPI.Version == "v1beta1"}
	w.set = template.Must(template.New("").Funcs(template.FuncMap{
		"cluster":       func() *config.Cluster { return c },
		"v1beta1":       func() bool { return w.v1beta1 },
		"hetznerSecret": func() string { return hetznerSecret(c.Name) },
		"sshSecret":     func() string { return sshSecret(c.Name) },
		"q":             strconv.QuoteToASCII,
		"join":          strings.Join,
		"text":          literal,
		"size":          installimageSize,
		"base64":        func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) },
		"nest":          w.nest,
	}).ParseFS(templates, "templates/*.yaml"))
	return w
}

func (w *writer) write(name string, data any) {
	w.err = errors.Join(w.err, w.set.ExecuteTemplate(&w.out, name, data))
}

// nest returns another template's output, on new lines that are indented by so many spaces.
func (w *writer) nest(spaces int, name string, data any) (string, error) {
	var b strings.Builder
	err := w.set.ExecuteTemplate(&b, name, data)
	return indent(spaces, strings.Trim(b.String(), "\n")), err
}

func indent(spaces int, s string) string {
	var b strings.Builder
	for line := range strings.SplitSeq(s, "\n") {
		if b.WriteByte('\n'); line != "" {
			b.WriteString(strings.Repeat(" ", spaces) + line)
		}
	}
	return b.String()
}

// literal writes a file's contents as a block where that keeps every byte, and else in quotes.
func literal(spaces int, s string) string {
	body, endsInBreak := strings.CutSuffix(s, "\n")
	odd := func(r rune) bool { return r != '\n' && (r > unicode.MaxASCII || !unicode.IsPrint(r)) }
	if !endsInBreak || body == "" || body != strings.TrimSpace(body) || strings.ContainsFunc(body, odd) {
		return strconv.QuoteToASCII(s)
	}
	return "|" + indent(spaces, body)
}

const hashLength = 8

func hash(s string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(s)))[:hashLength] }

// hash goes by what a template means, so neither its layout nor a move between API versions rolls a machine.
func (w *writer) hash(name string, data any) string {
	defer func(was bool) { w.v1beta1 = was }(w.v1beta1)
	w.v1beta1 = false
	spec, err := w.nest(0, name, data)
	canonical, parseErr := yaml.YAMLToJSON([]byte(spec))
	w.err = errors.Join(w.err, err, parseErr)
	return hash(string(canonical))
}
