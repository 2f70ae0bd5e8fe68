package machine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
)

// SourceChange describes how the file changes who may use a firewall's rule, and is empty where it does not.
// wider is true where the file lets in someone whom the rule keeps out.
func SourceChange(rule string, had, want []config.Range) (change string, wider bool) {
	if spell(had) == spell(want) {
		return "", false
	}
	wider = slices.ContainsFunc(want, func(w config.Range) bool {
		return !slices.ContainsFunc(had, func(h config.Range) bool { return h.Covers(w) })
	})
	return fmt.Sprintf("%s is open to %s, and the file opens it to %s", rule, spell(had), spell(want)), wider
}

func spell(sources []config.Range) string {
	if len(sources) == 0 {
		return "nobody"
	}
	var texts []string
	for _, source := range sources {
		texts = append(texts, source.String())
	}
	slices.Sort(texts)
	return strings.Join(slices.Compact(texts), ", ")
}
