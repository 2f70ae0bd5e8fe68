# Makes the kernel, the initrd and the guest's settings. The guest's root is $LAB/rootfs over 9p with a
# tmpfs overlay, so the only disks that it sees are the ones under test.
cd "$LAB"
R=$LAB/rootfs
K=$(ls "$R/lib/modules")
install -Dm644 -t "$R/lib/modules/$K/extra" "zfs-modules/$K"/*.ko
chroot "$R" depmod "$K"

# An uncompressed kernel boots through PVH, which saves seconds under emulation.
offset=$(LC_ALL=C grep -abom1 $'\xfd7zXZ' "$R/boot/vmlinuz-$K" | LC_ALL=C sed -n '1s/:.*//p')
tail -c +$((offset + 1)) "$R/boot/vmlinuz-$K" | xz -dc --single-stream >vmlinux || [ -s vmlinux ]

cat >"$R/etc/cloud/cloud.cfg.d/99-lab.cfg" <<CFG
datasource_list: [NoCloud]
network: {config: disabled}
ssh_genkeytypes: [ed25519]
CFG
cat >"$R/etc/systemd/network/lab.network" <<CFG
[Match]
Name=en* eth*
[Network]
Address=10.0.2.15/24
LinkLocalAddressing=no
IPv6AcceptRA=no
CFG
: >"$R/etc/resolv.conf"
: >"$R/etc/fstab"
chroot "$R" systemctl -q enable systemd-networkd
chroot "$R" systemctl -q mask systemd-networkd-wait-online smartmontools e2scrub_reap apt-daily.timer \
  apt-daily-upgrade.timer nvmf-autoconnect ceph.target ceph-crash
# Assembly by udev races with re-imaging and degrades the arrays.
for rule in 64-md-raid-assembly 69-lvm; do ln -sf /dev/null "$R/etc/udev/rules.d/$rule.rules"; done
install -m755 "$HERE/lab-init" "$R/sbin/lab-init"

I=$(mktemp -d "$LAB/initrd.XXXX")
mkdir "$I"/{bin,m,lo,rw,new,sys}
cp "$R/bin/busybox" "$I/bin/"
for lib in $(chroot "$R" ldd /bin/busybox | grep -o '/lib[^ ]*'); do
  mkdir -p "$I${lib%/*}"
  chroot "$R" cat "$lib" >"$I$lib"
  chmod +x "$I$lib"
done
n=10
for module in $(chroot "$R" modprobe -S "$K" -a --show-depends virtio_pci virtio_console 9pnet_virtio 9p overlay nvme |
  awk '/^insmod/ && !seen[$2]++ {print $2}'); do
  cp "$R$module" "$I/m/$((n++))-${module##*/}"
done
install -m755 "$HERE/initrd-init" "$I/init"
(cd "$I" && find . | cpio -o -H newc --quiet) >initrd
rm -r "$I"
