package machine_test

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
)

type silent struct{}

func (silent) Update(string, string) {}
func (silent) Done(string, string)   {}
func (silent) Fail(string, string)   {}

func servers(n int, do machine.Work) machine.Plan {
	stage := make(machine.Stage, n)
	for i := range stage {
		stage[i] = machine.Step{Resource: machine.Resource{Kind: "server", Name: strconv.Itoa(i)}, Do: do}
	}
	return machine.Plan{stage}
}

func TestManyFailuresAreSummedUp(t *testing.T) {
	plan := servers(100, func(context.Context, func(string)) error { return errors.New("over quota") })
	err := machine.Apply(t.Context(), plan, silent{}, false)
	if err == nil || strings.Count(err.Error(), "over quota") != 5 || !strings.HasSuffix(err.Error(), "\nand 95 more failed") {
		t.Errorf("got %v", err)
	}
}

func TestAStepThatHangsIsGivenUpAndUndone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		plan := servers(1, func(ctx context.Context, _ func(string)) error { <-ctx.Done(); return ctx.Err() })
		undone := false
		plan[0][0].Undo = func(ctx context.Context, _ func(string)) error { undone = ctx.Err() == nil; return nil }
		if err := machine.Apply(t.Context(), plan, silent{}, false); err == nil || err.Error() != "server 0: timed out after 45m0s" || !undone {
			t.Errorf("got %v; undone: %t", err, undone)
		}
	})
}
