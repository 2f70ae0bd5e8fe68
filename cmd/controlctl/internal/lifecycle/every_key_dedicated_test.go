package lifecycle_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/lifecycle"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/test/binary"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
)

const noKubernetes = "the stand-in has no Kubernetes"

// simulatedServers fail where Kubernetes would be installed, and only once all three have got that far.
func simulatedServers(t *testing.T, dir string) *site.Site {
	var arrived sync.WaitGroup
	all := make(chan struct{})
	var specs []site.Spec
	for _, number := range []int64{1, 2, 3} {
		arrived.Add(1)
		arrive := sync.OnceFunc(arrived.Done)
		system := &site.System{Kubeadm: func(step string, _ []byte, _ io.Writer) error {
			if step != "install" {
				return nil
			}
			arrive()
			select {
			case <-all:
			case <-time.After(2 * time.Minute):
			}
			return errors.New(noKubernetes)
		}}
		specs = append(specs, site.Spec{Server: robot.Server{Number: number}, Disks: fourDisks(), System: system})
	}
	go func() { arrived.Wait(); close(all) }()
	account, err := site.Start(dir, append(specs, site.Spec{Server: robot.Server{Number: 4}, Disks: fourDisks()})...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(account.Close)
	account.Robot.AddFailover("203.0.113.99", 0)
	for _, route := range []string{"GET /server", "GET /vswitch", "GET /vswitch/{id}", "GET /failover/{ip}"} {
		account.Robot.SetLimit(route, 10_000, time.Hour) // no user makes a hundred edits in a minute
	}
	return account
}

// installed has the program install dedicated servers.
func installed(t *testing.T, file string) func(string) sight {
	dir := t.TempDir()
	account := simulatedServers(t, dir)
	controlctl := binary.Command{Path: binary.Build(t, "controlctl"), Dir: dir, Env: append(account.Env(),
		"HCLOUD_TOKEN=", "HCLOUD_CONFIG="+filepath.Join(dir, "none"),
		"HTTPS_PROXY="+account.Robot.URL, "NO_PROXY=localhost")} // a download that slips in ends there
	if err := os.WriteFile(filepath.Join(dir, "cluster.yaml"), []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	flags := append(account.Flags(), "--agent", binary.Build(t, "storagectl"))
	controlctl.Run(t, append([]string{"bootstrap", "--yes"}, flags...)...).Want(t, 1, noKubernetes)
	return func(file string) sight {
		run := controlctl
		run.Stdin = file
		dry := run.Run(t, append([]string{"bootstrap", "--dry-run", "-o", "json", "-f", "-"}, flags...)...)
		if refusal := refusalOf(dry); refusal != nil {
			return sight{refusal: refusal}
		}
		var outcome lifecycle.Outcome
		err := json.Unmarshal([]byte(dry.Stdout), &outcome)
		return sight{err, fmt.Sprintf("%#v", outcome.Resources), fmt.Sprint(outcome.Pending, dry.Stderr)}
	}
}

func refusalOf(run binary.Result) error {
	switch run.Code {
	case 0:
		return nil
	case int(fault.Failed):
		return fault.Failf("%s", run.Stderr)
	}
	return fault.Refusef("%s", run.Stderr)
}
