package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
	"github.com/storagectl/storagectl/internal/fault"
)

const machine = `apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  creationTimestamp: "2026-01-02T03:04:05Z"
  name: m-0
spec:
  clusterName: metal
`

func TestAListThatIsCutAnywhereIsRefused(t *testing.T) {
	item := "- " + strings.ReplaceAll(strings.TrimSpace(machine), "\n", "\n  ") + "\n"
	list := "apiVersion: v1\nitems:\n" + item + strings.Replace(item, "m-0", "m-1", 1) + "kind: List"
	for end := len("apiVersion: v1\ni"); end < len(list); end++ {
		if dump, err := kube.LoadDump(strings.NewReader(list[:end]), "-"); fault.CodeOf(err) != fault.BadInput {
			t.Errorf("read %d objects (%v) from:\n%s", len(dump), err, list[:end])
		}
	}
	if dump, err := kube.LoadDump(strings.NewReader(list), "-"); err != nil || len(dump) != 2 {
		t.Errorf("the whole list gave %d objects, %v", len(dump), err)
	}
}

func TestALastObjectThatEndsBeforeItsSpecIsRefused(t *testing.T) {
	for _, lost := range []string{"kind:", "metadata:", "  name:", "spec:", "  clusterName:"} {
		start, _, _ := strings.Cut(machine, lost)
		if _, err := kube.LoadDump(strings.NewReader(machine+"---\n"+start), "-"); !strings.Contains(fmt.Sprint(err), "cut short") {
			t.Errorf("without %q: %v", lost, err)
		}
	}
}
