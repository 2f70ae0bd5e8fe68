# What the minimal init runs: drivers, udev unless the test forbids it, then the test's commands.
modprobe -a ahci virtio_scsi virtio_blk sd_mod ${LAB_MODULES//,/ }
if [ "$LAB_UDEV" = true ]; then
  /lib/systemd/systemd-udevd -d
  udevadm trigger -c add -s block
  udevadm settle
fi
bash /lab/serve.sh
