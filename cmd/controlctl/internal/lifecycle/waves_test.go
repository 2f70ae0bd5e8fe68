package lifecycle

import (
	"strings"
	"testing"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kubeadm"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
)

func TestWhichNodesAreAwayTogether(t *testing.T) {
	// A name's letter is its kind: m for a master, a and b for availability groups, c for Ceph, w for none of these.
	var changes []*kubeadm.Change
	for name := range strings.FieldsSeq("m0 m1 a0 a1 b0 b1 c0 c1 w0 w1 w2") {
		n := &kubeadm.Seen{}
		n.Name, n.Role, n.AvailabilityGroup = name, placement.Worker, strings.Trim(name[:1], "mcw")
		if name[0] == 'm' {
			n.Role = placement.Master
		}
		changes = append(changes, &kubeadm.Change{Seen: n})
	}
	for size, want := range map[int]string{
		1: "m0|m1|a0|a1|b0|b1|c0|c1|w0|w1|w2", 3: "m0|m1|a0b0c0|a1b1c1|w0w1w2", 20: "m0|m1|a0b0c0w0w1w2|a1b1c1",
	} {
		var got []string
		for _, wave := range waves(changes, size, func(node string) bool { return node[0] == 'c' }) {
			names := ""
			for _, c := range wave {
				names += c.Name
			}
			got = append(got, names)
		}
		if strings.Join(got, "|") != want {
			t.Errorf("with %d at once: got %q, want %s", size, got, want)
		}
	}
}
