package text_test

import (
	"os/exec"
	"testing"

	"github.com/storagectl/storagectl/internal/text"
)

func TestCleanSpellsOutControls(t *testing.T) {
	if got, want := text.Clean("é\x1b[2J\n\u202e\x9b"), `é\x1b[2J\n\u202e`+"\ufffd"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestShellQuoteSurvivesAShell(t *testing.T) {
	for _, s := range []string{"plain", "", "it's", "$(echo x) `echo y`", "a\nb", "*"} {
		out, err := exec.CommandContext(t.Context(), "sh", "-c", "printf %s "+text.ShellQuote(s)).Output()
		if err != nil || string(out) != s {
			t.Errorf("%q came back as %q (%v)", s, out, err)
		}
	}
}

func TestNearest(t *testing.T) {
	choices := []string{"count", "serverType", "labels"}
	for word, want := range map[string]string{"server_type": "serverType", "cuont": "count", "zebra": ""} {
		if got := text.Nearest(word, choices); got != want {
			t.Errorf("Nearest(%q) = %q, want %q", word, got, want)
		}
	}
}
