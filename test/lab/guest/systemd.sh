#!/bin/bash
# PID 1 for a full boot: lets the test run commands under systemd too.
cat >/etc/systemd/system/lab.service <<UNIT
[Unit]
DefaultDependencies=no
After=local-fs.target systemd-udev-trigger.service
[Service]
Environment=HOME=/root
ExecStart=/bin/bash /lab/serve.sh
UNIT
ln -s ../lab.service /etc/systemd/system/sysinit.target.wants/
ln -s /dev/null /etc/udev/rules.d/69-vdev.rules
exec /sbin/init
