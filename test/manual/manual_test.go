// Package manual keeps the README and the pages under docs true.
package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/tier"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pages returns each page's text by its path from the top of the checkout.
func pages(t *testing.T) map[string]string {
	t.Helper()
	root := os.DirFS(tier.Root(t))
	paths, err := fs.Glob(root, "docs/*.md")
	must(t, err)
	all := map[string]string{}
	for _, path := range append(paths, "README.md") {
		data, err := fs.ReadFile(root, path)
		must(t, err)
		all[path] = string(data)
	}
	return all
}

var (
	link        = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^a-z0-9 _-]`)
	// commandLine finds a command at the start of a line, behind a pipe or in backquotes, up to the shell's own syntax.
	commandLine = regexp.MustCompile("(?m)(?:^|`|\\| |^sudo |^\\$ |&& )((?:storagectl|controlctl) [a-z][^`|&>#\n\\\\'\"\\[]*)")
	fenced      = regexp.MustCompile("(?s)```text\n.*?```")
	placeholder = regexp.MustCompile(` ID( |$)`)
	groupUsage  = regexp.MustCompile(`(?m)^  (.*) \[command\]$`)
	subcommand  = regexp.MustCompile(`(?m)^  ([a-z][a-z-]*)  +[A-Z]`)
)

func TestLinksLeadSomewhere(t *testing.T) {
	all := pages(t)
	for path, page := range all {
		if path != "README.md" && !strings.Contains(all["README.md"], "("+path+")") {
			t.Errorf("the README does not list %s", path)
		}
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			target := path
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(path), match[1])
			}
			anchored := match[2] == "" || slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), func(h []string) bool {
				return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == match[2]
			})
			if _, err := os.Stat(filepath.Join(tier.Root(t), target)); err != nil || !anchored {
				t.Errorf("%s: %s leads nowhere", path, match[0])
			}
		}
	}
}

// TestEveryCommandLineParses has the programs check each command and flag; --help keeps them from acting.
func TestEveryCommandLineParses(t *testing.T) {
	seen := map[string]bool{}
	for path, page := range pages(t) {
		for _, match := range commandLine.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
			words := strings.Fields(placeholder.ReplaceAllString(match[1], " 1234567$1"))
			if line := strings.Join(words, " "); !seen[line] {
				seen[line] = true
				if problem := checkCommandLine(t, words); problem != "" {
					t.Errorf("%s: %s: %s", path, line, problem)
				}
			}
		}
	}
	for _, wrong := range []string{"controlctl host nosuch", "controlctl host --help nosuch", "controlctl nosuch", "controlctl host rescan 1 --nosuch"} {
		if checkCommandLine(t, strings.Fields(wrong)) == "" {
			t.Errorf("%s passes", wrong)
		}
	}
	if len(seen) < 40 {
		t.Errorf("found only %d command lines", len(seen))
	}
}

// checkCommandLine says what a program has against a command line.
func checkCommandLine(t *testing.T, words []string) string {
	words = slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "--help" })
	firstFlag := slices.IndexFunc(append(slices.Clone(words), "-"), func(word string) bool { return strings.HasPrefix(word, "-") })
	result := binary.Command{Path: binary.Build(t, words[0])}.Run(t, slices.Insert(slices.Clone(words), firstFlag, "--help")[1:]...)
	// For a command that does not exist, the help is that of the group above it.
	if group := groupUsage.FindStringSubmatch(result.Stdout); group != nil {
		if named := len(strings.Fields(group[1])); named < firstFlag {
			return "there is no command " + words[named]
		}
	}
	if result.Code != 0 && !strings.Contains(result.Stderr, "flag needs an argument") {
		return result.Stderr
	}
	return ""
}

func TestEveryCommandIsListed(t *testing.T) {
	page := pages(t)["docs/commands.md"]
	var check func(program string, path ...string)
	check = func(program string, path ...string) {
		_, help, _ := strings.Cut(binary.Command{Path: binary.Build(t, program)}.Run(t, append(path, "--help")...).Want(t, 0).Stdout, "Available Commands:")
		for _, match := range subcommand.FindAllStringSubmatch(help, -1) {
			command := append(slices.Clone(path), match[1])
			if match[1] != "help" && !strings.Contains(page, "`"+strings.Join(command, " ")) {
				t.Errorf("docs/commands.md lacks %s %s", program, command)
			}
			if match[1] == "plan" || match[1] == "host" {
				check(program, command...)
			}
		}
	}
	check("storagectl")
	check("controlctl")
}

