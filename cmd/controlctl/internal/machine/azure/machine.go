package azure

import (
	"cmp"
	"context"
	"encoding/base64"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/storagectl/storagectl/cloudinit"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/config/edits"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/machine"
	"github.com/storagectl/storagectl/cmd/controlctl/internal/placement"
	"github.com/storagectl/storagectl/disks"
	"github.com/storagectl/storagectl/internal/fault"
	"github.com/storagectl/storagectl/planner"
)

// adminUser may use sudo; Azure allows no root login.
const adminUser = "azureuser"

func (p *draft) wantSet() (armcompute.AvailabilitySet, error) {
	return armcompute.AvailabilitySet{
		Location: p.region(), Tags: p.tags(), SKU: &armcompute.SKU{Name: new("Aligned")}, // as managed disks need
		Properties: &armcompute.AvailabilitySetProperties{
			PlatformFaultDomainCount: new(int32(p.layout.FaultDomains)), PlatformUpdateDomainCount: new(int32(placement.UpdateDomains)),
		},
	}, nil
}

func (p *draft) wantMachine(node placement.Node) (armcompute.VirtualMachine, error) {
	g := p.groupOf(node)
	userData, err := p.userData(node, g)
	vm := armcompute.VirtualMachine{Location: p.region(), Tags: p.tags(), Properties: &armcompute.VirtualMachineProperties{
		HardwareProfile: &armcompute.HardwareProfile{VMSize: new(armcompute.VirtualMachineSizeTypes(cmp.Or(p.sizes.size(g.ServerType).Name,
			g.ServerType)))},
		StorageProfile: p.storage(g),
		NetworkProfile: &armcompute.NetworkProfile{
			NetworkInterfaces: []*armcompute.NetworkInterfaceReference{{ID: p.id("Microsoft.Network/networkInterfaces", node.Name)}},
		},
		OSProfile: &armcompute.OSProfile{
			ComputerName: &node.Name, AdminUsername: new(adminUser), CustomData: new(base64.StdEncoding.EncodeToString([]byte(userData))),
			LinuxConfiguration: &armcompute.LinuxConfiguration{
				DisablePasswordAuthentication: new(true),
				SSH: &armcompute.SSHConfiguration{PublicKeys: []*armcompute.SSHPublicKey{{
					Path: new("/home/" + adminUser + "/.ssh/authorized_keys"), KeyData: &p.run.PublicKey,
				}}},
			},
		},
	}}
	tag(&vm, edits.Stamp(p.cluster, node.Group))
	vm.Tags[machine.RoleLabel], vm.Tags[machine.GroupLabel] = new(string(node.Role)), &node.Group
	if node.Domain != placement.NoDomain {
		vm.Properties.AvailabilitySet = &armcompute.SubResource{ID: p.id("Microsoft.Compute/availabilitySets", node.Domain)}
	}
	return vm, err
}

func tag(vm *armcompute.VirtualMachine, record edits.Record) {
	for key, value := range record {
		vm.Tags[key] = &value
	}
}

// Record implements [machine.Provider].
func (p *Provider) Record(ctx context.Context, id string, node machine.Node, record edits.Record) error {
	return p.pace.retryIfBusy(ctx, func() error {
		have, vm, err := p.machines.settled(ctx, node.Name)
		if err != nil || !have.carries(id) {
			return err
		}
		tag(&vm, record)
		return p.machines.write(ctx, node.Name, vm, have)
	})
}

// Restart implements [machine.Provider].
func (p *Provider) Restart(ctx context.Context, id string, node machine.Node) error {
	have, _, err := p.machines.settled(ctx, node.Name)
	if err != nil {
		return err
	}
	if !have.carries(id) {
		return fault.Failf("%s %s no longer exists", p.machines.name, node.Name).Hintf("bootstrap creates what is missing")
	}
	ctx, cancel := context.WithTimeout(ctx, readDeadline)
	defer cancel()
	var wait poller
	if group := p.cluster.Azure.ResourceGroup; node.State == "stopped" || node.State == "deallocated" {
		wait, err = started(p.api.machines.BeginStart(ctx, group, node.Name, nil))
	} else {
		wait, err = started(p.api.machines.BeginRestart(ctx, group, node.Name, nil))
	}
	if err == nil {
		err = wait(ctx)
	}
	return explain(err)
}

// storage gives the VM disks that Azure names, and deletes with it.
func (p *draft) storage(g config.Group) *armcompute.StorageProfile {
	part, osType := strings.Split(p.image(g), ":"), armcompute.StorageAccountTypesStandardSSDLRS
	if p.sizes.size(g.ServerType).premium() {
		osType = armcompute.StorageAccountTypesPremiumLRS
	}
	gib := func(size planner.Size) *int32 { return new(int32((int64(size) + disks.GiB - 1) / disks.GiB)) }
	profile := &armcompute.StorageProfile{
		ImageReference: &armcompute.ImageReference{Publisher: &part[0], Offer: &part[1], SKU: &part[2], Version: &part[3]},
		OSDisk: &armcompute.OSDisk{
			CreateOption: new(armcompute.DiskCreateOptionTypesFromImage), DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete),
			DiskSizeGB: gib(g.Storage.OSSize), ManagedDisk: &armcompute.ManagedDiskParameters{StorageAccountType: &osType},
		},
	}
	for lun, disk := range g.DataDisks {
		profile.DataDisks = append(profile.DataDisks, &armcompute.DataDisk{
			CreateOption: new(armcompute.DiskCreateOptionTypesEmpty), DeleteOption: new(armcompute.DiskDeleteOptionTypesDelete),
			Lun: new(int32(lun)), DiskSizeGB: gib(disk.Size), Caching: new(armcompute.CachingTypesNone), // ZFS has its own
			ManagedDisk: &armcompute.ManagedDiskParameters{StorageAccountType: new(armcompute.StorageAccountTypes(disk.Type))},
		})
	}
	return profile
}

func (p *draft) userData(node placement.Node, g config.Group) (string, error) {
	var steps []cloudinit.Step
	if len(g.DataDisks) > 0 {
		policy := g.Storage.Policy(p.cluster.Name)
		policy.PoolLayout = planner.PoolLayout(g.Storage.PoolLayout)
		steps = append(steps, cloudinit.DataDisksStep(p.agent, policy.Args()))
	}
	// The endpoint has to be spelled out, since the load balancer's port need not be the masters'.
	c := *p.cluster
	c.Kubernetes.Endpoint = cmp.Or(c.Kubernetes.Endpoint, p.publicAddress().String())
	return machine.UserData(&c, node, p.addressOf(p.nics.name, node.Name), p.publicAddress(), steps...)
}
