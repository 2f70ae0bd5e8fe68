package config

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"github.com/storagectl/storagectl/internal/fault"
)

// installimage learns all about an image from its file's name, and only once the server is in rescue.
var (
	installableEnding  = regexp.MustCompile(`\.(?:tar(?:\.(?:gz|bz2?|xz|zst))?|tgz|tbz2?|txz)$`)
	downloadableEnding = regexp.MustCompile(`\.(?:tar(?:\.(?:gz|bz2?|xz))?|tgz|tbz|txz)$`) // by CAPH
	imageArchitecture  = regexp.MustCompile(`-(?:32|64|i386|amd64|arm64)-`)
)

// ImageName is the name, without an ending, under which CAPH saves the image of a URL for installimage.
func (t Templates) ImageName(address string) string {
	name := downloadableEnding.ReplaceAllString(path.Base(address), "")
	if t == Templates1 {
		name, _, _ = strings.Cut(name, ".t")
	}
	return strings.NewReplacer(":", "-", "@", "-").Replace(name)
}

// CheckImages is for a run that may install a Robot server. Other commands do not need the images.
func (c *Cluster) CheckImages() error {
	var errs []error
	blamed := map[string]bool{}
	for _, g := range c.Groups() {
		field := g.Field + ".storage.imagePath"
		if !c.Has(field) {
			field = "storage.imagePath"
		}
		if cause := c.imageProblem(g.Storage.ImagePath); cause != "" && g.BareMetal() && !blamed[field] {
			blamed[field] = true
			errs = append(errs, fault.Inputf("%s: %s", c.Where(field), cause).
				Hintf("give a path or an address that ends like Ubuntu-2404-noble-amd64-mine.tar.gz"))
		}
	}
	return errors.Join(errs...)
}

// imageProblem returns "" for an image that can be installed. It shows no URL, which may hold a password.
func (c *Cluster) imageProblem(source string) string {
	name, oci := path.Base(source), strings.HasPrefix(source, "oci://")
	byCAPH := c.ClusterAPI != nil && !strings.HasPrefix(source, "/")
	switch {
	case byCAPH && strings.Contains(source, "&"):
		return `CAPH passes the address to a shell without quotes, which cuts it off at the "&"`
	case byCAPH && !oci && !downloadableEnding.MatchString(source):
		return "CAPH downloads only from an address that ends in " +
			".tar, .tar.gz, .tgz, .tar.bz, .tar.bz2, .tbz, .tar.xz or .txz"
	case byCAPH:
		name = c.ClusterAPI.Templates.ImageName(source)
	case oci:
		return "installimage cannot fetch an oci:// address"
	case !installableEnding.MatchString(name):
		return "installimage unpacks only a file that ends in " +
			".tar, .tar.gz, .tgz, .tar.bz, .tar.bz2, .tbz, .tbz2, .tar.xz, .txz or .tar.zst"
	}
	shown, _, _ := strings.Cut(name, "?")
	if !imageArchitecture.MatchString(name) {
		return fmt.Sprintf("installimage reads the architecture from the image's name, "+
			"and %q holds neither -amd64- nor -arm64-", shown)
	}
	if system := distribution(name); system != "ubuntu" && system != "debian" {
		return fmt.Sprintf("installimage takes %q for another system because of the %q in it, "+
			"and nodes need Ubuntu or Debian",
			shown, system)
	}
	return ""
}

// distribution looks for installimage's words in installimage's order.
func distribution(name string) string {
	for _, word := range []string{"suse", "centos", "ubuntu", "arch", "rocky", "alma", "rhel"} {
		if strings.Contains(fold(name), word) {
			return word
		}
	}
	return "debian"
}
