# What the minimal init runs: drivers, udev unless the test forbids it, then the test's commands.
modprobe -a ahci virtio_scsi virtio_blk sd_mod ${LAB_MODULES//,/ }
if [ "$LAB_UDEV" = true ]; then
  # These start a shell script for every disk and partition, which costs seconds under emulation.
  for rule in 69-vdev 85-hdparm; do ln -s /dev/null /etc/udev/rules.d/$rule.rules; done
  /lib/systemd/systemd-udevd -d
  udevadm trigger -c add -s block
  udevadm settle
fi
bash /lab/serve.sh
