package azure

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	azfake "github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"
	computefake "github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9/fake"
)

// faultDomains is 0 for a region that the stand-in lacks. One of them differs from any list that a client may have.
func faultDomains(region string) int32 {
	return map[string]int32{"westeurope": 3, "uksouth": 2, "newregion": 3}[region]
}

type size struct {
	dataDisks            int
	premium, arm, barred bool
}

func sizes() map[string]size {
	return map[string]size{
		"Standard_D2s_v5": {dataDisks: 4, premium: true}, "Standard_D4s_v5": {dataDisks: 8, premium: true}, "Standard_D2_v5": {dataDisks: 4},
		"Standard_D2ps_v5": {dataDisks: 4, premium: true, arm: true}, "Standard_M128s": {dataDisks: 64, premium: true, barred: true},
	}
}

func (c *call) skusFake() *computefake.ResourceSKUsServer {
	type response = armcompute.ResourceSKUsClientListResponse
	return &computefake.ResourceSKUsServer{NewListPager: func(options *armcompute.ResourceSKUsClientListOptions) azfake.PagerResponder[response] {
		domains := faultDomains(strings.Trim(strings.TrimPrefix(*options.Filter, "location eq "), "'"))
		if domains == 0 {
			return page[response](c, []*armcompute.ResourceSKU{}, nil)
		}
		sku := func(resourceType, name string, capabilities ...string) *armcompute.ResourceSKU {
			s := &armcompute.ResourceSKU{ResourceType: &resourceType, Name: &name}
			for pair := range slices.Chunk(capabilities, 2) {
				s.Capabilities = append(s.Capabilities, &armcompute.ResourceSKUCapabilities{Name: &pair[0], Value: &pair[1]})
			}
			return s
		}
		all := []*armcompute.ResourceSKU{
			sku("availabilitySets", "Classic", "MaximumPlatformFaultDomainCount", "3"),
			sku("availabilitySets", "Aligned", "MaximumPlatformFaultDomainCount", fmt.Sprint(domains)),
		}
		for name, size := range sizes() {
			s := sku("virtualMachines", name, "MaxDataDiskCount", fmt.Sprint(size.dataDisks),
				"PremiumIO", map[bool]string{true: "True", false: "False"}[size.premium], "CpuArchitectureType", map[bool]string{true: "Arm64", false: "x64"}[size.arm])
			if all = append(all, s); size.barred {
				s.Restrictions = []*armcompute.ResourceSKURestrictions{{
					Type: new(armcompute.ResourceSKURestrictionsTypeLocation), ReasonCode: new(armcompute.ResourceSKURestrictionsReasonCodeNotAvailableForSubscription),
				}}
			}
		}
		return page[response](c, all, nil)
	}}
}

// findImage says whether the image is for Arm.
func findImage(publisher, offer, sku string) (arm bool, err error) {
	if publisher != "Canonical" || offer != "ubuntu-24_04-lts" || sku != "server" && sku != "server-arm64" {
		return false, refuse(http.StatusNotFound, "NotFound", "Artifact: VMImage was not found.")
	}
	return sku == "server-arm64", nil
}

func imagesFake() *computefake.VirtualMachineImagesServer {
	type response = armcompute.VirtualMachineImagesClientListResponse
	return &computefake.VirtualMachineImagesServer{
		List: func(_ context.Context, _, publisher, offer, sku string, _ *armcompute.VirtualMachineImagesClientListOptions) (r azfake.Responder[response], e azfake.ErrorResponder) {
			if _, err := findImage(publisher, offer, sku); err != nil {
				e.SetError(err)
			}
			r.SetResponse(http.StatusOK, response{VirtualMachineImageResourceArray: []*armcompute.VirtualMachineImageResource{{Name: new("24.04.202601010")}}}, nil)
			return r, e
		},
	}
}

func admitSet(_ *call, _ string, set, old *armcompute.AvailabilitySet) error {
	faults, updates := *set.Properties.PlatformFaultDomainCount, *set.Properties.PlatformUpdateDomainCount
	if most := faultDomains(*set.Location); faults < 1 || faults > most || updates < 1 || updates > 20 {
		return invalid("InvalidParameter", "An availability set has 1 to %d fault domains here, and 1 to 20 update domains.", most)
	}
	if old != nil && (faults != *old.Properties.PlatformFaultDomainCount || updates != *old.Properties.PlatformUpdateDomainCount) {
		return refuse(http.StatusConflict, "PropertyChangeNotAllowed", "The numbers of domains are fixed at creation.")
	}
	return nil
}

