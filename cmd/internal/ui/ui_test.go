package ui_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"github.com/storagectl/storagectl/cmd/internal/ui"
	"github.com/storagectl/storagectl/internal/fault"
)

func console(stdin string) (c *ui.Console, stdout, stderr *strings.Builder) {
	stdout, stderr = new(strings.Builder), new(strings.Builder)
	return ui.NewConsole("tool", strings.NewReader(stdin), stdout, stderr), stdout, stderr
}

func TestTextCannotChangeTheScreen(t *testing.T) {
	const hostile = "a\x1b[2J\u009b\u202e\nb"
	c, stdout, stderr := console("")
	c.Printf("%s\n", hostile)
	table := c.Table("NAME")
	table.Row(hostile)
	table.Print()
	for _, format := range []ui.Format{ui.JSON, ui.YAML} {
		if err := ui.Emit(c, format, []string{hostile}, nil); err != nil {
			t.Fatal(err)
		}
	}
	c.Warnf("%v", errors.New(hostile))
	c.Error(fault.Failf("%s", hostile).Hintf("%s", hostile))
	progress := c.Progress()
	progress.Update(hostile, hostile)
	progress.Done(hostile, hostile)
	progress.Close()
	if all := stdout.String() + stderr.String(); strings.ContainsAny(all, "\x1b\u009b\u202e") || strings.Contains(all, "\nb") {
		t.Errorf("raw controls in %q", all)
	}
}

func TestJoinedErrorsGetALineEach(t *testing.T) {
	c, _, stderr := console("")
	c.Error(fault.Wrap(fmt.Errorf("check: %w", errors.Join(errors.New("one"), errors.New("two")))).Hintf("fix them"))
	if want := "tool: error: check: one\ntool: error: two\ntool: hint: fix them\n"; stderr.String() != want {
		t.Errorf("got %q, want %q", stderr, want)
	}
}

func TestExitCodes(t *testing.T) {
	for line, want := range map[string]int{
		"version": 0, "group": 0, "group fail": 1, "group fial": 2, "group fail extra": 2, "--nope": 2, "version -o xml": 2,
	} {
		c, _, stderr := console("")
		root, group := &cobra.Command{Use: "tool"}, &cobra.Command{Use: "group"}
		group.AddCommand(&cobra.Command{Use: "fail", RunE: func(*cobra.Command, []string) error { return errors.New("broke") }})
		root.AddCommand(group)
		if got := c.Run(root, strings.Fields(line)); got != want {
			t.Errorf("%s: exit %d, want %d: %s", line, got, want, stderr)
		}
	}
}

func TestUsageMistakesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"route":             `"tool route" needs a server`,
		"route 1 2":         `takes one argument, but also got "2"`,
		"route 1 --aa --bb": "--aa and --bb cannot be used together",
		"route 1 --aa --cc": "--aa and --cc cannot be used together",
		"help ruote":        `unknown command "ruote"; did you mean "route"?`,
		"route 1 --bb --cc": "",
		"help route":        "",
		"help":              "",
	} {
		c, _, stderr := console("")
		root := &cobra.Command{Use: "tool"}
		route := &cobra.Command{Use: "route", Args: ui.OneArgument("a server"), RunE: func(*cobra.Command, []string) error { return nil }}
		for _, name := range []string{"aa", "bb", "cc"} {
			route.Flags().Bool(name, false, "")
		}
		ui.Exclusive(route, "aa", "bb")
		ui.Exclusive(route, "aa", "cc")
		root.AddCommand(route)
		if code := c.Run(root, strings.Fields(line)); (code == 2) != (want != "") || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s: exit %d with %q, want %q", line, code, stderr, want)
		}
	}
}

func TestOnlyYesConfirms(t *testing.T) {
	for typed, want := range map[string]fault.Code{"y\n": fault.Done, "YES\r\n": fault.Done, "\n": fault.Refused, "no\n": fault.Refused, "": fault.Refused} {
		c, _, _ := console(typed)
		if got := fault.CodeOf(c.Confirm(t.Context(), "Go on?")); got != want {
			t.Errorf("%q: code %d, want %d", typed, got, want)
		}
	}
}

func TestOneInterruptEndsAWaitForInput(t *testing.T) {
	for want, wait := range map[string]func(context.Context, *ui.Console) error{
		"tool: error: interrupted\n": func(_ context.Context, c *ui.Console) error {
			_, err := io.ReadAll(c.Input())
			return err
		},
		"tool: error: not confirmed: interrupted\n": func(ctx context.Context, c *ui.Console) error { return c.Confirm(ctx, "Go on?") },
	} {
		silent, keyboard := io.Pipe()
		giveUp := time.AfterFunc(time.Minute, func() { _ = keyboard.Close() })
		var stderr strings.Builder
		c := ui.NewConsole("tool", silent, io.Discard, &stderr)
		c.Run(&cobra.Command{Use: "tool", RunE: func(cmd *cobra.Command, _ []string) error {
			return errors.Join(syscall.Kill(syscall.Getpid(), syscall.SIGINT), wait(cmd.Context(), c))
		}}, []string{})
		giveUp.Reset(0)
		if !strings.HasSuffix(stderr.String(), want) {
			t.Errorf("got %q, want %q", &stderr, want)
		}
	}
}

func TestYAMLReadsBackAsTheSameText(t *testing.T) {
	want := []string{"0x5000c500", "1.30", "no", "null", "true", "a: b", "a #b", "tail ", "", "é\u202e", "two\nlines", "plain"}
	c, stdout, _ := console("")
	var got []string
	if err := errors.Join(ui.Emit(c, ui.YAML, want, nil), yaml.UnmarshalStrict([]byte(stdout.String()), &got)); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v from\n%s", got, err, stdout)
	}
}
