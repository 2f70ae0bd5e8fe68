# Helpers that every job in the guest has.
unset BASH_ENV
grep -q LAB_UDEV= /proc/cmdline || { echo "this runs in the lab's guest only" >&2; exit 1; }

settle() { [ ! -e /run/udev/control ] || udevadm settle; }

# part DISK N: the device of a partition.
part() { case $1 in *[0-9]) echo "/dev/$1p$2" ;; *) echo "/dev/$1$2" ;; esac; }

# disk SERIAL: the kernel's name for a disk. Needs udev.
disk() { lsblk -dno NAME,SERIAL | awk -v serial="$1" '$2 == serial {print $1}'; }

# on_each FUNCTION DISK...: runs a function on all disks at once, under the lock that keeps udev away.
on_each() {
  local step=$1 jobs=() job d; shift
  for d in "$@"; do
    (flock 9; "$step" "/dev/$d") 9<"/dev/$d" & jobs+=($!)
  done
  for job in "${jobs[@]}"; do wait "$job"; done
  settle
}

# erase DEVICE: installimage's own erase steps.
erase() {
  sgdisk -Z "$1" >/dev/null 2>&1 || true
  dd if=/dev/zero of="$1" bs=1M count=10 conv=fsync status=none
}

# partition DEVICE: writes $table, and random bytes that stand for the boot loader's first stage.
partition() {
  [ -z "$(wipefs "$1")" ] || erase "$1"
  printf "$table" | sfdisk -q -w never -W never "$1" 2>/dev/null
  head -c 440 /dev/urandom | dd of="$1" conv=notrunc,fsync status=none
}

# install_os DISK DISK [GiB] [uefi|bios-gpt|mbr]: an OS as installimage lays it out, running at /mnt.
install_os() {
  local size=${3:-80} layout=${4:-uefi} table n
  table="label: gpt\n2MiB,512M,U\n514MiB,1G,R\n1538MiB,${size}G,R\n"
  case $layout in
    bios-gpt) table+="1MiB,1M,21686148-6449-6E6F-744E-656564454649\n" ;;
    mbr) table="label: dos\n1MiB,512M,fd\n513MiB,1G,fd\n1537MiB,${size}G,fd\n" ;;
  esac
  on_each partition "$1" "$2"
  for n in 0 1; do
    mdadm -q -C /dev/md$n -R -l1 -n2 -e1.2 --assume-clean -b none "$(part "$1" $((n + 2)))" "$(part "$2" $((n + 2)))" 2>/dev/null
    settle
    wipefs -qaf /dev/md$n
  done
  mkfs.vfat "$(part "$1" 1)" >/dev/null
  mkfs.vfat "$(part "$2" 1)" >/dev/null
  mkfs.ext4 -qF -E nodiscard,lazy_journal_init /dev/md0
  vgcreate -qq vg0 /dev/md1
  lvcreate -qqy -n root -L 512M vg0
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

# make_osd DEVICE: a real BlueStore without a monitor. check_osd DEVICE: its fsck.
osd_dir() { mkdir -p /osd; ln -sfn "$1" /osd/block; touch /etc/ceph/ceph.conf; }
make_osd() {
  rm -rf /osd
  osd_dir "$1"
  ceph-osd --mkfs --no-mon-config -i 0 --osd-data /osd --osd-objectstore bluestore \
    --fsid 11111111-2222-3333-4444-555555555555 --osd-uuid "$(cat /proc/sys/kernel/random/uuid)" 2>/run/osd.log
}
check_osd() { osd_dir "$1"; ceph-bluestore-tool fsck --path /osd; }

# traced EVENT COMMAND...: leaves in /run/trace the kernel's events of that kind from the command and its children.
traced() {
  local t=/sys/kernel/tracing event=$1 code=0; shift
  [ -e $t/trace ] || mount -t tracefs none $t
  echo 1 >$t/options/event-fork
  : >$t/trace
  (echo $BASHPID >$t/set_event_pid; echo "$event" >$t/set_event; exec "$@") || code=$?
  : >$t/set_event
  grep -v '^#' $t/trace >/run/trace || true
  return $code
}
