package released

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
)

// servers are those of the files in testdata/clusters: three with two NVMe disks, three with hard drives as well,
// and one with a single disk.
func servers() []site.Spec {
	var specs []site.Spec
	for i := range int64(7) {
		spec := site.Spec{Server: robot.Server{Number: 1234567 + i}}
		switch {
		case i == 6:
			spec.Disks = []image.Disk{image.NVMe(0)}
		case i >= 3:
			spec.Disks = []image.Disk{image.HDD(0), image.HDD(1), image.NVMe(0), image.NVMe(1)}
		}
		specs = append(specs, spec)
	}
	return specs
}

// reports returns a folder for "render --reports".
func reports(t *testing.T) string {
	t.Helper()
	return golden(t, "reports", func(release programs, dir string) {
		for _, s := range servers() {
			m := &image.Machine{Dir: t.TempDir(), NICMbps: 1000, Disks: site.Disks(s.Number, s.Disks...)}
			must(t, m.Save())
			write(t, release.on(t, m, "report", "-o=json").Want(t, 0).Stdout, dir, fmt.Sprint(s.Number, ".json"))
		}
	})
}

// object is one rendered manifest.
type object struct {
	Kind       string
	Metadata   struct{ Name, Namespace string }
	StringData map[string]string `yaml:"stringData"`
	Spec       struct {
		RootDeviceHints struct {
			WWN  string
			RAID struct{ WWN []string }
		} `yaml:"rootDeviceHints"`
	}
	text string
}

// reimages reports whether a change to the object can re-image a machine.
func (o object) reimages() bool {
	return strings.HasSuffix(o.Kind, "Template") || o.Kind == "KubeadmControlPlane" || o.Kind == "MachineDeployment"
}

func objects(t *testing.T, manifests string) map[string]object {
	t.Helper()
	named := map[string]object{}
	for _, document := range strings.Split("\n"+manifests+"---\n", "\n---\n") {
		o := object{text: document}
		must(t, yaml.Unmarshal([]byte(document), &o))
		if o.Kind != "" {
			named[o.Kind+" "+o.Metadata.Namespace+"/"+o.Metadata.Name] = o
		}
	}
	return named
}

// sameMachines fails unless applying today's manifests over the released ones leaves every machine alone.
func sameMachines(t *testing.T, todays, released string) {
	t.Helper()
	got, want, templates := objects(t, todays), objects(t, released), 0
	for name, was := range want {
		switch is, found := got[name]; {
		case !found:
			t.Errorf("%s is no longer rendered", name)
		case was.reimages():
			equal(t, name, is.text, was.text)
			templates++
		default:
			equal(t, name+": rootDeviceHints", is.Spec, was.Spec)
			for key := range was.StringData {
				if is.StringData[key] == "" {
					t.Errorf("%s no longer has %s, which a machine may need", name, key)
				}
			}
		}
	}
	for name, is := range got {
		if _, known := want[name]; !known && is.reimages() {
			t.Errorf("%s is new", name)
		}
	}
	if templates == 0 {
		t.Error("the released manifests hold no template")
	}
}

func TestTemplatesStayByteForByte(t *testing.T) {
	t.Parallel()
	p, saved := today(t), reports(t)
	for _, generation := range []struct {
		folder, setting string
		files           []string
	}{
		{"manifests", "", []string{"example", "failover", "every-key", "cloud"}},
		{"manifests", ", templates: 1", []string{"failover"}},
		{"manifests-2", ", templates: 2", []string{"failover", "every-key-2", "cloud"}},
	} {
		for _, name := range generation.files {
			for _, version := range []string{"v1beta1", "v1beta2"} {
				t.Run(name+"-"+version+generation.setting, func(t *testing.T) {
					file := read(t, "testdata", "clusters", name+".yaml") +
						"clusterAPI: {version: " + version + generation.setting + "}\n"
					render := func(p programs) string {
						controlctl := binary.Command{Path: p.controlctl, Stdin: file}
						return controlctl.Run(t, "render", "-f=-", "--reports", saved, "--state-dir", t.TempDir()).
							Want(t, 0).Stdout
					}
					recorded := filepath.Join(generation.folder, name+"-"+version+".yaml")
					path := golden(t, recorded, func(release programs, path string) {
						write(t, render(release), path)
					})
					sameMachines(t, render(p), read(t, path))
				})
			}
		}
	}
}
