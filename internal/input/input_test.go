package input_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"

	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/internal/input"
)

type sample struct {
	WWN     string `json:"wwn"`
	Version string `json:"version"`
	Size    int64  `json:"size"`
	Rota    bool   `json:"rota"`
}

func TestEveryFormGivesTheSameValue(t *testing.T) {
	const (
		asYAML = "wwn: 0x5000c500a0000002\nversion: 1.30\nsize: 512110190592\nrota: true\n"
		asJSON = "{\n\t\"wwn\": \"0x5000c500a0000002\", \"version\": \"1.30\",\n\t\"size\": 512110190592, \"rota\": true\n}\n"
	)
	forms := map[string]string{
		"quoted numbers":  `{"wwn": "0x5000c500a0000002", "version": 1.30, "size": "512110190592", "rota": "1"}`,
		"exponent":        `{"wwn": "0x5000c500a0000002", "version": 1.30, "size": 5.12110190592e+11, "rota": 1}`,
		"flow":            `{wwn: 0x5000c500a0000002, version: 1.30, size: 512110190592, rota: yes,}`,
		"merge":           "base: &b {size: 1, rota: true}\n<<: *b\nwwn: 0x5000c500a0000002\nversion: 1.30\nsize: 512110190592\n",
		"json comments":   "// saved\n/* by\nhand */" + asJSON + "# end",
		"empty documents": "---\n# nothing\n---\n" + asYAML + "---\n",
	}
	for kind, plain := range map[string]string{"yaml": asYAML, "json": asJSON} {
		utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, "\n", "\r\n"))
		if err != nil {
			t.Fatal(err)
		}
		forms[kind] = plain
		forms[kind+" crlf"] = strings.ReplaceAll(plain, "\n", "\r\n")
		forms[kind+" fenced"] = "```" + kind + "\n" + plain + "```\n"
		forms[kind+" bom"] = "\ufeff" + plain
		forms[kind+" utf-16"] = utf16
		for _, prompt := range []string{
			"$ ", "# ", "root@rescue ~ # ", "me@box:~$ ", "[root@n1 ~]# ", `PS C:\Users\me> `, "(venv) me@mac ~ % ",
			`C:\Users\me>`, "[12:01:02] me@box:~$ ", "\x1b]0;me@box: ~\a\x1b[01;32mme@box\x1b[00m:~$ ",
			"me@box MINGW64 ~/infra (main)\n$ ", "~/infra on main\n❯ ", "┌──(root㉿box)-[~]\n└─# ",
			"bash-5.2$ ", "box:~# ", "mac:~ me$ ", "/ # ", "~/infra % ", "box% ", "➜  infra ", "PS /home/me> ", "> ",
		} {
			forms[kind+" after "+prompt] = prompt + "lsblk -J\n" + plain + prompt
		}
		forms[kind+" after sudo"] = "$ sudo lsblk -J\n[sudo] password for me: \n" + plain
		forms[kind+" after a long command"] = "$ lsblk \\\n    -J \\\n    -b\n" + plain
		forms[kind+" over ssh"] = "$ ssh -t n1 lsblk -J\n" + plain + "Connection to n1 closed.\n"
	}
	want := sample{WWN: "0x5000c500a0000002", Version: "1.30", Size: 512110190592, Rota: true}
	for name, form := range forms {
		docs, err := input.Parse("f", []byte(form))
		if err != nil || len(docs) != 1 {
			t.Errorf("%s: %d documents, %v", name, len(docs), err)
			continue
		}
		var got sample
		if err := input.Decode(docs[0], &got).Err("f"); err != nil || got != want {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x]\n")
	for i := 1; i < 60; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	longAliases := "[&a " + strings.Repeat("x", 100_000) + strings.Repeat(", *a", 1000) + "]"
	for data, want := range map[string]string{
		"":                         "f is empty",
		"{\n\"a\": [1,\n":          "cut short after line 2",
		"{\n\"a\": 1}}":            "line 2",
		"a: 1\nb: \xe9\n":          "f:2: the text is neither UTF-8 nor UTF-16",
		"\x7fELF\x02\x01\x00":      "not a text file",
		"a\x00:\x00 \x001\x00":     "UTF-16 without a byte-order mark",
		"a: 1\n$ cat more\nb: 2\n": "could not find expected ':'",
		"apiVersion: v1\nitems:\n- kind: Machine\n":           "the list that starts on line 1 is cut short",
		"apiVersion: v1\nitems: []\nkind: Li":                 "the list that starts on line 1 is cut short",
		"kind: Machine\n---\napiVersion: clus":                "the object on line 3 is cut short",
		"[" + strings.Repeat("1,", input.MaxItems) + "1]":     "a list is longer than the limit of 250000",
		"a: [" + strings.Repeat("1,", input.MaxItems+1) + "]": "a list is longer than the limit of 250000",
		"a:\n" + strings.Repeat("  - 1\n", input.MaxItems+1):  "a list is longer than the limit of 250000",
		strings.Repeat("\n", input.MaxLines+1):                "more lines or commas than the limit",
		"a: &a [*a]":                                          "contains itself",
		bomb.String():                                         "aliases expand to more than the limit",
		longAliases:                                           "aliases expand to more than the limit of 16 MiB",
		"a: 1\nb 2\nme@box:~$ ":                               "could not find expected ':'",
		strings.Repeat("[", 100_000):                          "nested deeper than the limit of 100",
		strings.Repeat("- ", 200) + "x":                       "nested deeper than the limit of 100",
	} {
		_, err := input.Parse("f", []byte(data))
		if err == nil || !strings.Contains(err.Error(), want) || fault.CodeOf(err) != fault.BadInput {
			t.Errorf("%.30q: got %v, want %q", data, err, want)
		}
	}
}

