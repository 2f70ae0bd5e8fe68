# Builds Debian's part of a node into $LAB/rootfs.
packages=(
  systemd-sysv dbus kmod procps iproute2 iptables nftables conntrack ethtool busybox curl ca-certificates
  containerd runc containernetworking-plugins openssh-server sudo cloud-init
)
rm -rf "$LAB/rootfs"
mmdebstrap --variant=apt \
  --dpkgopt='path-exclude=/usr/share/doc/*' --dpkgopt='path-exclude=/usr/share/man/*' \
  --dpkgopt='path-exclude=/usr/share/locale/*' \
  --include="${packages[*]}" bookworm "$LAB/rootfs" $MIRROR
