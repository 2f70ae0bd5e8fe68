// Demo shows the built programs at work on sparse disk images. It needs no root, and leaves nothing behind.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// stage is where the demo's commands run.
type stage struct {
	bin, dir string
	env      []string
	// unshown are arguments that only connect the stand-ins.
	unshown []string
}

func (stage) sayf(format string, args ...any) { fmt.Printf("\n# "+format+"\n", args...) }

// run shows a command line and runs it. It fails unless the program exits with code.
func (s stage) run(code int, line string) error {
	fmt.Printf("$ %s\n", line)
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	words := append(strings.Fields(line), s.unshown...)
	cmd := exec.CommandContext(ctx, filepath.Join(s.bin, words[0]), words[1:]...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = s.dir, append(os.Environ(), s.env...), os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil || cmd.ProcessState.ExitCode() != code {
		return errors.Join(fmt.Errorf("%s: want exit code %d", line, code), err)
	}
	return nil
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: demo FOLDER-OF-THE-PROGRAMS")
	}
	bin, err := filepath.Abs(args[0])
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "storagectl-demo")
	if err != nil {
		return err
	}
	return errors.Join(play(stage{bin: bin, dir: dir}), os.RemoveAll(dir))
}

func play(s stage) error {
	for _, act := range []func(stage) error{nodeDemo, metalDemo} {
		if err := act(s); err != nil {
			return err
		}
	}
	return nil
}

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}
