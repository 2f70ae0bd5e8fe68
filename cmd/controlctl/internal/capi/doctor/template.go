package doctor

import (
	"fmt"
	"slices"
	"strings"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/capi/objects"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

// templates checks each group's machine template. All of one template's findings have the same fix,
// since each fix costs a rollout.
func (e *examination) templates() {
	for _, g := range e.Groups {
		t := g.Template
		if t == nil {
			continue
		}
		changes := kube.Patch{}
		_, refused := t.Selector.OfCAPH()
		var selectorAdvice string
		if len(refused) > 0 {
			selectorAdvice = correctSelector(t.Selector, changes)
		}
		if t.SkipCheckDisk {
			changes["skipCheckDisk"] = false
		}
		if len(changes) == 0 {
			continue
		}
		advice, fix := e.setTemplate(g, changes)
		advice = fmt.Sprintf(" A template cannot be edited, so the fix gives %s a new one, which re-images all "+
			"its machines.%s", g.Name, advice)
		if len(refused) > 0 {
			message := fmt.Sprintf("CAPH cannot parse %q in its hostSelector, ", refused[0]) +
				fmt.Sprintf("and its webhook refuses every new machine of %s.", g.Name)
			e.add("invalid-selector", Error, t.Object, message+selectorAdvice+advice, fix).curedByUpgrade()
		}
		if t.SkipCheckDisk {
			message := fmt.Sprintf("skipCheckDisk is true, so CAPH installs the machines of %s even on dying disks. ", g.Name) +
				`"controlctl host unblock" accepts a harmless warning for one host instead.`
			e.add("skip-check-disk", Warning, t.Object, message+advice, fix)
		}
	}
}

// correctSelector puts a hostSelector into changes. It never drops a term, which would select other groups' hosts.
func correctSelector(s objects.Selector, changes kube.Patch) (advice string) {
	s.Expressions = slices.Clone(s.Expressions)
	for i, term := range s.Expressions {
		if strings.EqualFold(term.Operator, "DoesNotExist") {
			s.Expressions[i].Operator = "!"
		}
		if term.Values == nil {
			s.Expressions[i].Values = []string{} // the CRD requires the field
		}
	}
	_, refused := s.OfCAPH()
	if len(refused) > 0 {
		changes["hostSelector"] = ask("HOST_SELECTOR")
		return " Its operators are in, notin, exists, !, =, ==, !=, gt and lt. Set HOST_SELECTOR to the whole selector " +
			"that was meant, as JSON."
	}
	changes["hostSelector"] = s
	return ` It spells DoesNotExist as "!".`
}

// replaceTemplate copies the template under a new name, and points the group at the copy. kubectl makes
// the copy, since a postInstallScript may hold secrets that a printed command must not.
func (e *examination) replaceTemplate(g *objects.Group, changes kube.Patch) string {
	name := g.Template.Name + "-fixed"
	operations := []operation{{"add", "/metadata", kube.Patch{"name": name, "labels": g.Template.Labels}}}
	operations = append(operations, templateOperations(changes)...)
	duplicate := e.kubectl("patch", g.Template.Object, "--dry-run=client", "-o", "json", "--type=json") + " -p " +
		jsonWord(operations) + " | " + e.command(g.Namespace, "kubectl", "apply", "--server-side", "-f", "-")

	ref := []string{"spec", "template", "spec", "infrastructureRef", "name"}
	switch {
	case g.IsControlPlane() && g.Version() == "v1beta1":
		ref = []string{"spec", "machineTemplate", "infrastructureRef", "name"}
	case g.IsControlPlane():
		ref[1] = "machineTemplate"
	}
	return and(duplicate, e.patch(g.Object, kube.Patch{}.Set(name, ref...)))
}