func admitMachine(c *call, id string, vm, old *armcompute.VirtualMachine) error {
	p := vm.Properties
	if old != nil {
		if data := p.OSProfile.CustomData; data != nil && *data != c.customData[strings.ToLower(id)] ||
			!bytes.EqualFold(encode(p.AvailabilitySet), encode(old.Properties.AvailabilitySet)) {
			return refuse(http.StatusConflict, "PropertyChangeNotAllowed", "customData and the availability set are fixed at creation.")
		}
		p.VMID, p.InstanceView, p.OSProfile = old.Properties.VMID, old.Properties.InstanceView, old.Properties.OSProfile
		return nil
	}
	if c.config.MaxVMs > 0 && len(c.machines.entries) >= c.config.MaxVMs {
		return refuse(http.StatusConflict, "OperationNotAllowed", "Operation could not be completed as it results in exceeding approved Total Regional Cores quota.")
	}
	nic := *p.NetworkProfile.NetworkInterfaces[0].ID
	if _, err := need(c.nics, nic); err != nil {
		return err
	}
	if err := checkMachine(p); err != nil {
		return err
	}
	p.VMID, p.InstanceView = new(fmt.Sprintf("00000000-0000-0000-0000-%012d", c.next())), &armcompute.VirtualMachineInstanceView{}
	if p.AvailabilitySet != nil {
		if err := c.join(p); err != nil {
			return err
		}
	}
	c.customData[strings.ToLower(id)] = *p.OSProfile.CustomData
	p.OSProfile.CustomData = nil // Azure never returns it
	for name := range disksOf(id, p) {
		c.disks.entries[strings.ToLower(name)] = &entry[struct{}]{meta: *decode(encode(vm), &meta{id: name, name: name[strings.LastIndex(name, "/")+1:]})}
	}
	return nil
}

func checkMachine(p *armcompute.VirtualMachineProperties) error {
	const mostCustomData = 65535
	size, known := sizes()[string(*p.HardwareProfile.VMSize)]
	image := p.StorageProfile.ImageReference
	arm, err := findImage(*image.Publisher, *image.Offer, *image.SKU)
	data, dataErr := base64.StdEncoding.DecodeString(*p.OSProfile.CustomData)
	luns := map[int32]bool{}
	for _, disk := range p.StorageProfile.DataDisks {
		luns[*disk.Lun] = true
	}
	switch {
	case err != nil:
		return err
	case !known || size.barred:
		return refuse(http.StatusConflict, "SkuNotAvailable", "The size is not available.")
	case arm != size.arm:
		return invalid("BadRequest", "The image is for another CPU architecture.")
	case len(luns) != len(p.StorageProfile.DataDisks) || len(luns) > size.dataDisks:
		return invalid("InvalidParameter", "There are too many data disks, or two at one LUN.")
	case !size.premium && strings.Contains(string(encode(p.StorageProfile)), "Premium"):
		return invalid("InvalidParameter", "The size does not support premium storage.")
	case dataErr != nil || len(data) > mostCustomData:
		return invalid("InvalidParameter", "customData must be base64 of at most %d bytes.", mostCustomData)
	case slices.Contains([]string{"root", "admin"}, *p.OSProfile.AdminUsername) || len(*p.OSProfile.ComputerName) > 64 ||
		!strings.HasPrefix(*p.OSProfile.LinuxConfiguration.SSH.PublicKeys[0].KeyData, "ssh-"):
		return invalid("InvalidParameter", "The user name, computer name or key is not allowed.")
	}
	return nil
}

// join puts a VM in the emptiest domains of its set. Azure promises an even spread and no order, so ties go to the
// highest number, which a client that predicts the domains gets wrong.
func (s *state) join(p *armcompute.VirtualMachineProperties) error {
	const most = 200
	set, err := need(s.sets, *p.AvailabilitySet.ID)
	if err != nil {
		return err
	}
	members := 0
	faults := make([]int, *set.Properties.PlatformFaultDomainCount)
	updates := make([]int, *set.Properties.PlatformUpdateDomainCount)
	for _, e := range s.machines.entries {
		if other := e.value.Properties.AvailabilitySet; other != nil && strings.EqualFold(*other.ID, *p.AvailabilitySet.ID) {
			members++
			faults[*e.value.Properties.InstanceView.PlatformFaultDomain]++
			updates[*e.value.Properties.InstanceView.PlatformUpdateDomain]++
		}
	}
	if set.SKU == nil || *set.SKU.Name != "Aligned" || members >= most {
		return refuse(http.StatusConflict, "OperationNotAllowed", "Managed disks need an Aligned availability set, which holds %d VMs.", most)
	}
	p.InstanceView.PlatformFaultDomain, p.InstanceView.PlatformUpdateDomain = emptiest(faults), emptiest(updates)
	return nil
}

