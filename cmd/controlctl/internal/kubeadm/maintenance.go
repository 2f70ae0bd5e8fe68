package kubeadm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"sync"

	rbac "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	maintenanceName = "storagectl-maintenance"
	// The service has its own copy, since the file may pin another agent for the disks.
	maintenanceProgram = "/usr/local/lib/controlctl/storagectl"
	maintenanceUnit    = `[Unit]
Description=Drain this node before scheduled maintenance
After=network.target

[Service]
EnvironmentFile=-/etc/default/` + maintenanceName + `
ExecStart=` + maintenanceProgram + ` maintenance $ARGS
StateDirectory=` + maintenanceName + `
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
`
)

// Scope says which nodes [Maintenance.Apply] changes.
type Scope int

// The scopes.
const (
	OnlyLook Scope = iota
	AddMissing
	UpdateAll
)

// Maintenance is the service that has a node drained before its cloud restarts it.
type Maintenance struct {
	Scope Scope
	// Program returns storagectl for an architecture, as uname spells it.
	Program func(machine string) ([]byte, error)
}

// Apply returns the nodes whose service was missing or out of date. skipped says why some node cannot have one.
func (s Maintenance) Apply(ctx context.Context, cp *ControlPlane, machines []Machine) (outdated []string, skipped, err error) {
	if s.Scope != OnlyLook {
		if err := cp.allowDrains(ctx); err != nil {
			return nil, nil, fmt.Errorf("creating the ClusterRole %s: %w", maintenanceName, err)
		}
	}
	differs, lacks, errs := make([]bool, len(machines)), make([]error, len(machines)), make([]error, len(machines))
	var working sync.WaitGroup
	for i, m := range machines {
		working.Go(func() {
			errs[i] = m.with(ctx, func(host Host) (err error) {
				differs[i], lacks[i], err = s.applyTo(ctx, host)
				return err
			})
		})
	}
	working.Wait()
	for i, m := range machines {
		if errs[i] != nil {
			err = errors.Join(err, fmt.Errorf("node %s: setting up %s: %w", m.Name, maintenanceName, errs[i]))
		}
		if lacks[i] != nil {
			skipped = lacks[i]
		}
		if differs[i] {
			outdated = append(outdated, m.Name)
		}
	}
	return outdated, skipped, err
}

func (s Maintenance) applyTo(ctx context.Context, host Host) (differs bool, skipped, err error) {
	const unitPath, donePath = "/etc/systemd/system/" + maintenanceName + ".service", stateFolder + "/maintenance"
	out, err := output(ctx, host, "looking for it", "uname -m; cat "+donePath+" 2>/dev/null || true")
	if err != nil {
		return false, nil, err
	}
	architecture, has, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	if has != "" && s.Scope == AddMissing {
		return false, nil, nil
	}
	program, skipped := s.Program(architecture)
	sum := fmt.Sprintf("%x-%.4x", sha256.Sum256(program), sha256.Sum256([]byte(maintenanceUnit)))
	differs = skipped == nil && has != sum
	if !differs || s.Scope == OnlyLook {
		return differs, skipped, nil
	}
	err = errors.Join(host.WriteFile(ctx, maintenanceProgram, program, 0o755),
		host.WriteFile(ctx, unitPath, []byte(maintenanceUnit), 0o644))
	if err == nil {
		_, err = output(ctx, host, "starting it", fmt.Sprintf(
			"systemctl enable --quiet %s && systemctl restart %[1]s && echo %s >%s", maintenanceName, sum, donePath))
	}
	return true, nil, err
}

// allowDrains adds the one right that a kubelet lacks to drain its own node: kubectl looks up each pod's DaemonSet.
func (cp *ControlPlane) allowDrains(ctx context.Context) error {
	name, api := metav1.ObjectMeta{Name: maintenanceName}, cp.API.RbacV1()
	_, err := api.ClusterRoles().Create(ctx, &rbac.ClusterRole{
		ObjectMeta: name, Rules: []rbac.PolicyRule{{APIGroups: []string{"apps"}, Resources: []string{"daemonsets"}, Verbs: []string{"get"}}},
	}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return err
	}
	_, err = api.ClusterRoleBindings().Create(ctx, &rbac.ClusterRoleBinding{
		ObjectMeta: name, RoleRef: rbac.RoleRef{APIGroup: rbac.GroupName, Kind: "ClusterRole", Name: maintenanceName},
		Subjects: []rbac.Subject{{APIGroup: rbac.GroupName, Kind: rbac.GroupKind, Name: "system:nodes"}},
	}, metav1.CreateOptions{})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
