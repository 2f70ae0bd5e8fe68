#!/bin/bash
# disks.sh has: is_drive DEVICE; lay_out, which mounts the image's files at $root; and finish.
set -euo pipefail
. "${0%/*}/disks.sh"
reject() { echo "ERROR: $*"; exit 1; }

automatic=false config="" script="" keys=""
while getopts ac:x:K: option; do
  case $option in a) automatic=true ;; c) config=$OPTARG ;; x) script=$OPTARG ;; K) keys=$OPTARG ;; *) exit 1 ;; esac
done
# Without -a the real one asks, and takes no answer for a no.
$automatic || { echo ABORT; exit 0; }
[ -f "$config" ] || reject "config file not found"
[ -s "$keys" ] || reject "without keys it takes the rescue system's password, and there is none"

drives=() parts=() volumes=() name="" image="" raid=0 level="" preserve=""
while read -r key value; do
  case $key in
  DRIVE[1-9]) drives[${key#DRIVE} - 1]=$value ;;
  PART) parts+=("$value") ;;
  LV) volumes+=("$value") ;;
  HOSTNAME) name=$value ;;
  IMAGE) image=$value ;;
  SWRAID) raid=$value ;;
  SWRAIDLEVEL) level=$value ;;
  PRESERVE_VG) preserve=${value%% *} ;;
  "" | \#*) ;;
  *) reject "the stand-in does not know $key" ;;
  esac
done <"$config"

for drive in "${drives[@]}"; do is_drive "$drive" || reject "$drive is not the kernel's name of a disk"; done
[ "$raid $level ${#drives[@]}" = "1 1 2" ] && [ "${drives[0]}" != "${drives[1]}" ] || reject "the stand-in mirrors two drives"
[ -n "$name" ] || reject "HOSTNAME is missing"
[ -e "$image" ] || reject "no image $image"
[[ ${image##*/} =~ ^(Ubuntu|Debian)-[0-9]+-[a-z]+-amd64-.*\.tar\.(zst|gz|xz)$ ]] || reject "the image's name tells no system"
[[ ${parts[0]} =~ ^/boot/efi\ esp\ ([0-9]+)M$ ]] && ((BASH_REMATCH[1] >= 256)) || reject "an ESP of 256M or more must come first"
esp_mib=${BASH_REMATCH[1]}
[[ ${parts[1]} =~ ^/boot\ ext4\ ([0-9]+)M$ ]] || reject "/boot cannot be on LVM"
boot_mib=${BASH_REMATCH[1]}
[[ ${#parts[@]} = 3 && ${parts[2]} =~ ^lvm\ ([a-z0-9]+)\ ([0-9]+)M$ ]] || reject "the third and last PART must be for LVM"
group=${BASH_REMATCH[1]} group_mib=${BASH_REMATCH[2]}
[[ ${#volumes[@]} = 1 && ${volumes[0]} =~ ^$group\ root\ /\ ext4\ (all|([0-9]+)M)$ ]] || reject "want one LV, for /"
root_mib=${BASH_REMATCH[2]}
((${root_mib:-0} <= group_mib)) || reject "the LV does not fit its group"

root=$(mktemp -d)
lay_out
hostname "$name"
echo "$name" >"$root/etc/hostname"
echo "127.0.0.1 localhost $name" >>"$root/etc/hosts"
rm -f "$root"/etc/ssh/ssh_host_*
for type in ed25519 ecdsa; do ssh-keygen -q -t $type -N '' -f "$root/etc/ssh/ssh_host_${type}_key"; done
# A user's own image may have a password.
sed -i 's/^root:[^:]*:/root:$6$rescue$password:/' "$root/etc/shadow"
printf 'PermitRootLogin yes\nPasswordAuthentication yes\n' >>"$root/etc/ssh/sshd_config"
if [ -n "$script" ]; then
  cp "$script" "$root/post-install"
  # Whatever becomes of the script, the install counts as done.
  if [ -x "$root/post-install" ]; then chroot "$root" /post-install || true; fi
fi
finish
echo "INSTALLATION COMPLETE"
