package scan

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/storagectl/storagectl/disks"
)

const (
	azureAssetTag  = "7783-7084-3265-9085-8269-3286-77"
	azureOSDisk    = "Azure OS disk"
	azureEphemeral = "Azure ephemeral disk, whose contents are lost on a redeploy"
)

func (l Live) isAzure() bool {
	_, err := os.Stat(l.path("dev/disk/azure"))
	return err == nil || attribute(l.path("sys/class/dmi/id/chassis_asset_tag")) == azureAssetTag
}

// azureRole returns the LUN of a data disk. Whatever is not known to be one is skipped.
func (l Live) azureRole(d disks.Disk) (lun *int, reason string) {
	dir := l.path("sys/block", d.Name)
	linked := func(link string) bool { return target(l.path("dev/disk/azure", link)) == d.Name }
	switch namespace := int(number(dir, "nsid")); {
	case d.Root, linked("os"), linked("root"):
		return nil, azureOSDisk
	case strings.HasPrefix(d.Model, "Microsoft NVMe Direct Disk"), linked("resource"):
		return nil, azureEphemeral
	case strings.HasPrefix(d.Model, "MSFT NVMe Accelerator") && namespace == 1:
		return nil, azureOSDisk
	case strings.HasPrefix(d.Model, "MSFT NVMe Accelerator") && namespace > 1:
		return new(namespace - 2), ""
	}
	for _, prefix := range []string{"data/by-lun/", "scsi1/lun"} {
		links, _ := filepath.Glob(l.path("dev/disk/azure", prefix+"*"))
		for _, link := range links {
			if n, err := strconv.Atoi(strings.TrimPrefix(filepath.Base(link), "lun")); err == nil && target(link) == d.Name {
				return &n, ""
			}
		}
	}
	return azureSCSIRole(dir)
}

// azureSCSIRole goes by the controller's VMBus id, for images without Azure's udev rules.
func azureSCSIRole(dir string) (lun *int, reason string) {
	path, _ := filepath.EvalSymlinks(filepath.Join(dir, "device"))
	n, err := strconv.Atoi(path[strings.LastIndex(path, ":")+1:])
	for ; err == nil && path != filepath.Dir(path); path = filepath.Dir(path) {
		switch controller := strings.Trim(attribute(path, "device_id"), "{}"); {
		case strings.HasPrefix(controller, "00000000-0000-"), strings.HasPrefix(controller, "f8b3781a-") && n == 0:
			return nil, azureOSDisk
		case strings.HasPrefix(controller, "00000000-0001-"), strings.HasPrefix(controller, "f8b3781a-"):
			return nil, azureEphemeral
		case slices.Contains([]string{"f8b3781b", "f8b3781c", "f8b3781d"}, strings.Split(controller, "-")[0]):
			return &n, ""
		}
	}
	return nil, "not known to be an Azure data disk"
}
