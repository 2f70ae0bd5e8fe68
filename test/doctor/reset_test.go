package doctor_test

import (
	"testing"

	"github.com/storagectl/storagectl/test/standin/robot"
)

func TestHostReset(t *testing.T) {
	api := robot.Start(robot.Server{Number: 1000}, robot.Server{Number: 1001})
	t.Cleanup(api.Close)
	controlctl := offline(t, "n\n")
	controlctl.Env = append(controlctl.Env, api.Env()...)

	controlctl.Run(t, "host", "reset", "1000").Want(t, 3, "Reset server 1000", "not confirmed")
	controlctl.Run(t, "host", "reset", "1000", "--dry-run").Want(t, 0, "Would reset server 1000")
	controlctl.Run(t, "host", "reset", "7", "--yes").Want(t, 2, "server 7")
	controlctl.Run(t, "host", "reset", "first", "--yes").Want(t, 2, "not a Robot server number")
	if n := api.Calls("POST"); n != 0 {
		t.Fatalf("%d changes were sent without consent", n)
	}
	controlctl.Run(t, "host", "reset", "1000", "--yes").Want(t, 0, "Robot is resetting server 1000")
	if api.Calls("POST /reset/1000") != 1 || api.Calls("POST") != 1 {
		t.Errorf("want one reset of server 1000, found %d changes", api.Calls("POST"))
	}
}
