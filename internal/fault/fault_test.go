package fault_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/storagectl/storagectl/internal/fault"
)

func TestCodeAndHintsSurviveWrapping(t *testing.T) {
	inner := fault.Refusef("disk is in use").Hintf("unmount it")
	err := fault.Wrap(errors.Join(fmt.Errorf("sda: %w", inner), fault.Inputf("other").Hintf("unmount it"))).Hintf("nothing changed")
	if got := fault.CodeOf(err); got != fault.Refused {
		t.Errorf("code = %d, want 3", got)
	}
	if got, want := fault.HintsOf(err), []string{"nothing changed", "unmount it"}; !slices.Equal(got, want) {
		t.Errorf("hints = %q, want %q", got, want)
	}
	if got := fault.CodeOf(errors.New("plain")); got != fault.Failed {
		t.Errorf("code of a plain error = %d, want 1", got)
	}
}
