#!/bin/bash
# PID 1 of a rescue system: drivers, udev, the network, sshd and the files in /lab/rescue.
export PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root
mount -t proc p /proc
mount -t sysfs s /sys
mount -t tmpfs t /run
ln -s /proc/self/fd /dev/fd
hostname rescue
modprobe -a virtio_scsi sd_mod virtio_net
for rule in 69-vdev 85-hdparm; do ln -s /dev/null /etc/udev/rules.d/$rule.rules; done
/lib/systemd/systemd-udevd -d
udevadm trigger -c add -s block
mkdir -p /srv/disk /run/sshd
mount -t 9p -o ro,trans=virtio,msize=512000 disk /srv/disk
cp -r /lab/rescue/. /
chmod -R go-rwx /root
rm /usr/sbin/reboot
printf '#!/bin/sh\nexec busybox reboot -f\n' >/usr/sbin/reboot
chmod +x /usr/sbin/reboot
nic=$(ls /sys/class/net | grep -v lo)
ip address add 10.0.2.15/24 dev "$nic"
ip link set "$nic" up
ip route add default via 10.0.2.2
udevadm settle
/usr/sbin/sshd -D -f /dev/null -h /root/.ssh/host_key -o UsePAM=yes &
wait