func TestALineThatCouldBeASettingIsNeverDropped(t *testing.T) {
	for _, line := range []string{
		"firewall:ssh: [198.51.100.7/32]  # home", "firewall:ssh:[198.51.100.7/32] # home", "firewall:# home",
		"firewall.ssh = 198.51.100.7/32  # home", "firewall  # who may connect", "firewall >", "ssh 198.51.100.7 # home",
		"> firewall: {ssh: [198.51.100.7/32]}", "$ firewall:", "me@box:~$ firewall: {ssh: [198.51.100.7/32]}",
		`"firewall": {} # me@box`, "note: me@box:~$ ls", "  $ ls", "- me@box $ ls", "firewall：{ssh：[198.51.100.7/32]} # home",
	} {
		for _, text := range []string{line + "\na: 1\n", "a: 1\n" + line + "\n", "$ cat \\\n" + "firewall: 1\n"} {
			_, dropped, _ := input.ParsePasted("f", []byte(text))
			if slices.ContainsFunc(dropped, func(l input.TerminalLine) bool { return l.Text != `$ cat \` }) {
				t.Errorf("%q: dropped %+v", text, dropped)
			}
		}
	}
}

func TestASessionOfSeveralCommandsGivesEachOutput(t *testing.T) {
	const session = "$ TOKEN=secret smartctl -j /dev/sda\n{\n}\n\n$ smartctl -j /dev/sdb\n{}\n$ "
	docs, dropped, err := input.ParsePasted("f", []byte(session))
	if err != nil || len(docs) != 2 || docs[1].Line != 6 {
		t.Fatalf("%d documents, %v", len(docs), err)
	}
	want := []input.TerminalLine{{Number: 1, Text: "$ TOKEN"}, {Number: 5, Text: "$ smartctl -j /dev/sdb"}, {Number: 7, Text: "$"}}
	if diff := cmp.Diff(want, dropped); diff != "" {
		t.Error(diff)
	}
}

func TestAnInvisibleCauseIsNamed(t *testing.T) {
	for data, want := range map[string]string{
		"# pasted\na:\u00a01\nb: 2\n": "line 2 has a no-break space",
		"a:\n\tb: 1\n":                "line 2 is indented with a tab",
		"{\n\t\"a\": 1\n":             "check that it is complete",
	} {
		_, err := input.Parse("f", []byte(data))
		if hints := strings.Join(fault.HintsOf(err), ""); !strings.Contains(hints, want) {
			t.Errorf("%q: got %v, with the hint %q", data, err, hints)
		}
	}
}

func TestStrictDecodingReportsEveryMistake(t *testing.T) {
	docs, err := input.Parse("f", []byte("wnn: a\nsize: big\nrota: [1]\nsize: 2\n"))
	if err != nil {
		t.Fatal(err)
	}
	want := input.Problems{
		{Line: 1, Field: "wnn", Message: `unknown key; did you mean "wwn"?`},
		{Line: 2, Field: "size", Message: `want a number, found "big"`},
		{Line: 3, Field: "rota", Message: "want a single value, found a list"},
		{Line: 4, Field: "size", Message: "already given on line 2; keep one"},
	}
	if diff := cmp.Diff(want, input.DecodeStrict(docs[0], new(sample))); diff != "" {
		t.Error(diff)
	}
}

func TestATimeMayHaveASpaceButNeedsAZone(t *testing.T) {
	docs, err := input.Parse("f", []byte("- 2026-01-31T12:00:00Z\n- 2026-01-31 13:00:00+01:00\n- 2026-01-31 12:00:00\n"))
	if err != nil {
		t.Fatal(err)
	}
	var got []time.Time
	err = input.Decode(docs[0], &got).Err("f")
	if got[0].Unix() != 1769860800 || !got[1].Equal(got[0]) || !strings.HasPrefix(fmt.Sprint(err), "f:3: [2]: want a time") {
		t.Errorf("got %v, %v", got, err)
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"wwn": "x", "size": 1e3} // c`))
	f.Add([]byte("a: &a {size: 1}\n<<: [*a]\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		docs, err := input.Parse("f", data)
		if (err == nil) == (len(docs) == 0) {
			t.Fatalf("%d documents with error %v", len(docs), err)
		}
		for _, doc := range docs {
			input.Decode(doc, new(sample))
		}
	})
}

// BenchmarkLoad shows how time and memory grow: ten times the items should cost ten times as much.
func BenchmarkLoad(b *testing.B) {
	for _, form := range []struct{ name, open, item, close string }{
		{"yaml", "", "- wwn: 0x5000c500a0000002\n  version: 1.30\n  size: 512110190592\n", ""},
		{"json", "[", `{"wwn": "0x5000c500a0000002", "version": "1.30", "size": 512110190592},` + "\n", "{}]"},
	} {
		for _, items := range []int{10_000, 100_000} {
			data := []byte(form.open + strings.Repeat(form.item, items) + form.close)
			b.Run(fmt.Sprint(form.name, "-", items), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					docs, err := input.Parse("f", data)
					if err != nil || input.Decode(docs[0], new([]sample)) != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
