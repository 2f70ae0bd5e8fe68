package doctor_test

import (
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
)

// thousandHosts has a Machine and a HetznerBareMetalMachine for each host, and a finding on every tenth.
func thousandHosts() *world {
	w := healthy("v1beta2", 997)
	// A real host lists some 150 CPU flags, which is much of its size.
	w.Detailed, w.CPUFlags = true, strings.Join(slices.Repeat([]string{"flag"}, 150), ", ")
	for i := 0; i < len(w.Hosts); i += 10 {
		w.Hosts[i].Annotations[wipeDisk] = "all"
	}
	return w
}

// findAll also reports controlctl's CPU time, which a busy machine distorts far less than the clock's.
func findAll(b *testing.B, controlctl binary.Command, args ...string) {
	cpu := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage); err != nil {
			b.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := cpu()
	for b.Loop() {
		if n := len(examine(b, controlctl, args...).Findings); n != 100 {
			b.Fatalf("%d findings, want 100", n)
		}
	}
	b.ReportMetric((cpu()-before).Seconds()/float64(b.N), "cpu-s/op")
}

func BenchmarkDoctor1000HostsDump(b *testing.B) {
	var items []string
	for document := range strings.SplitSeq(thousandHosts().documents(b), "\n---\n") {
		items = append(items, string(must(yaml.YAMLToJSON([]byte(document)))))
	}
	// As kubectl prints it.
	dump := must(yaml.JSONToYAML([]byte(`{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(items, ",") + "]}")))
	findAll(b, offline(b, ""), "--from", writeFile(b, string(dump)))
	b.ReportMetric(float64(len(dump))/1e6, "dump-MB")
}

func BenchmarkDoctor1000HostsLive(b *testing.B) {
	lab, w := kubelab.Start(b), thousandHosts()
	lab.InstallCRDs(b, w.Version)
	w.create(b, lab)
	controlctl := binary.Command{Path: binary.Build(b, "controlctl"), Env: lab.Env(b)}
	reads := calls(b, lab, "LIST|GET", func() { findAll(b, controlctl) })
	b.ReportMetric(float64(reads)/float64(b.N), "lists/op")
}
