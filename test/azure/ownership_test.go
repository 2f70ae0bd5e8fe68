package azure_test

import (
	"strings"
	"sync/atomic"
	"testing"

	"github.com/storagectl/storagectl/test/standin/azure"
	"github.com/storagectl/storagectl/test/standin/inject"
)

const failure = "PUT /virtualMachines acme-node-0"

// forbid fails the test at a call, and refuses another where that is set.
func (u *user) forbid(call, refused string) {
	u.api.Intercept(func(got string) inject.Fault {
		if strings.HasPrefix(got, call) {
			u.Errorf("called %s", got)
		}
		return inject.On(refused, inject.Refuse)(got)
	})
}

// The group is empty and has the cluster's name, so only its tags say that it is not ours.
func TestTheUsersResourceGroupIsNeverDeleted(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small)
	u.api.AddGroup("acme")
	u.forbid("DELETE /resourceGroups", failure)
	u.run("bootstrap", 1, "rolled back")
	u.has("", "resourceGroups acme")

	u.forbid("DELETE /resourceGroups", "")
	u.run("bootstrap", 0)
	u.look("status", 0)
	u.run("destroy --yes", 0)
	u.has("", "resourceGroups acme")
}

func TestAResourceGroupThatAppearsDuringTheRunIsNotOurs(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small)
	u.api.Intercept(func(call string) inject.Fault {
		if call == "GET /versions" { // the last look before the first write
			u.api.AddGroup("acme")
		}
		return inject.On(failure, inject.Refuse)(call)
	})
	u.run("bootstrap", 1, "rolled back")
	u.has("", "resourceGroups acme")
}

func TestOurResourceGroupStaysForWhatOthersPutInIt(t *testing.T) {
	t.Parallel()
	for _, when := range []string{"before", "during"} {
		u := newUser(t, azure.Config{}, small)
		u.run("bootstrap", 0)
		if when == "before" {
			u.api.AddPublicIP("acme", "theirs", "westeurope")
			u.run("destroy --yes", 0)
		} else {
			u.api.Intercept(func(call string) inject.Fault {
				if call == "DELETE /virtualNetworks acme" {
					u.api.AddPublicIP("acme", "theirs", "westeurope")
				}
				return inject.None
			})
			u.run("destroy --yes", 1, "1 resource that the cluster did not create, such as theirs")
		}
		u.has("", "publicIPAddresses theirs", "resourceGroups acme")
	}
}

func TestTheUsersPublicIPIsUsedAndNeverDeleted(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small)
	u.api.AddGroup("addresses")
	file := edited("westeurope", "westeurope, publicIP: "+u.api.AddPublicIP("addresses", "front", "westeurope"))
	before := u.api.Summary()
	u.edit(file)
	u.forbid("DELETE /publicIPAddresses", failure)
	u.run("bootstrap", 1, "rolled back")
	u.has("", before...)

	u.forbid("DELETE /publicIPAddresses", "")
	u.run("bootstrap", 0)
	u.has("publicIPAddresses", "publicIPAddresses front")
	u.look("status", 0)
	u.run("ssh master-0", 255, "dial tcp 127.0.1.1:47000") // nothing listens there

	u.edit(strings.Replace(file, "name: acme", "name: second", 1))
	u.look("bootstrap", 3, "front is in use by")
	u.edit(file)
	u.run("destroy --yes", 0)
	u.has("", before...)
}

func TestNamingOurPublicIPInTheFileKeepsIt(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small)
	u.run("bootstrap", 0)
	u.edit(edited("westeurope", "westeurope, publicIP: ACME"))
	u.run("destroy --yes", 0)
	u.has("", "publicIPAddresses acme", "resourceGroups acme")
}

// Azure would overwrite the resource without a word.
func TestANameThatIsTakenIsNeverWritten(t *testing.T) {
	t.Parallel()
	u := newUser(t, azure.Config{}, small)
	u.api.AddGroup("acme")
	var planned atomic.Bool
	u.api.Intercept(func(call string) inject.Fault {
		if call == "PUT /publicIPAddresses acme" {
			t.Errorf("called %s", call)
		} else if call == "GET /versions" && !planned.Swap(true) {
			u.api.AddPublicIP("acme", "ACME", "westeurope")
		}
		return inject.None
	})
	u.run("bootstrap", 3, "public-ip acme: the name is taken", "rolled back")
	u.look("bootstrap", 3, "public-ip acme: the name is taken")
	u.has("", "publicIPAddresses ACME", "resourceGroups acme")
}
