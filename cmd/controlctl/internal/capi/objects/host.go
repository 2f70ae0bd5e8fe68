package objects

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/storagectl/storagectl/cmd/controlctl/internal/kube"
)

// CAPH's annotations.
const (
	WipeDiskAnnotation         = "capi.syself.com/wipe-disk"
	IgnoreCheckDiskAnnotation  = "capi.syself.com/ignore-check-disk"
	PermanentErrorAnnotation   = "capi.syself.com/permanent-error"
	ConstantHostnameAnnotation = "capi.syself.com/constant-bare-metal-hostname"
)

// IgnoredDisksAnnotation stands beside an ignore-check-disk that controlctl set after it had judged
// the disks itself. It lists their WWNs, separated by spaces.
const IgnoredDisksAnnotation = "storagectl/ignore-check-disk-for"

// The labels of the hosts that controlctl wrote.
const (
	OwnClusterLabel = "storagectl/cluster"
	OwnGroupLabel   = "storagectl/group"
)

// Provisioned is the state of a host that runs its node.
const Provisioned = "provisioned"

// Host is a HetznerBareMetalHost.
type Host struct {
	kube.Object
	ServerID int64
	// Consumer is the name of the HetznerBareMetalMachine that claims it.
	Consumer    string
	Maintenance bool
	// Hints are the WWNs of the OS disks, and RAID says that they are given as raid.wwn.
	Hints []string
	RAID  bool
	// State is CAPH's provisioningState, which is empty for a host at rest.
	State string
	// Since is when the state began, as near as the object tells.
	Since                   time.Time
	IPv4                    string
	ErrorType, ErrorMessage string
	// ErrorCount is how often in a row CAPH has met that error, and 0 where it does not say.
	ErrorCount int
	// Acted is when CAPH last rebooted or updated the host, if it says.
	Acted time.Time
	// Disks are those that CAPH saw when it last registered the host. Before v1.1.8 it looks only the first time.
	Disks []Disk

	Machine *Machine
}

// Disk is an entry of a host's hardwareDetails.storage.
type Disk struct {
	Name       string `json:"name,omitempty"`
	WWN        string `json:"wwn,omitempty"`
	Serial     string `json:"serialNumber,omitempty"`
	Vendor     string `json:"vendor,omitempty"`
	HCTL       string `json:"hctl,omitempty"`
	Model      string `json:"model,omitempty"`
	SizeBytes  int64  `json:"sizeBytes,omitempty"`
	SizeGB     int64  `json:"sizeGB,omitempty"`
	Rotational bool   `json:"rota,omitempty"`
}

type hostStatus struct {
	conditionFields
	State        string    `json:"provisioningState"`
	IPv4         string    `json:"ipv4"`
	ErrorType    string    `json:"errorType"`
	ErrorMessage string    `json:"errorMessage"`
	ErrorCount   int       `json:"errorCount"`
	LastUpdated  time.Time `json:"lastUpdated"`
	Rebooted     time.Time `json:"rebootTriggeredAt"`
	Hardware     struct {
		Storage []Disk `json:"storage"`
	} `json:"hardwareDetails"`
}

// ReadHost reads a HetznerBareMetalHost, with no links.
func ReadHost(o kube.Object) (*Host, error) {
	var doc struct {
		Spec struct {
			ServerID    int64    `json:"serverID"`
			Consumer    kube.Ref `json:"consumerRef"`
			Maintenance bool     `json:"maintenanceMode"`
			Hints       struct {
				WWN  string `json:"wwn"`
				RAID struct {
					WWN []string `json:"wwn"`
				} `json:"raid"`
			} `json:"rootDeviceHints"`
			Status *hostStatus `json:"status"`
		} `json:"spec"`
		Status hostStatus `json:"status"`
	}
	err := kube.Decode(o, &doc)
	spec, status := doc.Spec, cmp.Or(doc.Spec.Status, &doc.Status)
	conditions := status.all()
	h := &Host{
		Object: o, ServerID: spec.ServerID, Consumer: spec.Consumer.Name, Maintenance: spec.Maintenance,
		Hints: spec.Hints.RAID.WWN, RAID: len(spec.Hints.RAID.WWN) > 0, State: status.State, IPv4: status.IPv4,
		Since:     cmp.Or(conditions.Find("ProvisionSucceeded").Since, status.LastUpdated, o.Created),
		ErrorType: status.ErrorType, ErrorMessage: status.ErrorMessage, Disks: status.Hardware.Storage,
		ErrorCount: status.ErrorCount, Acted: cmp.Or(status.Rebooted, status.LastUpdated),
	}
	if !h.RAID && spec.Hints.WWN != "" {
		h.Hints = []string{spec.Hints.WWN}
	}
	// v1beta2 has no errorMessage; the text is in a condition.
	for _, c := range conditions {
		failed := c.Status == "False" && (c.Type == "ProvisionSucceeded" || c.Type == "ActionCompleted")
		if failed && status.ErrorMessage == "" && (h.ErrorType != "" || h.Annotated(PermanentErrorAnnotation)) &&
			len(c.Message) > len(h.ErrorMessage) {
			h.ErrorMessage = c.Message
		}
	}
	return h, err
}

// Annotated reports whether the host has the annotation, whatever its value.
func (h *Host) Annotated(name string) bool { return has(h.Annotations, name) }

// Own reports whether controlctl wrote the host, whose first boot then needs an approval.
func (h *Host) Own() bool { return h.Labels[OwnClusterLabel] != "" }

// Blocked reports whether the host is in permanent error. Unblocking shows in the annotations before
// CAPH clears the status.
func (h *Host) Blocked() bool {
	return h.Annotated(PermanentErrorAnnotation) ||
		strings.HasPrefix(strings.ToLower(h.ErrorType), "permanent") && !h.Annotated(IgnoreCheckDiskAnnotation)
}

// Two of the answers of [Host.Unusable].
const (
	InMaintenance = "in maintenance mode"
	InError       = "in error"
)

// Unusable says why CAPH would skip an unclaimed host, or returns "".
func (h *Host) Unusable() string {
	switch {
	case !h.Deleted.IsZero():
		return "being deleted"
	case h.Maintenance:
		return InMaintenance
	case h.Blocked() || h.ErrorType != "" || h.ErrorMessage != "":
		return InError
	case h.State != "" && h.State != "deprovisioning":
		return h.State
	}
	return ""
}

// SwapPatches change the hints after a disk swap. They also replace CAPH's list of the disks,
// which releases before v1.1.8 never read again. status is for the status subresource, and nil
// where the first patch does it all.
func (h *Host) SwapPatches(hints []string, disks []Disk) (object, status kube.Patch) {
	form := kube.Patch{"wwn": nil, "raid": kube.Patch{"wwn": slices.Sorted(slices.Values(hints))}}
	if len(hints) == 1 {
		form = kube.Patch{"wwn": hints[0], "raid": nil}
	}
	object = kube.Patch{}.Set(form, "spec", "rootDeviceHints")
	switch {
	case len(h.Disks) == 0 || slices.Equal(h.Disks, disks):
		return object, nil
	case h.Version() == "v1beta1":
		return object.Set(disks, "spec", "status", "hardwareDetails", "storage"), nil
	}
	return object, kube.Patch{}.Set(disks, "status", "hardwareDetails", "storage")
}
