package dedicated

import (
	"cmp"
	"fmt"
	"regexp"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/internal/buildinfo"
)

// nowhere stands in manifests that are rendered without agent.url. Nobody can register the name.
const nowhere = "https://agent-url-is-not-set.invalid"

var (
	tagged = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[\w.-]+)?$`)
	// The endings of Go's pseudo-versions and of "git describe" between tags.
	untagged = regexp.MustCompile(`(\d{14}-[0-9a-f]{12}|-\d+-g[0-9a-f]+|-dirty)$`)
)

func isRelease(version string) bool {
	return tagged.MatchString(version) && !untagged.MatchString(version)
}

// Pin says which agent the nodes download, and warns of whatever is left open. A sum comes from the
// cluster file, else from a local agent of that very version.
func (a Agents) Pin(c *config.Cluster) (pin cloudinit.Agent, warnings []string) {
	if !c.RunsAgent() {
		return pin, nil
	}
	wanted := c.Agent
	pin = cloudinit.Agent{URL: cmp.Or(wanted.URL, nowhere), Version: cmp.Or(wanted.Version, buildinfo.Version())}
	if wanted.Version == "" && !isRelease(pin.Version) {
		pin.Version = "latest"
		warnings = append(warnings, `this is a development build of controlctl, so nodes download the "latest" storagectl; `+
			`set agent.version to pin one`)
	}
	sum := func(arch, given string) string {
		local := a[arch]
		if local.Version != pin.Version {
			return given
		}
		if given != "" && given != local.SHA256 {
			warnings = append(warnings, fmt.Sprintf("agent.sha256 for %s is not the checksum of %s, which has that version; "+
				"nodes use agent.sha256", arch, local.Path))
		}
		return cmp.Or(given, local.SHA256)
	}
	pin.SHA256AMD64, pin.SHA256ARM64 = sum("x86_64", wanted.SHA256.AMD64), sum("arm64", wanted.SHA256.ARM64)
	open := "x86_64 or arm64"
	switch {
	case pin.SHA256AMD64 != "" && pin.SHA256ARM64 != "":
		return pin, warnings
	case pin.SHA256AMD64 != "":
		open = "arm64"
	case pin.SHA256ARM64 != "":
		open = "x86_64"
	}
	return pin, append(warnings, fmt.Sprintf("no SHA-256 is known for storagectl %s for %s, so such a node trusts the checksums.txt "+
		"beside the download; set agent.sha256, or pass that release with --agent", pin.Version, open))
}
