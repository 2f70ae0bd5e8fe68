package config

import (
	"cmp"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/internal/kubeversion"
	"github.com/storagectl/storagectl/internal/text"
)

// checker fills in defaults, normalises values and collects mistakes, section by section.
type checker struct {
	*Cluster
	rules    cloudRules
	problems input.Problems
	blamed   map[string]bool
}

// problem records a mistake, unless it follows from one in the same field or in one around it.
func (k *checker) problem(field, format string, args ...any) {
	for f := field; f != ""; f = parent(f) {
		if k.blamed[f] {
			return
		}
	}
	k.blamed[field] = true
	k.problems = append(k.problems, input.Problem{Line: k.source.line(field), Field: field, Message: fmt.Sprintf(format, args...)})
}

func (k *checker) warn(field, format string, args ...any) {
	k.Warnings = append(k.Warnings, k.Where(field)+": "+fmt.Sprintf(format, args...))
}

// forbid reports each of the fields under prefix that the file sets.
func (k *checker) forbid(prefix, why string, fields ...string) {
	for _, field := range fields {
		if k.source.has(prefix + field) {
			k.problem(prefix+field, "%s", why)
		}
	}
}

// match checks a value that must be there against a pattern, which want describes.
func (k *checker) match(field, value string, pattern *regexp.Regexp, want string) {
	switch {
	case value == "":
		k.problem(field, "missing; want %s", want)
	case !pattern.MatchString(value):
		k.problem(field, "want %s, found %q", want, value)
	}
}

// oneOf gives value the spelling of the choice that it matches in any letter case.
func oneOf[T ~string](k *checker, field string, value *T, choices ...T) {
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
		if fold(names[i]) == fold(string(*value)) {
			*value = choice
			return
		}
	}
	want := strings.Join(names, ", ")
	if len(names) > 1 {
		want = "one of " + want
	}
	switch near := text.Nearest(string(*value), names); {
	case *value == "":
		k.problem(field, "missing; want %s", want)
	case near != "":
		k.problem(field, "unknown value %q; did you mean %q?", *value, near)
	default:
		k.problem(field, "want %s, found %q", want, *value)
	}
	*value = choices[0] // so that what inherits it is not blamed as well
}

func fold(s string) string { return strings.ToLower(strings.TrimSpace(s)) }

func unique[T comparable](values []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(values, func(v T) bool {
		defer func() { seen[v] = true }()
		return seen[v]
	})
}

var (
	// The limit leaves room for the suffixes of host names and labels.
	clusterName = regexp.MustCompile(`^[a-z0-9](?:[a-z0-9-]{0,38}[a-z0-9])?$`)
	word        = regexp.MustCompile(`^[A-Za-z0-9][\w.-]{0,127}$`)
	version     = regexp.MustCompile(`^v?(\d{1,3}\.\d{1,3})(\.\d{1,3}(?:-[0-9a-z.-]+)?)?$`)
	release     = regexp.MustCompile(`^(?:latest|v\d+\.\d+\.\d+[\w.+-]*)$`)
	fullVersion = regexp.MustCompile(`^\d+\.\d+\.\d+$`)
	sha256      = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

const clusterRule = "at most 40 letters, digits and inner dashes"

func (k *checker) cluster() {
	oneOf(k, "apiVersion", &k.APIVersion, APIVersion)
	oneOf(k, "kind", &k.Kind, "Cluster")
	k.Name = fold(k.Name)
	k.match("name", k.Name, clusterName, clusterRule)
	k.Provisioner = cmp.Or(k.Provisioner, "clouster")
	k.match("provisioner", k.Provisioner, labelName, labelRule)
	k.chooseCloud()
	k.defaultStorage()
	k.storage("storage", &k.Storage.Storage)
	k.groups()
	k.hosts()
	k.manager()
	k.agent()
	k.network()
	k.vSwitch()
	k.kubernetes()
	k.nodeSettings()
	k.addons()
	k.forbidUnmanaged()
	k.rules.whole()
}

func (k *checker) agent() {
	a := &k.Agent
	a.URL = strings.TrimRight(strings.TrimSpace(a.URL), "/")
	if a.URL != "" {
		// The message leaves the value out, since it may hold a password.
		u, err := url.Parse(a.URL)
		if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil ||
			strings.ContainsAny(a.URL, "?# ") {
			k.problem("agent.url", "want an http or https address with no credentials, query or spaces")
		}
	}
	a.Version = strings.TrimSpace(a.Version)
	if a.Version != "" {
		a.Version = strings.TrimLeft(a.Version, "vV")
		if fold(a.Version) == "latest" {
			a.Version = "latest"
		} else {
			a.Version = "v" + a.Version
		}
		k.match("agent.version", a.Version, release, "a release such as v0.1.0, or latest")
	}
	for arch, sum := range map[string]*string{"amd64": &a.SHA256.AMD64, "arm64": &a.SHA256.ARM64} {
		*sum = strings.TrimPrefix(fold(*sum), "sha256:")
		if *sum != "" {
			k.match("agent.sha256."+arch, *sum, sha256, "64 hex digits")
		}
	}
}

func (k *checker) kubernetes() {
	kube := &k.Kubernetes
	k.match("kubernetes.version", fold(kube.Version), version, "a version such as v1.34.3")
	if parts := version.FindStringSubmatch(fold(kube.Version)); parts != nil {
		kube.Version = "v" + parts[1] + cmp.Or(parts[2], ".0")
		if parts[2] == "" {
			k.warn("kubernetes.version", "names no patch release, so %s is used", kube.Version)
		}
	}
	if kubeversion.IsNewer(kube.Version) {
		k.warn("kubernetes.version", "%s is newer than any release that this controlctl knows; "+
			"check the number, or update controlctl", kube.Version)
	}
	kube.ContainerdVersion = strings.TrimPrefix(fold(kube.ContainerdVersion), "v")
	if kube.ContainerdVersion != "" {
		k.match("kubernetes.containerdVersion", kube.ContainerdVersion, fullVersion, "a version such as 2.1.4")
	}
	k.endpoint()
	k.clusterRanges()
}
