#!/bin/bash
# Builds the nodes' system, programs and images into the cache. Each stage runs again only when its inputs change.
set -euo pipefail
HERE=$(cd "$(dirname "$0")" && pwd)
export HERE CGO_ENABLED=0
export LAB=${XDG_CACHE_HOME:-$HOME/.cache}/storagectl/clusterlab
# Empty means mmdebstrap's default mirror.
sources=/etc/apt/sources.list.d/debian.sources
MIRROR=${MIRROR:-$(awk '/^URIs:.*\/debian\/?$/{print $2; exit}' $sources 2>/dev/null || true)}
export MIRROR
# The versions of Kubernetes that a node can have: one minor and one patch upgrade.
export VERSIONS="1.33.4 1.34.0 1.34.3"

mkdir -p "$LAB/bin"
exec 9>"$LAB/lock"
flock -w 3600 9

# stage NAME INPUT...: runs NAME.sh unless it has run with these files.
stage() {
  local name=$1 key; shift
  key=$(cat "$HERE/$name.sh" "$@" | sha256sum)
  [ "$(cat "$LAB/$name.stamp" 2>/dev/null)" = "$key" ] && return
  echo "cluster lab: building $name (log: $LAB/$name.log)"
  rm -f "$LAB/$name.stamp"
  bash -euo pipefail "$HERE/$name.sh" >"$LAB/$name.log" 2>&1 || { tail -n 30 "$LAB/$name.log"; return 1; }
  echo "$key" >"$LAB/$name.stamp"
}

export LC_ALL=C
programs=$HERE/../programs
stage rootfs & rootfs=$!
stage conda <(echo "$VERSIONS")
stage helm
stage etcd "$programs"/etcd/*
stage flannel "$programs"/flannel/*
stage standins "$programs"/{cni,hetzner}/*
wait $rootfs
stage downloads "$LAB"/{conda,etcd}.stamp
stage system "$LAB"/{rootfs,downloads}.stamp
stage images "$LAB"/{rootfs,conda,etcd,flannel,standins}.stamp
