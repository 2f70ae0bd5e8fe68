# The installer's disks in the VM: real partitions, md, LVM and a boot loader.
. /lab/lib.sh

is_drive() { [ -e "/sys/block/${1#/dev/}" ]; }

lay_out() {
  local table d n vg volume names=("${drives[@]#/dev/}") size=(-l 100%FREE)
  vgchange -qq -an
  mdadm -qSs
  if [ -e /sys/firmware/efi ]; then
    table="label: gpt\n2MiB,${esp_mib}M,U\n,${boot_mib}M,R\n,${group_mib}M,R\n"
  else
    table="label: dos\n1MiB,${esp_mib}M,fd,*\n,${boot_mib}M,fd\n,${group_mib}M,fd\n"
  fi
  on_each partition "${names[@]}"
  for n in 0 1; do
    mdadm -q -C /dev/md$n -R -l1 -n2 -e1.2 --assume-clean -b none \
      "$(part "${names[0]}" $((n + 2)))" "$(part "${names[1]}" $((n + 2)))" 2>/dev/null
  done
  settle
  # The real one removes every volume group of the machine that PRESERVE_VG does not match.
  while read -r volume vg; do
    if [ -z "$preserve" ] || ! [[ $vg =~ $preserve ]]; then pvremove -qq -ffy "$volume"; fi
  done < <(pvs --noheadings -o pv_name,vg_name)
  wipefs -qaf /dev/md0 /dev/md1
  vgcreate -qq "$group" /dev/md1
  [ -z "$root_mib" ] || size=(-L "${root_mib}M")
  lvcreate -qqy -n root "${size[@]}" "$group"
  dd if=/srv/disk/root.ext4 of="/dev/$group/root" bs=4M oflag=direct status=none
  mkfs.ext4 -qF -L boot -E nodiscard,lazy_journal_init /dev/md0
  mount -o noinit_itable "/dev/$group/root" "$root"
  mount -o noinit_itable /dev/md0 "$root/boot"
  cp -r /srv/disk/boot/. "$root/boot"
  mkdir "$root/boot/efi"
  for d in "${names[@]}"; do
    mkfs.vfat "$(part "$d" 1)" >/dev/null
    if [ -e /sys/firmware/efi ]; then
      mount "$(part "$d" 1)" "$root/boot/efi"
      install -D /srv/disk/BOOTX64.EFI "$root/boot/efi/EFI/BOOT/BOOTX64.EFI"
      umount "$root/boot/efi"
    else
      grub-install --target=i386-pc --boot-directory="$root/boot" --locales= --fonts= --themes= \
        --install-modules='normal linux boot' "/dev/$d"
    fi
  done
  # Each disk has an ESP, and the first one's is mounted.
  cat >"$root/etc/fstab" <<END
/dev/$group/root / ext4 defaults,noinit_itable 0 0
LABEL=boot /boot ext4 defaults,noinit_itable 0 0
UUID=$(blkid -po value -s UUID "$(part "${names[0]}" 1)") /boot/efi vfat umask=0077 0 0
END
  mount --bind /dev "$root/dev"
  mount --bind /proc "$root/proc"
}

finish() { umount -R "$root"; }
