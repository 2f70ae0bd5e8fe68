# Gives $LAB/system the guest's kernel, and packs it into $LAB/disk: a root file system, /boot and a boot loader.
# Unpacking an archive under emulation would take minutes.
R=$LAB/disk/tree K=$(ls "$LAB/rootfs/lib/modules")
rm -rf "$LAB/disk"
mkdir -p "$LAB/disk"
cp -a "$LAB/system" "$R"

cd "$LAB/rootfs/lib/modules/$K"
mkdir -p "$R/lib/modules/$K"
cp -a --parents modules.{order,builtin*} extra kernel/{lib,crypto,arch/x86/crypto,fs/{ext4,jbd2,mbcache.ko,fat,nls,overlayfs}} \
  kernel/net/{8021q,802,llc,netfilter,ipv4/netfilter,ipv6/netfilter,core} \
  kernel/drivers/{md,virtio,char/hw_random,scsi/{scsi_mod,scsi_common,sd_mod,virtio_scsi}.ko} \
  kernel/drivers/net/{virtio_net,net_failover}.ko kernel/block "$R/lib/modules/$K"
chroot "$R" depmod "$K"
cp "$LAB/rootfs/boot"/{vmlinuz,config}-"$K" "$R/boot"

cat >"$R/etc/systemd/network/uplink.network" <<CFG
[Match]
Name=en*
[Network]
Address=10.0.2.15/24
Gateway=10.0.2.2
LinkLocalAddressing=no
IPv6AcceptRA=no
CFG
: >"$R/etc/resolv.conf"
: >"$R/etc/hosts"
chroot "$R" systemctl -q enable systemd-networkd
chroot "$R" systemctl -q mask e2scrub_reap getty@ serial-getty@ getty-static zfs-share zfs-volume-wait
# This starts a shell script for every disk and partition, which costs seconds under emulation.
ln -sf /dev/null "$R/etc/udev/rules.d/69-vdev.rules"
echo 'HOMEHOST <ignore>' >"$R/etc/mdadm/mdadm.conf"
printf 'MODULES=list\nCOMPRESS=cat\nRESUME=none\nFSTYPE=ext4\n' >"$R/etc/initramfs-tools/conf.d/lab"
printf '%s\n' virtio_pci virtio_scsi sd_mod raid1 dm_mod ext4 crc32c_generic >>"$R/etc/initramfs-tools/modules"
unshare -m sh -ec "mount -t proc proc $R/proc; mount --bind /dev/null $R/dev/null; chroot $R mkinitramfs -o /boot/initrd.img-$K $K"

mkdir -p "$R/boot/grub"
cat >"$R/boot/grub/grub.cfg" <<CFG
linux /vmlinuz-$K root=/dev/mapper/vg0-root console=ttyS0 loglevel=3 panic=-1 fsck.mode=skip \
  mitigations=off cryptomgr.notests norandmaps init_on_alloc=0 apparmor=0 audit=0 nowatchdog nr_cpus=1
initrd /initrd.img-$K
boot
CFG
printf 'search --label boot --set root\nconfigfile /grub/grub.cfg\n' >"$R/tmp/early.cfg"
chroot "$R" grub-mkimage -O x86_64-efi -p /grub -c /tmp/early.cfg part_gpt mdraid1x ext2 search configfile linux boot \
  >"$LAB/disk/BOOTX64.EFI"

mv "$R/boot" "$LAB/disk/boot"
mkdir "$R/boot"
rm -rf "$R"/usr/{bin/{ctr,containerd-shim*,grub-*},lib/grub,share/{grub,perl*}} "$R"/var/{cache,lib/apt}/*
/usr/sbin/mkfs.ext4 -q -J size=4 -d "$R" "$LAB/disk/root.ext4" "$(($(du -sm "$R" | cut -f1) + 120))M"
rm -rf "$R"
