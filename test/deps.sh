#!/bin/bash
# Installs what the test tiers and the linter need, on Debian 12, and builds the two labs. Needs root.
set -euo pipefail
cd "$(dirname "$0")"

debian=(
  qemu-system-x86 ovmf mmdebstrap cpio xz-utils binutils iproute2 openssl gnupg
  fdisk gdisk e2fsprogs dosfstools openssh-client curl
  prometheus man-db
)
conda=(golangci-lint=2.12.2 kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd)

missing=()
for package in "${debian[@]}"; do
  [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
fi

tools=${XDG_CACHE_HOME:-$HOME/.cache}/storagectl/tools
if [ "$(cat "$tools/installed" 2>/dev/null)" != "${conda[*]}" ]; then
  command -v micromamba >/dev/null || { echo "deps: install micromamba, which fetches ${conda[*]}" >&2; exit 1; }
  rm -rf "$tools"
  micromamba create -y -q -p "$tools" -c conda-forge "${conda[@]}"
  echo "${conda[*]}" >"$tools/installed"
fi

# Cluster API's controllers, in the version that kubelab takes their manifests from.
capi=v1.13.4
for controller in core: bootstrap:/bootstrap/kubeadm control-plane:/controlplane/kubeadm; do
  program=$tools/bin/cluster-api-${controller%:*}-$capi
  [ -x "$program" ] && continue
  CGO_ENABLED=0 GOBIN=$tools/build go install -ldflags='-s -w' "sigs.k8s.io/cluster-api${controller#*:}@$capi"
  mv "$tools"/build/* "$program"
done

clusterlab/build/build.sh & cluster=$!
lab/build/build.sh disk
wait $cluster