// TestAbbreviationsAreSpelledOut wants the explanation within a few words of the first use in a page's prose.
func TestAbbreviationsAreSpelledOut(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	for path, page := range pages(t) {
		prose := strings.Join(strings.Fields(code.ReplaceAllString(page, "")), " ")
		for short, long := range map[string]string{"CAPH": "Cluster API Provider Hetzner", "OSD": "storage daemon", "WWN": "World Wide Name"} {
			if at := strings.Index(prose, short); at >= 0 && !strings.Contains(prose[:min(at+50, len(prose))], long) {
				t.Errorf("%s uses %s before it says %q", path, short, long)
			}
		}
	}
}

func TestTheArchitectureMatchesTheTree(t *testing.T) {
	_, tables, _ := strings.Cut(pages(t)["docs/architecture.md"], "## Packages")
	tables, _, _ = strings.Cut(tables, "\n## ")
	const control = "cmd/controlctl/internal"
	root, listed, prefix := os.DirFS(tier.Root(t)), map[string]bool{}, ""
	for line := range strings.Lines(tables) {
		if strings.HasPrefix(line, "Within `"+control) {
			prefix = control + "/"
		}
		if !strings.HasPrefix(line, "| `") {
			continue
		}
		for name := range strings.SplitSeq(strings.Split(line, "|")[1], ",") {
			folder := prefix + strings.Trim(name, " `")
			listed[folder] = true
			if _, err := fs.Stat(root, folder); err != nil {
				t.Errorf("docs/architecture.md lists a folder that is gone: %v", err)
			}
		}
	}
	packages := binary.Command{Path: "go", Dir: tier.Root(t)}.Run(t, "list", "-find", "./...").Want(t, 0).Stdout
	for path := range strings.FieldsSeq(packages) {
		folder := strings.TrimPrefix(path, "github.com/storagectl/storagectl/")
		if !listed[folder] && !strings.HasPrefix(folder, "test/") {
			t.Errorf("docs/architecture.md lacks %s", folder)
		}
	}
}

func exampleMachine(t *testing.T, attached ...image.Disk) *image.Machine {
	t.Helper()
	m := &image.Machine{Dir: t.TempDir(), NICMbps: 1000, Disks: attached}
	must(t, m.Install(image.UEFI, 80, 0, 1))
	return m
}

// TestTheNodePagesCommandsRun runs the shell blocks about one node, with images in the live machine's place.
func TestTheNodePagesCommandsRun(t *testing.T) {
	all, agent := pages(t), binary.Build(t, "storagectl")
	block := regexp.MustCompile("(?s)```sh\n((?:sudo )?storagectl .*?)```")
	for _, path := range []string{"docs/plan.md", "docs/kubeaid.md"} {
		blocks := block.FindAllStringSubmatch(all[path], -1)
		if len(blocks) == 0 {
			t.Errorf("%s has no commands", path)
		}
		for _, match := range blocks {
			m := exampleMachine(t, image.NVMe(0), image.NVMe(1))
			script := `sudo() { "$@"; }; storagectl() { "$AGENT" "$@" --images .; }` + "\n" + match[1]
			binary.Command{Path: "sh", Dir: m.Dir, Env: []string{"AGENT=" + agent}}.Run(t, "-ec", script).Want(t, 0, "created ZFS partition 5")
		}
	}
}
