#!/bin/bash
# Builds the guest into the cache. Each stage runs again only when its inputs change.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
export HERE
export LAB=${STORAGECTL_LAB:-${XDG_CACHE_HOME:-$HOME/.cache}/storagectl/lab}
export SUITE=bookworm
# Empty means mmdebstrap's default mirror. Only one source, so that both trees get the same kernel.
MIRROR=${MIRROR:-$(awk '/^URIs:.*\/debian\/?$/{print $2; exit}' /etc/apt/sources.list.d/debian.sources 2>/dev/null || true)}
export MIRROR

mkdir -p "$LAB"
exec 9>"$LAB/lock"
flock -w 3600 9

# stage NAME INPUT...: runs NAME.sh unless it has run with these inputs.
stage() {
  local name=$1 key; shift
  key=$(cat "$HERE/$name.sh" "$@" | sha256sum)
  [ "$(cat "$LAB/$name.stamp" 2>/dev/null)" = "$key" ] && return
  echo "lab: building $name (log: $LAB/$name.log)"
  rm -f "$LAB/$name.stamp"
  bash -euo pipefail "$HERE/$name.sh" >"$LAB/$name.log" 2>&1 || { tail -n 30 "$LAB/$name.log"; return 1; }
  echo "$key" >"$LAB/$name.stamp"
}

stage zfs & zfs=$!
stage rootfs
wait $zfs
if [ "$(ls "$LAB/zfs-modules")" != "$(ls "$LAB/rootfs/lib/modules")" ]; then
  echo "lab: the kernel was updated between two stages; building both again"
  rm "$LAB/zfs.stamp" "$LAB/rootfs.stamp" "$LAB/pack.stamp" 2>/dev/null || true
  stage zfs & zfs=$!
  stage rootfs
  wait $zfs
fi
stage pack "$HERE/initrd-init" "$HERE/lab-init" "$LAB/zfs.stamp" "$LAB/rootfs.stamp"

# Only a test that installs a server needs these, so they are built on request and hold up no other.
[ "${1-}" = disk ] || exit 0
exec 9>"$LAB/disk.lock"
flock -w 3600 9
stage system
stage disk "$LAB/system.stamp" "$LAB/pack.stamp"
