package robot_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/storagectl/storagectl/internal/robot"
	standin "github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

func start(t *testing.T, password string) (*standin.Robot, *robot.Client) {
	t.Helper()
	api := standin.Start(standin.Server{Number: 1}, standin.Server{Number: 2})
	t.Cleanup(api.Close)
	client, err := robot.New(api.URL, robot.Credentials{User: standin.User, Password: password})
	must(t, err)
	return api, client
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestParallelCallsWithAWrongPasswordCostOneLogin(t *testing.T) {
	t.Parallel()
	api, client := start(t, "wrong")
	api.SetLatency(20 * time.Millisecond)
	var calls sync.WaitGroup
	for range 20 {
		calls.Go(func() {
			if _, err := client.Servers(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "rejected the user name or password") {
				t.Errorf("got %v", err)
			}
		})
	}
	calls.Wait()
	if got := api.FailedLogins(); got != 1 {
		t.Errorf("%d failed logins, want 1", got)
	}
}

func TestLostRepliesAreMadeGoodWithoutASecondEffect(t *testing.T) {
	t.Parallel()
	api, client := start(t, standin.Password)
	for _, route := range []string{"GET /key", "POST /key", "POST /boot/{n}/rescue", "POST /reset/{n}"} {
		api.Fail(route, standin.Fault{Lost: true})
	}
	key, err := client.EnsureKey(t.Context(), "ours", sshhost.NewKey().PublicKey())
	must(t, err)
	must(t, client.ArmRescue(t.Context(), 1, key))
	if key.Name != "ours" || len(api.Armed()) != 1 {
		t.Errorf("key %q, armed %v", key.Name, api.Armed())
	}
	if err := client.Reset(t.Context(), 1, "hw"); !robot.Uncertain(err) || api.Calls("POST /reset") != 1 {
		t.Errorf("reset: %v after %d calls, want one whose outcome is unknown", err, api.Calls("POST /reset"))
	}
}

func TestAKeyNeverTakesAnothersName(t *testing.T) {
	t.Parallel()
	api, client := start(t, standin.Password)
	api.AddKey("ours", sshhost.NewKey().PublicKey())
	key, err := client.EnsureKey(t.Context(), "ours", sshhost.NewKey().PublicKey())
	must(t, err)
	if !strings.HasPrefix(key.Name, "ours-") {
		t.Errorf("the key is called %q", key.Name)
	}
}

func TestAShortRateLimitIsWaitedOutAndALongOneIsNotTriedAgain(t *testing.T) {
	t.Parallel()
	api, client := start(t, standin.Password)
	api.SetLimit("POST /reset/{n}", 1, time.Second)
	must(t, client.Reset(t.Context(), 1, "hw"))
	must(t, client.Reset(t.Context(), 2, "hw"))

	api.SetLimit("GET /server", 0, time.Hour)
	for range 3 {
		if _, err := client.Servers(t.Context(), 1); err == nil || !strings.Contains(err.Error(), "rate limit") {
			t.Errorf("got %v", err)
		}
	}
	if got := api.Calls("GET /server"); got != 1 {
		t.Errorf("%d calls, want 1", got)
	}
}

func TestRoutingOutlastsTheRequestAndALock(t *testing.T) {
	t.Parallel()
	const ip = "203.0.113.99"
	api, client := start(t, standin.Password)
	api.AddFailover(ip, 600*time.Millisecond)
	api.Fail("POST /failover/{ip}", standin.Fault{Status: 409, Code: "FAILOVER_LOCKED"}, standin.Fault{Lost: true})
	servers, err := client.Servers(t.Context(), 2)
	must(t, err)
	for _, want := range []bool{true, false} {
		changed, err := client.RouteFailover(t.Context(), ip, servers[2])
		must(t, err)
		if changed != want || api.Routed(ip) != 2 || api.Calls("POST /failover") != 2 {
			t.Errorf("changed %t, routed to %d, after %d requests", changed, api.Routed(ip), api.Calls("POST /failover"))
		}
	}
}

func TestThePasswordIsNeitherPrintedNorSentInTheClear(t *testing.T) {
	t.Parallel()
	credentials := robot.Credentials{User: "user", Password: "hunter2"}
	if printed := fmt.Sprintf("%v %+v %#v", credentials, credentials, credentials); strings.Contains(printed, "hunter2") {
		t.Error(printed)
	}
	// New makes no call.
	for _, endpoint := range []string{"http://robot.invalid", "robot.invalid", "https://user:hunter2@robot.invalid"} {
		if _, err := robot.New(endpoint, credentials); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", endpoint, err)
		}
	}
}
