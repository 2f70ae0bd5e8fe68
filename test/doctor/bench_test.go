package doctor_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/kubelab"
)

// fleet has a Machine and a HetznerBareMetalMachine for each host, and a finding on every tenth.
func fleet(hosts int) *world {
	w := healthy("v1beta2", hosts-3)
	// A real host lists some 150 CPU flags, which is much of its size.
	w.Detailed, w.CPUFlags = true, strings.Join(slices.Repeat([]string{"flag"}, 150), ", ")
	for i := 0; i < len(w.Hosts); i += 10 {
		w.Hosts[i].Annotations[wipeDisk] = "all"
	}
	return w
}

// kubectlDump saves the world as "kubectl get -o yaml" prints it.
func kubectlDump(b *testing.B, w *world) string {
	var dump strings.Builder
	for document := range strings.SplitSeq(w.documents(b), "\n---\n") {
		dump.Write(must(yaml.JSONToYAML(fmt.Appendf(nil, "[%s]", must(yaml.YAMLToJSON([]byte(document)))))))
	}
	return writeFile(b, "apiVersion: v1\nitems:\n"+dump.String()+"kind: List\n")
}

func BenchmarkDoctorDump(b *testing.B) {
	for _, hosts := range []int{1000, 10_000} {
		b.Run(fmt.Sprint(hosts, "-hosts"), func(b *testing.B) {
			path := kubectlDump(b, fleet(hosts))
			offline(b, "").Measure(b, "doctor", "--from", path).Want(b, 3, fmt.Sprint(hosts/10, " errors and 0 warnings"))
			b.ReportMetric(float64(must(os.Stat(path)).Size())/1e6, "dump-MB")
		})
	}
}

func BenchmarkDoctor1000HostsLive(b *testing.B) {
	lab, w := kubelab.Start(b), fleet(1000)
	lab.InstallCRDs(b, w.Version)
	w.create(b, lab)
	controlctl := binary.Command{Path: binary.Build(b, "controlctl"), Env: lab.Env(b)}
	reads := calls(b, lab, "LIST|GET", func() { controlctl.Measure(b, "doctor").Want(b, 3, "100 errors and 0 warnings") })
	b.ReportMetric(float64(reads)/float64(b.N), "lists/op")
}
