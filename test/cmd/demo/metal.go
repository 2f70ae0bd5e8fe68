package main

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/storagectl/storagectl/internal/input"
	"github.com/storagectl/storagectl/test/image"
	"github.com/storagectl/storagectl/test/standin/robot"
	"github.com/storagectl/storagectl/test/standin/site"
	"github.com/storagectl/storagectl/test/standin/sshhost"
)

const metalCluster = `apiVersion: storagectl/v1
kind: Cluster
name: metal
kubernetes: {version: v1.34.3, endpoint: 203.0.113.99, failoverIP: true}
hcloud: {location: fsn1}
agent: {url: "https://127.0.0.1:1/releases", version: v0.1.0}
storage: {osSize: 80, rootSize: 50, zfsPoolSize: 220}
controlPlane: {servers: [1234567, 1234568, 1234569]}
workers:
  - {name: data, servers: [1234570]}
`

// metalDemo takes four servers from Robot's numbers to manifests, and one of them through its first boot.
func metalDemo(s stage) error {
	const worker = 1234570
	ssh := sshhost.Config{BootTime: 2 * time.Second}
	if runtime.GOOS != "linux" { // the hosts run this system's agent in place of the one that is uploaded
		ssh.Agent = filepath.Join(s.bin, "storagectl")
		build := exec.CommandContext(context.Background(), "go", "build", "-o", filepath.Join(s.dir, "agent"), "./cmd/storagectl")
		build.Env, build.Stderr = append(os.Environ(), "GOOS=linux", "CGO_ENABLED=0"), os.Stderr
		if err := build.Run(); err != nil {
			return err
		}
	}
	specs := []site.Spec{{Server: robot.Server{Number: worker}, SSH: ssh, Disks: []image.Disk{image.HDD(0), image.HDD(1), image.NVMe(0), image.NVMe(1)}}}
	for number := range int64(3) {
		specs = append(specs, site.Spec{Server: robot.Server{Number: 1234567 + number}, SSH: ssh})
	}
	account, err := site.Start(filepath.Join(s.dir, "servers"), specs...)
	if err != nil {
		return err
	}
	defer account.Close()
	account.Robot.AddFailover("203.0.113.99", 0)
	node := account.Servers[worker]
	if err := errors.Join(node.Install(image.UEFI, 3000, 0, 1), node.Rescue(), os.WriteFile(filepath.Join(s.dir, "cluster.yaml"), []byte(metalCluster), 0o644)); err != nil {
		return err
	}

	s.env = account.Env()
	wired := s
	if wired.unshown = account.Flags(); ssh.Agent != "" {
		wired.unshown = append(wired.unshown, "--agent=agent")
	}
	s.sayf("Four dedicated servers, behind stand-ins for Robot and SSH on this machine. The worker still has Hetzner's default install.")
	if err := wired.run(0, "controlctl bootstrap --yes --out manifests.yaml"); err != nil {
		return err
	}
	s.sayf("The saved reports also give Rook's node list.")
	if err := s.run(0, "controlctl render --format rook"); err != nil {
		return err
	}
	manifests, err := input.Load(filepath.Join(s.dir, "manifests.yaml"), nil)
	if err != nil {
		return err
	}
	approvals := input.String(manifests[0], "stringData", "approvals.json")
	if err := errors.Join(os.WriteFile(filepath.Join(s.dir, "approvals.json"), []byte(approvals), 0o644), node.Install(image.UEFI, 80, 0, 1)); err != nil {
		return err
	}
	s.sayf("Cluster API has installed the worker's OS. Its first boot creates the partitions that were approved.")
	return s.run(0, "storagectl plan execute --approved approvals.json --images servers/1234570/disks")
}
