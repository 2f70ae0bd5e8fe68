#!/bin/bash
# Downloads the pinned storagectl, checks it, and carves or restores the approved layout, or the one that its flags ask for.
set -euo pipefail
. /etc/storagectl/agent.env
fail() { echo "storagectl-first-boot: $*; this node will not join" >&2; exit 1; }
fetch() { curl -fsSL --retry 6 --retry-all-errors --connect-timeout 20 --max-time 300 -o "$work/$1" "$FOLDER/$1" || fail "cannot download $FOLDER/$1"; }

case $(uname -m) in
x86_64) file=storagectl_Linux_x86_64 want=$SHA256_X86_64 ;;
aarch64 | arm64) file=storagectl_Linux_arm64 want=$SHA256_ARM64 ;;
*) fail "there is no storagectl for $(uname -m)" ;;
esac
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
fetch "$file"
if [ -z "$want" ]; then
  fetch checksums.txt
  want=$(awk -v file="$file" '$2 == file || $2 == "*" file {print $1; exit}' "$work/checksums.txt")
  [ -n "$want" ] || fail "$FOLDER/checksums.txt does not list $file"
fi
got=$(sha256sum "$work/$file" | cut -d' ' -f1)
[ "$got" = "$want" ] || fail "the SHA-256 of $FOLDER/$file is $got, not $want"
install -m 755 "$work/$file" /usr/local/bin/storagectl

if [ $# -eq 0 ]; then
  /usr/local/bin/storagectl plan execute --approved /etc/storagectl/approvals.json
else
  /usr/local/bin/storagectl plan execute "$@"
fi || fail "the disks were not set up"
/usr/local/bin/storagectl verify --allow-degraded || fail "the datasets are not mounted"
