#!/bin/bash
# Builds a release. The same commit and Go version give the same bytes. Needs GNU tar and coreutils.
#
#   VERSION  the release's name                 DIST     where it goes
#   TARGETS  OS/ARCH pairs; the agents are those of the Linux ones
#   TRIMPATH false shares the build cache with "go build", but ties the bytes to this folder
set -euo pipefail
cd "$(dirname "$0")/.."
source=$PWD

SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct)}
version=${VERSION:-v0.0.0-g$(git rev-parse --short=12 HEAD)}
targets=${TARGETS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
dist=$(realpath -m "${DIST:-dist}")
export SOURCE_DATE_EPOCH CGO_ENABLED=0 LC_ALL=C TZ=UTC
umask 022

fail() { echo "dist: $*" >&2; exit 2; }
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$ ]] || fail "VERSION is \"$version\"; write it as v1.2.3 or v1.2.3-rc.1"
[[ $targets == *linux/* ]] || fail "TARGETS has no Linux target, so there would be no agent"
[ -z "$(ls -A "$dist" 2>/dev/null)" ] || fail "$dist is not empty; set DIST to a new folder"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
out=$work/out
mkdir -p "$out" "$work/agents"

build() { # OS/ARCH
  GOOS=${1%/*} GOARCH=${1#*/} go build -trimpath="${TRIMPATH:-true}" -buildvcs=false -o "$work/$1/" \
    -ldflags "-s -w -X github.com/storagectl/storagectl/internal/buildinfo.version=$version" ./cmd/storagectl ./cmd/controlctl
}

platform() { # OS/ARCH, as uname spells the two
  local os=${1%/*} arch=${1#*/}
  echo "${os^}_${arch/amd64/x86_64}"
}

# share PROGRAM: its completions and man pages, laid out as in /usr/share.
share() {
  local program=$work/$host/$1 dir=$work/share/$1
  mkdir -p "$dir"/{bash-completion/completions,zsh/vendor-completions,fish/vendor_completions.d,man/man1,"doc/$1"}
  "$program" completion bash >"$dir/bash-completion/completions/$1"
  "$program" completion zsh >"$dir/zsh/vendor-completions/_$1"
  "$program" completion fish >"$dir/fish/vendor_completions.d/$1.fish"
  "$program" man "$dir/man/man1"
  gzip -9n "$dir"/man/man1/*
  cp LICENSE "$dir/doc/$1/copyright"
}

archive() { # NAME, from the folder of that name
  tar -C "$work" --sort=name --owner=0 --group=0 --numeric-owner --mode=u+rw,go=rX --mtime="@$SOURCE_DATE_EPOCH" -cf - "$1" |
    gzip -n >"$out/$1.tar.gz"
}

programs() { # OS/ARCH
  local name
  name=storagectl_${version#v}_$(platform "$1")
  mkdir -p "$work/$name/share"
  cp "$work/$1"/* "$work"/agents/* LICENSE "$work/$name"
  cp -R "$work"/share/*/* "$work/$name/share"
  archive "$name"
}

monitoring() {
  local name=storagectl_${version#v}_monitoring rules
  mkdir -p "$work/$name/prometheus"
  cp -R packaging/{kubernetes,grafana,systemd} "$work/$name"
  cp packaging/prometheus/*.rules.yaml "$work/$name/prometheus"
  sed -i "s|image: .*|&:$version|" "$work/$name/kubernetes/daemonset.yaml"
  for rules in packaging/prometheus/*.rules.yaml; do
    printf -- '---\napiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\nmetadata: {name: storagectl-%s, namespace: storagectl}\nspec:\n' \
      "$(basename "$rules" .rules.yaml)"
    sed 's/^./  &/' "$rules"
  done >"$work/$name/kubernetes/prometheusrule.yaml"
  archive "$name"
}

deb() { # PROGRAM ARCH
  local dir=$work/deb/$1_$2 number=${version#v}
  install -D "$work/linux/$2/$1" "$dir/usr/bin/$1"
  [ "$1" != controlctl ] || install -Dt "$dir/usr/lib/storagectl" "$work"/agents/*
  cp -R "$work/share/$1" "$dir/usr/share"
  cp -R packaging "$dir"
  find "$dir" -exec touch -d "@$SOURCE_DATE_EPOCH" {} + -exec chmod u+rw,go=rX {} +
  # Debian sorts a version with ~ before its release; git describe's count of commits comes after it.
  if [[ $number =~ ^[0-9.]+-[0-9]+-g ]]; then number=${number/-/+}; else number=${number/-/\~}; fi
  (cd "$dir" && ARCH=$2 DEB_VERSION=${number//-/.} "$work/nfpm" package -p deb -f "packaging/deb/$1.yaml" -t "$out" >/dev/null)
}

host=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
for target in $(printf '%s\n' $host $targets | sort -u); do
  echo "dist: building $version for $target" >&2
  build "$target"
done
GOOS= GOARCH= go -C packaging/deb build -o "$work/nfpm" github.com/goreleaser/nfpm/v2/cmd/nfpm
share storagectl
share controlctl

for target in $targets; do
  [[ $target != linux/* ]] || cp "$work/$target/storagectl" "$work/agents/storagectl_$(platform "$target")"
done
for target in $targets; do
  programs "$target"
  [[ $target == linux/* ]] || continue
  deb storagectl "${target#*/}"
  deb controlctl "${target#*/}"
done
monitoring
cp packaging/Containerfile "$out"
(cd "$out" && sha256sum -- * >checksums.txt)

for dir in "$out/releases/download/$version" "$out/releases/latest/download"; do
  install -Dt "$dir" "$work"/agents/*
  (cd "$dir" && sha256sum -- * >checksums.txt)
done

mkdir -p "$dist"
mv "$out"/* "$dist"
echo "dist: $version is in ${dist#"$source"/}" >&2
