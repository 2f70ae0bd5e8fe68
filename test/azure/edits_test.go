package azure_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/storagectl/storagectl/test/standin/azure"
)

func TestIngressAndNodePortsFollowTheFirewall(t *testing.T) {
	t.Parallel()
	file := edited("westeurope", "westeurope, ingressPorts: [80, 30080]", "name: web", "name: web, labels: {node.ingress: 'true'}")
	const group = "networkSecurityGroups acme: [22] from [0.0.0.0/0], [6443] from [0.0.0.0/0], [6443] from [127.0.1.1/32]"
	u := newUser(t, azure.Config{}, file+"firewall: {ingress: [203.0.113.7, 203.0.113.0/24, 203.0.113.0/24, '::/0']}")
	u.run("bootstrap", 0)
	u.has("networkSecurityGroups", group+", [80,30080] from [203.0.113.0/24]")
	u.look("bootstrap", 0, "nothing to change")

	u.edit(file + "firewall: {ingress: [], nodePorts: [203.0.113.0/24]}")
	u.run("bootstrap", 0, "tcp 80 is open to 203.0.113.0/24, and the file opens it to nobody")
	u.has("networkSecurityGroups", strings.Replace(group, "[6443]", "[30080] from [203.0.113.0/24], [6443]", 1))

	u.edit(file + "firewall: {nodePorts: []}")
	u.look("bootstrap", 3, "tcp 80 is open to nobody, and the file opens it to 0.0.0.0/0", "not confirmed")
	u.run("bootstrap --yes", 0)
	u.has("networkSecurityGroups", group+", [80] from [0.0.0.0/0]")

	u.edit(file + "firewall: {ingress: ['2001:db8::/32']}")
	u.look("bootstrap", 2, "names no IPv4 source")
}

func TestNoEditStartsASecondClusterOrReachesAnother(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small)
	u.run("bootstrap", 0)
	u.edit(edited("westeurope", "westeurope, resourceGroup: other"))
	u.look("bootstrap --yes", 3, "its cluster acme was not found")
	u.edit(edited("v1.34.3", "v1.34.3, podRange: 10.200.0.0/16"))
	u.look("bootstrap --yes", 3, "kubernetes.podRange: cannot change, and the cluster has 10.244.0.0/16")

	// Only the key is copied, so the tags have to tell.
	folder := filepath.Join(u.ctl.Dir, "controlctl")
	if err := os.Mkdir(filepath.Join(folder, "copy"), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.Link(filepath.Join(folder, "acme", "id_ed25519"), filepath.Join(folder, "copy", "id_ed25519")); err != nil {
		t.Fatal(err)
	}
	u.edit(edited("name: acme", "name: copy", "westeurope", "westeurope, resourceGroup: acme"))
	for _, command := range []string{"destroy --yes", "status", "ssh master-0", "bootstrap --yes"} {
		u.look(command, 3, `belongs to the cluster "acme", and the file is for "copy"`)
	}
}

// No node boots here, so each run ends in its wait for SSH.
func TestADeadMasterIsStartedOrRestarted(t *testing.T) {
	u := newUser(t, azure.Config{}, small)
	u.run("bootstrap", 0)
	u.edit(edited("v1.34.3", "v1.34.3, managedBy: controlctl"))
	u.api.Deallocate("acme", "acme-master-0")
	u.look("node replace master-0 --yes", 1, "no master serves the Kubernetes API", "node reboot")
	for _, action := range []string{"start", "restart"} {
		u.run("node reboot master-0 --yes --ready-timeout=1ms", 1, "/acme-master-0/"+action+": 200", "waiting for it to start")
		if !u.api.Machines()[0].Running {
			t.Errorf("the VM is off after its %s", action)
		}
	}
}
