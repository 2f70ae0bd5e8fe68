# Helpers that every job in the guest has.
unset BASH_ENV
grep -q LAB_UDEV= /proc/cmdline || { echo "this runs in the lab's guest only" >&2; exit 1; }

settle() { [ ! -e /run/udev/control ] || udevadm settle; }

# part DISK N: the device of a partition.
part() { case $1 in *[0-9]) echo "/dev/$1p$2" ;; *) echo "/dev/$1$2" ;; esac; }

# disk SERIAL: the kernel's name for a disk. Needs udev.
disk() { lsblk -dno NAME,SERIAL | awk -v serial="$1" '$2 == serial {print $1}'; }

# erase_os DISK...: installimage's own erase steps.
erase_os() {
  for d in "$@"; do
    flock "/dev/$d" sgdisk -Z "/dev/$d" >/dev/null 2>&1 || true
    dd if=/dev/zero of="/dev/$d" bs=1M count=10 conv=fsync status=none
    settle
    flock "/dev/$d" blockdev --rereadpt "/dev/$d"
  done
}

# install_os DISK DISK [GiB] [uefi|bios-gpt|mbr]: an OS as installimage lays it out, running at /mnt.
install_os() {
  local size=${3:-80} layout=${4:-uefi} table n
  table="label: gpt\n2MiB,512M,U\n514MiB,1G,R\n1538MiB,${size}G,R\n"
  case $layout in
    bios-gpt) table+="1MiB,1M,21686148-6449-6E6F-744E-656564454649\n" ;;
    mbr) table="label: dos\n1MiB,512M,fd\n513MiB,1G,fd\n1537MiB,${size}G,fd\n" ;;
  esac
  erase_os "$1" "$2"
  for d in "$1" "$2"; do
    printf "$table" | flock "/dev/$d" sfdisk -q -w never -W never "/dev/$d" 2>/dev/null
    # Stands for the boot loader's first stage.
    head -c 440 /dev/urandom | dd of="/dev/$d" conv=notrunc,fsync status=none
  done
  settle
  for n in 0 1; do
    mdadm -q -C /dev/md$n -R -l1 -n2 -e1.2 --assume-clean -b none "$(part "$1" $((n + 2)))" "$(part "$2" $((n + 2)))" 2>/dev/null
    settle
    wipefs -qaf /dev/md$n
  done
  mkfs.vfat "$(part "$1" 1)" >/dev/null
  mkfs.vfat "$(part "$2" 1)" >/dev/null
  mkfs.ext4 -qF -E nodiscard,lazy_journal_init /dev/md0
  vgcreate -qq vg0 /dev/md1
  lvcreate -qqy -n root -L 1G vg0
  mkfs.ext4 -qF -E nodiscard,lazy_journal_init /dev/vg0/root
  mount -o noinit_itable /dev/vg0/root /mnt
  mkdir /mnt/boot /mnt/etc
  mount -o noinit_itable /dev/md0 /mnt/boot
  echo os >/mnt/marker
  sync
  settle
}

# start_os: runs the installed OS again after a boot, degraded if it must.
start_os() {
  mdadm -q -A --scan --run || true
  vgchange -qq -ay
  mount -o noinit_itable /dev/vg0/root /mnt
  for md in /dev/md[0-9]*; do
    [ "$(blkid -po value -s TYPE "$md")" != ext4 ] || mount -o noinit_itable "$md" /mnt/boot
  done
  settle
}

# stop_os: leaves the disks as the rescue system finds them.
stop_os() {
  [ ! -e /dev/zfs ] || zpool export -a
  umount -R /mnt
  settle
  vgchange -qq -an
  settle
  mdadm -qSs
  settle
}
