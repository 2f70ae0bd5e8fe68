package doctor

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

const (
	firstInPlaceMinor = 12
	inPlaceNeeds      = "in-place updates, which change a machine without re-imaging it. They need the alpha feature gate InPlaceUpdates%s and an " +
		"update extension, which neither Cluster API nor CAPH ships; with maxSurge: 1 they still create a spare Machine first."
)

var controllerImage = regexp.MustCompile(`cluster-api-controller[\w-]*:(v1\.(\d+)[\w.+-]*)`)

func (e *examination) inPlaceUpdates(controllers []kube.Object) {
	i := slices.IndexFunc(e.Groups, (*objects.Group).BareMetal)
	if i < 0 {
		return
	}
	for _, o := range controllers {
		var doc struct {
			Spec struct {
				Template struct {
					Spec struct {
						Containers []struct {
							Image string   `json:"image"`
							Args  []string `json:"args"`
						} `json:"containers"`
					} `json:"spec"`
				} `json:"template"`
			} `json:"spec"`
		}
		_ = kube.Decode(o, &doc) // what cannot be read names no version
		for _, c := range doc.Spec.Template.Spec.Containers {
			version := controllerImage.FindStringSubmatch(c.Image)
			if version == nil {
				continue
			}
			gate := " (off here)"
			if strings.Contains(strings.Join(c.Args, " "), "InPlaceUpdates=true") {
				gate = " (on here)"
			}
			if minor, _ := strconv.Atoi(version[2]); minor >= firstInPlaceMinor {
				e.notef("Cluster API %s has "+inPlaceNeeds, version[1], gate)
			}
			return
		}
	}
	if e.Groups[i].Version() != "v1beta1" { // v1.11 or later
		e.notef("Cluster API v1.12 and later have "+inPlaceNeeds, "")
	}
}
