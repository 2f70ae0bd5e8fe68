package edits

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/test/clusterfile"
)

func TestEveryKeyHasAClass(t *testing.T) {
	inGroup := strings.NewReplacer("controlPlane.", groupPrefix, "workers.[].", groupPrefix)
	unseen := rows()
	for _, key := range clusterfile.Keys(t) {
		covers := func(r row) bool { return strings.HasPrefix(inGroup.Replace(key.Path)+".", r.key+".") }
		if !slices.ContainsFunc(rows(), covers) {
			t.Errorf("%s has no class; add a row to classes.go that says what an edit does to a live cluster", key.Path)
		}
		unseen = slices.DeleteFunc(unseen, covers)
	}
	for _, r := range unseen {
		t.Errorf("classes.go has %s, and the schema has not", r.key)
	}
}

// Live clusters carry these labels, so another spelling would read as an edit on each of them.
func TestRecordsKeepTheirSpelling(t *testing.T) {
	c, err := config.Parse("cluster.yaml", []byte(`
apiVersion: storagectl/v1
kind: Cluster
name: acme
kubernetes: {version: v1.34.3, managedBy: controlctl, certSANs: [b.example.com, a.example.com]}
hcloud: {location: fsn1}
controlPlane: {count: 1, serverType: cx33, labels: {b: "2", a: "1"}, taints: [{key: k, effect: NoSchedule}]}
addons: [{name: flannel, values: {a: [1, 2]}}]
`))
	if err != nil {
		t.Fatal(err)
	}
	want := Record{
		"file.kubernetes.managedBy": "controlctl", "file.kubernetes.port": "6443", "file.kubernetes.endpoint": "",
		"file.kubernetes.podRange": "10.244.0.0_16", "file.kubernetes.schedulableMasters": "true", "file.group.locations": "fsn1",
		"file.kubernetes.certSANs": "sha256-92c7f247bd1e", "file.group.labels": "sha256-01a236b40406",
		"file.group.taints": "sha256-7c8e7f622121", "file.addons": "sha256-831e0ed5f38a",
	}
	got := Stamp(c, config.ControlPlaneName)
	if !got.Has(want) {
		t.Errorf("(-want +got):\n%s", cmp.Diff(got.With(want), got))
	}
}