func emptiest(counts []int) *int32 {
	slices.Reverse(counts)
	return new(int32(len(counts) - 1 - slices.Index(counts, slices.Min(counts))))
}

// disksOf returns the IDs of a VM's disks, and whether each goes when the VM does.
func disksOf(vm string, p *armcompute.VirtualMachineProperties) map[string]bool {
	stem := strings.Replace(vm, "/virtualMachines/", "/disks/", 1)
	goes := func(option *armcompute.DiskDeleteOptionTypes) bool {
		return option != nil && *option == armcompute.DiskDeleteOptionTypesDelete
	}
	disks := map[string]bool{stem + "_os": goes(p.StorageProfile.OSDisk.DeleteOption)}
	for _, disk := range p.StorageProfile.DataDisks {
		disks[fmt.Sprint(stem, "_lun", *disk.Lun)] = goes(disk.DeleteOption)
	}
	return disks
}

func releaseMachine(c *call, e *entry[armcompute.VirtualMachine]) (func(), error) {
	p, failed := e.value.Properties, e.state == "Failed"
	return func() {
		for id, goes := range disksOf(e.id, p) {
			if goes {
				c.disks.drop(id)
			}
		}
		if failed { // for 180 seconds on Azure
			c.reserved[strings.ToLower(*p.NetworkProfile.NetworkInterfaces[0].ID)] = time.Now().Add(10 * time.Millisecond)
		}
	}, nil
}

// adornMachine leaves out what a plain GET lacks, and spells an ID in another case as Azure does.
func adornMachine(_ *state, _ string, vm *armcompute.VirtualMachine) {
	vm.Etag, vm.Properties.InstanceView = nil, nil
	if set := vm.Properties.AvailabilitySet; set != nil {
		set.ID = new(strings.ToUpper(*set.ID))
	}
}

func (c *call) instanceViewFake() *computefake.VirtualMachinesServer {
	type response = armcompute.VirtualMachinesClientInstanceViewResponse
	return &computefake.VirtualMachinesServer{
		InstanceView: func(_ context.Context, group, name string, _ *armcompute.VirtualMachinesClientInstanceViewOptions) (azfake.Responder[response], azfake.ErrorResponder) {
			if _, err := c.machines.get(c, group, name); err != nil {
				return reply[response](struct{}{}, err)
			}
			e := c.machines.find(c.machines.id(group, name))
			view := *e.value.Properties.InstanceView
			if view.Statuses == nil && e.state == "Succeeded" {
				view.Statuses = []*armcompute.InstanceViewStatus{{Code: new("ProvisioningState/succeeded")}, {Code: new("PowerState/running")}}
			}
			return reply[response](view, nil)
		},
	}
}

// powerFake starts a VM that was stopped, and restarts only one that runs.
func (c *call) powerFake() *computefake.VirtualMachinesServer {
	type (
		started   = armcompute.VirtualMachinesClientStartResponse
		restarted = armcompute.VirtualMachinesClientRestartResponse
	)
	power := func(group, name string, mayBeOff bool) error {
		if _, err := c.machines.get(c, group, name); err != nil {
			return err
		}
		view := c.machines.find(c.machines.id(group, name)).value.Properties.InstanceView
		if view.Statuses != nil && !mayBeOff {
			return refuse(http.StatusConflict, "OperationNotAllowed", "A deallocated VM cannot be restarted.")
		}
		view.Statuses = nil
		return nil
	}
	return &computefake.VirtualMachinesServer{
		BeginStart: func(_ context.Context, group, name string, _ *armcompute.VirtualMachinesClientBeginStartOptions,
		) (azfake.PollerResponder[started], azfake.ErrorResponder) {
			return accept[started](http.StatusOK, struct{}{}, power(group, name, true))
		},
		BeginRestart: func(_ context.Context, group, name string, _ *armcompute.VirtualMachinesClientBeginRestartOptions,
		) (azfake.PollerResponder[restarted], azfake.ErrorResponder) {
			return accept[restarted](http.StatusOK, struct{}{}, power(group, name, false))
		},
	}
}
