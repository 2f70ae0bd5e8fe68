package hcloud

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/BurntSushi/toml"
	sdk "github.com/hetznercloud/hcloud-go/v2/hcloud"

	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

// Access is how to reach a project. The zero value serves for [Provider.Outline].
type Access struct {
	Endpoint string
	Token    string
	// Debugf, if set, is told of each call.
	Debugf func(format string, args ...any)
	// Tick is the unit of every pause, and a second if zero.
	Tick time.Duration
}

// FromEnv finds the token as the hcloud CLI does: in HCLOUD_TOKEN, else in the CLI's context.
func FromEnv() (Access, error) {
	access := Access{
		Endpoint: cmp.Or(strings.TrimSpace(os.Getenv("HCLOUD_ENDPOINT")), sdk.Endpoint),
		Token:    strings.TrimSpace(os.Getenv("HCLOUD_TOKEN")),
	}
	// No message shows a value, since one variable's may have been pasted into the other.
	if u, err := url.Parse(access.Endpoint); err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" {
		return Access{}, fault.Inputf("HCLOUD_ENDPOINT is not an http or https address").Hintf("unset it to use %s", sdk.Endpoint)
	}
	if access.Token == "" {
		var err error
		if access.Token, err = contextToken(); err != nil {
			return Access{}, fault.Inputf("no Hetzner Cloud token: %w", err).
				Hintf(`set HCLOUD_TOKEN to a read and write API token of the project, or run "hcloud context use NAME"`)
		}
	}
	if strings.ContainsFunc(access.Token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return Access{}, fault.Inputf("the Hetzner Cloud token holds a space or a character that no token has").
			Hintf("copy it again into HCLOUD_TOKEN")
	}
	return access, nil
}

// ConfigPath returns where the hcloud CLI keeps its contexts.
func ConfigPath() string {
	home, _ := os.UserHomeDir() // without one the file is not found
	return cmp.Or(os.Getenv("HCLOUD_CONFIG"), filepath.Join(home, ".config", "hcloud", "cli.toml"))
}

func contextToken() (string, error) {
	path := ConfigPath()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("HCLOUD_TOKEN is not set, and there is no %s", path)
	}
	if err == nil {
		data, err = input.Text(path, data)
	}
	if err != nil {
		return "", err
	}
	var config struct {
		Active   string `toml:"active_context"`
		Contexts []struct{ Name, Token string }
	}
	if err := toml.Unmarshal(data, &config); err != nil {
		// The parser's own message may quote a token.
		if syntax, ok := errors.AsType[toml.ParseError](err); ok {
			path = fmt.Sprintf("%s:%d", path, syntax.Position.Line)
		}
		return "", fmt.Errorf("%s: is not a configuration of the hcloud CLI", path)
	}
	name := cmp.Or(os.Getenv("HCLOUD_CONTEXT"), config.Active)
	for _, context := range config.Contexts {
		if token := strings.TrimSpace(context.Token); context.Name == name && token != "" {
			return token, nil
		}
	}
	return "", fmt.Errorf("HCLOUD_TOKEN is not set, and %s has no token for the context %q", path, name)
}
