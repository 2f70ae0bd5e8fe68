# Runs inside the new system, before its first boot. A tar of our files follows its last line.
set -euo pipefail
export PATH=$PATH:/usr/local/sbin:/usr/sbin:/sbin DEBIAN_FRONTEND=noninteractive
umask 022
tail -n "+$PAYLOAD_LINE" "$0" | tar -x -m -C /
echo "$AGENT_SHA256  /usr/local/bin/storagectl" | sha256sum --check --quiet
chmod 700 /root/.ssh

if ! command -v nft >/dev/null; then
  apt-get -q -o Acquire::Retries=5 update
  apt-get -qy -o Acquire::Retries=5 install nftables
fi
# The distribution's unit would flush our rules.
ln -sf /dev/null /etc/systemd/system/nftables.service
systemctl enable --quiet controlctl-firewall controlctl-vswitch storagectl-carve

# The image may have a password of its own.
sed -i 's/^root:[^:]*:/root:*:/' /etc/shadow
grep -q '^Include /etc/ssh/sshd_config.d/' /etc/ssh/sshd_config ||
  sed -i '1i Include /etc/ssh/sshd_config.d/*.conf' /etc/ssh/sshd_config
# cloud-init would replace the host keys, and grow the last partition over the data.
[ ! -d /etc/cloud ] || touch /etc/cloud/cloud-init.disabled
touch /etc/growroot-disabled
# Ubuntu mounts only one disk's ESP, and the server must boot without that disk.
sed -i -E '/nofail/!s|^([^#[:space:]]+[[:space:]]+/boot/efi[[:space:]]+vfat[[:space:]]+)|\1nofail,|' /etc/fstab

for key in /etc/ssh/ssh_host_*_key.pub; do echo "controlctl-host-key $(cut -d' ' -f1,2 "$key")"; done
rm -f "$0"
sync
echo "controlctl-installed $INSTALL"
exit 0
