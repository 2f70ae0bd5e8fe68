# Builds the guest's file tree into $LAB/rootfs.
packages=(
  linux-image-amd64 systemd-sysv udev dbus kmod busybox iproute2 procps strace time curl ca-certificates
  mdadm lvm2 cryptsetup-bin zfsutils-linux ceph-osd ceph-mon ceph-common smartmontools nvme-cli
  fdisk gdisk parted dosfstools e2fsprogs xfsprogs btrfs-progs grub2-common grub-pc-bin
  openssh-server cloud-init
)
rm -rf "$LAB/rootfs"
mmdebstrap --variant=apt --components=main,contrib \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' --dpkgopt='path-exclude=/usr/share/locale/*' \
  --essential-hook='chroot "$1" dpkg-divert --rename --add /usr/sbin/update-initramfs; ln -s /bin/true "$1/usr/sbin/update-initramfs"' \
  --include="${packages[*]}" "$SUITE" "$LAB/rootfs" $MIRROR
