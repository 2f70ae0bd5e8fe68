package robot_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	standin "github.com/storagectl/storagectl/test/standin/robot"
)

func wantVSwitches(t *testing.T, api *standin.Robot, want string) {
	t.Helper()
	if got := fmt.Sprint(api.VSwitches()); got != want {
		t.Errorf("the account has %s, want %s", got, want)
	}
}

func TestAllServersJoinAVSwitchInOneRequestAndASecondRunWritesNothing(t *testing.T) {
	t.Parallel()
	api, client := start(t, standin.Password)
	api.SetAttachTime(200 * time.Millisecond)
	for range 2 {
		v, err := client.EnsureVSwitch(t.Context(), "acme", 4000, []int64{1, 2})
		must(t, err)
		if !v.Ready(1) || !v.Ready(2) || api.Calls("POST") != 2 {
			t.Errorf("%+v after %d writes", v.Servers, api.Calls("POST"))
		}
	}
	wantVSwitches(t, api, "[{4321 controlctl-acme 4000 false [1 2]}]")
}

func TestAVSwitchOutlastsLostRepliesABusyRobotAndAFailedServer(t *testing.T) {
	t.Parallel()
	api, client := start(t, standin.Password)
	api.Fail("POST /vswitch", standin.Fault{Lost: true})
	api.Fail("POST /vswitch/{id}/server", standin.Fault{Status: 409, Code: "VSWITCH_IN_PROCESS"}, standin.Fault{Lost: true})
	api.FailAttach(2)
	_, err := client.EnsureVSwitch(t.Context(), "acme", 4000, []int64{1, 2})
	must(t, err)
	wantVSwitches(t, api, "[{4321 controlctl-acme 4000 false [1 2]}]")
}

func TestOnlyAVSwitchThatWasMadeForTheClusterIsCancelled(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"controlctl-acme": "true", "the user's": "false"} {
		api, client := start(t, standin.Password)
		api.AddVSwitch("unrelated", 4000)
		api.AddVSwitch(name, 4000, 1)
		v, err := client.EnsureVSwitch(t.Context(), "acme", 4000, []int64{1, 2})
		must(t, err)
		wantVSwitches(t, api, "[{4321 unrelated 4000 false []} {4322 "+name+" 4000 false [1 2]}]")
		must(t, client.LeaveVSwitch(t.Context(), "acme", v, []int64{1, 2}))
		wantVSwitches(t, api, "[{4321 unrelated 4000 false []} {4322 "+name+" 4000 "+want+" []}]")
	}
}

func TestADoubtfulVSwitchIsRefused(t *testing.T) {
	t.Parallel()
	for want, arrange := range map[string]func(*standin.Robot){
		"belongs to another cluster":       func(r *standin.Robot) { r.AddVSwitch("controlctl-other", 4000, 1) },
		"but network.vswitch.vlan is 4000": func(r *standin.Robot) { r.AddVSwitch("controlctl-acme", 4001, 1) },
		"could be this cluster's":          func(r *standin.Robot) { r.AddVSwitch("a", 4000, 1); r.AddVSwitch("b", 4000, 2) },
	} {
		api, client := start(t, standin.Password)
		arrange(api)
		_, err := client.EnsureVSwitch(t.Context(), "acme", 4000, []int64{1, 2})
		if err == nil || !strings.Contains(err.Error(), want) || api.Calls("POST")+api.Calls("DELETE") > 0 {
			t.Errorf("got %v after %d writes, want %q", err, api.Calls("POST")+api.Calls("DELETE"), want)
		}
	}
}

func TestRenameOutlastsALostReply(t *testing.T) {
	t.Parallel()
	api, client := start(t, standin.Password)
	api.Fail("POST /server/{n}", standin.Fault{Lost: true})
	must(t, client.Rename(t.Context(), 2, "bm-acme-2"))
	servers, err := client.Servers(t.Context(), 1, 2)
	must(t, err)
	if servers[1].Name != "" || servers[2].Name != "bm-acme-2" {
		t.Errorf("got %+v", servers)
	}
}
