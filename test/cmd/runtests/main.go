// Runtests runs "go test" with the given arguments, and ends by naming the tiers that were skipped.
// With STORAGECTL_TIERS=all a skip is a failure.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
)

type event struct{ Action, Package, Test, Output string }

type tally struct {
	passed, failed, skipped int
	reasons                 map[string]int
	output                  map[[2]string]string // of the tests that have not ended
}

var tierSkip = regexp.MustCompile(`tier \w+: .*`)

func (t *tally) add(e event) {
	key := [2]string{e.Package, e.Test}
	switch {
	case e.Action == "build-output":
		fmt.Print(e.Output)
	case e.Action == "output":
		t.output[key] += e.Output
	case e.Action != "pass" && e.Action != "fail" && e.Action != "skip":
	case e.Test == "":
		t.endPackage(e)
	default:
		t.endTest(e.Action, t.output[key])
		delete(t.output, key)
	}
}

func (t *tally) endTest(action, output string) {
	switch action {
	case "pass":
		t.passed++
	case "fail":
		t.failed++
		fmt.Print(output)
	default:
		t.skipped++
		reason := tierSkip.FindString(output)
		if reason == "" {
			reason = strings.TrimSpace(output)
		}
		t.reasons[reason]++
	}
}

func (t *tally) endPackage(e event) {
	for key, output := range t.output {
		if key[0] == e.Package && e.Action != "skip" {
			fmt.Print(strings.TrimPrefix(output, "PASS\n"))
			delete(t.output, key)
		}
	}
}

func run(args []string) error {
	cmd := exec.CommandContext(context.Background(), "go", append([]string{"test", "-json"}, args...)...)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	t := tally{reasons: map[string]int{}, output: map[[2]string]string{}}
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, 64<<20)
	for lines.Scan() {
		var e event
		if json.Unmarshal(lines.Bytes(), &e) != nil {
			fmt.Println(lines.Text())
			continue
		}
		t.add(e)
	}
	err = cmd.Wait()
	for _, reason := range slices.Sorted(maps.Keys(t.reasons)) {
		fmt.Printf("skipped %s [%d]\n", reason, t.reasons[reason])
	}
	fmt.Printf("%d passed, %d failed, %d skipped\n", t.passed, t.failed, t.skipped)
	if err == nil && t.skipped > 0 && os.Getenv("STORAGECTL_TIERS") == "all" {
		return fmt.Errorf("every tier must run, but %d tests were skipped", t.skipped)
	}
	return err
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "runtests:", err)
		os.Exit(1)
	}
}
