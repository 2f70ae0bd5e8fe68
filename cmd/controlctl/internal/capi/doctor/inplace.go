package doctor

import (
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

const (
	firstInPlaceMinor = 12
	inPlaceNeeds      = "in-place updates, which change a machine without re-imaging it. " +
		"They need the alpha feature gate InPlaceUpdates%s and an update extension, which neither " +
		"Cluster API nor CAPH ships; with maxSurge: 1 they still create a spare Machine first."
)

func (e *examination) inPlaceUpdates(controllers []kube.Object) {
	i := slices.IndexFunc(e.Groups, (*objects.Group).BareMetal)
	if i < 0 {
		return
	}
	release, args := controller(controllers, controllerImage)
	if release != nil {
		gate := " (off here)"
		if strings.Contains(strings.Join(args, " "), "InPlaceUpdates=true") {
			gate = " (on here)"
		}
		if release.Minor() >= firstInPlaceMinor {
			e.notef("Cluster API v%s has "+inPlaceNeeds, release, gate)
		}
		return
	}
	if e.Groups[i].Version() != "v1beta1" { // v1.11 or later
		e.notef("Cluster API v1.12 and later have "+inPlaceNeeds, "")
	}
}
