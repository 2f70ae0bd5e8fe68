package doctor_test

import (
	"os"
	"strings"
	"testing"
)

func TestSavedDumps(t *testing.T) {
	const host, unstarted = "HetznerBareMetalHost/default/host-", `"controlPlaneRegions":["fsn1"],`
	for _, c := range []struct {
		file      string
		edit      []string
		want      string
		fix, note string
		says      []string
	}{
		{file: "speed-line", want: "error check-disk " + host + "2", says: []string{"In_the_past"},
			fix: "controlctl host unblock 1002"},
		{file: "stuck-host", want: "error host-stuck " + host + "1", says: []string{"registering", "has timed out"},
			fix: "host retry 1001"},
		{file: "stuck-host", edit: []string{":41", ":1"}, note: "CAPH will try again"},
		{file: "selector", want: "error surge-deadlock KubeadmControlPlane/default/masters", fix: `"maxSurge":0`},
		{file: "other-control-plane", note: "TalosControlPlane/default/masters was not checked"},
		{file: "other-control-plane", edit: []string{`"kind":"Cluster"`, `"kind":"Other"`},
			note: "TalosControlPlane/default/masters was not checked"},
		{file: "other-control-plane", edit: []string{"Talos", "Kubeadm", `"name":"masters","namespace"`,
			`"name":"x","namespace"`,
			`"maxSurge":1`, `"maxSurge":0`}, note: "KubeadmControlPlane/default/masters was not checked. It was not read"},
		{file: "skip-check", want: "warning skip-check-disk HetznerBareMetalMachineTemplate/default/metal",
			fix: "metal-fixed"},
		{file: "no-endpoint", want: "error no-endpoint HetznerCluster/default/shop",
			fix: `{"controlPlaneEndpoint":{"port":6443}}`},
		{file: "no-endpoint", edit: []string{`"enabled":true,`, ""}, want: "error no-endpoint HetznerCluster/default/shop"},
		{file: "no-endpoint", edit: []string{unstarted, `"controlPlaneEndpoint":{"port":6443},`}},
		{file: "no-endpoint", edit: []string{`"enabled":true,`, `"name":"existing",`}},
		{file: "no-endpoint", edit: []string{"KubeadmControlPlane", "KamajiControlPlane"}, note: "KamajiControlPlane"},
	} {
		t.Run(c.file, func(t *testing.T) {
			dump := strings.NewReplacer(c.edit...).Replace(string(must(os.ReadFile("testdata/dumps/" + c.file + ".json"))))
			r := examine(t, offline(t, dump), "--from", "-")
			testCase{want: c.want, says: c.says}.check(t, &world{}, r)
			if c.want != "" && !strings.Contains(r.Findings[0].Fix, c.fix) {
				t.Errorf("the fix lacks %q: %s", c.fix, r.Findings[0].Fix)
			}
			notes := strings.Join(r.Notes, "\n")
			if !strings.Contains(notes, c.note) || (notes == "") != (c.note == "") {
				t.Errorf("want a note with %q, found %q", c.note, notes)
			}
		})
	}
}

func TestHintDriftGoesByTheReleaseOfCAPH(t *testing.T) {
	w := healthy("v1beta2", 2)
	w.Hosts[3].Hints[0] = "0x5002"
	for release, severity := range map[string]string{"v1.0.7": "error", "v1.1.7": "error", "v1.1.8": "warning",
		"v1.2.0": "warning"} {
		controller := "\n---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: caph}\n" +
			`spec: {template: {spec: {containers: [{image: "example.com/syself/caph:` + release + `"}]}}}`
		r := examine(t, offline(t, w.documents(t)+controller), "--from", "-")
		testCase{want: severity + " hint-drift HetznerBareMetalHost/host-1003"}.check(t, w, r)
		if strings.Contains(r.Findings[0].Fix, "0x5000c5000001003a") {
			t.Errorf("the fix brings back the disk that was taken out: %s", r.Findings[0].Fix)
		}
	}
}
