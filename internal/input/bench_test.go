package input_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/tier"
)

// BenchmarkRefuseFlatList gives a list of 20 MB to each flag that reads JSON or YAML.
func BenchmarkRefuseFlatList(b *testing.B) {
	const metal = "controlctl render -f examples/cluster-api.yaml "
	for _, form := range []struct{ name, open, item, close string }{
		{"digits", "[", "0,", "0]"}, {"numbers", "[", "1234567,", "0]"}, {"objects", "[\n", ` {"a": 1},` + "\n", "{}]"},
		{"strings", "[", `"` + strings.Repeat("x", 97) + `",`, "0]"}, {"yaml", "", "- 1\n", ""},
	} {
		dir, data := b.TempDir(), form.open+strings.Repeat(form.item, 20_000_000/len(form.item))+form.close
		for _, name := range []string{"machine.yaml", "1234567.json"} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(data), 0o600); err != nil {
				b.Fatal(err)
			}
		}
		expand := strings.NewReplacer("FILE", filepath.Join(dir, "machine.yaml"), "DIR", dir)
		for _, command := range [][2]string{
			{"report", "storagectl plan show --from FILE"}, {"images", "storagectl plan show --images DIR"},
			{"approvals", "storagectl plan show --from test/released/testdata/reports/1234567.json --approved FILE"},
			{"smartctl", "storagectl preflight --from FILE"}, {"failover", "storagectl failover --config FILE"},
			{"cluster", "controlctl placement -f FILE"}, {"dump", "controlctl doctor --from FILE"},
			{"hosts", metal + "--from FILE"}, {"reports", metal + "--reports DIR"},
		} {
			b.Run(form.name+"/"+command[0], func(b *testing.B) {
				words := strings.Fields(expand.Replace(command[1]))
				program := binary.Command{Path: binary.Build(b, words[0]), Dir: tier.Root(b), Env: []string{"XDG_STATE_HOME=" + dir}}
				said := program.Measure(b, words[1:]...).Want(b, 2).Stderr
				if !strings.Contains(said, dir) && !strings.Contains(said, "no registered host") {
					b.Fatalf("refused for another reason: %s", said)
				}
			})
		}
	}
}
