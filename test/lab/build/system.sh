# Builds the OS that the installer puts on a server's disks into $LAB/system, so far without a kernel.
packages=(
  systemd-sysv udev kmod iproute2 busybox mdadm lvm2 zfsutils-linux nftables containerd openssh-server
  initramfs-tools grub-common grub-efi-amd64-bin
)
rm -rf "$LAB/system"
mmdebstrap --variant=essential --components=main,contrib \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' --dpkgopt='path-exclude=/usr/share/zoneinfo/*' \
  --include="${packages[*]}" "$SUITE" "$LAB/system" $MIRROR
