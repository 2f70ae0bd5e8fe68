# The steps that controlctl runs on a dedicated server, as root: host.sh NAME ARGUMENTS.
set -euo pipefail
export PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin LC_ALL=C
etc=/etc/controlctl work=/root/.cache/controlctl/install
installimage=/root/.oldroot/nfs/install/installimage

fail() { echo "$*" >&2; exit 1; }
# put FILE: replaces a file that only root may read with standard input, which must end in a line break.
put() {
  mkdir -p "${1%/*}"
  (umask 077 && cat >"$1.new")
  [ -s "$1.new" ] && [ -z "$(tail -c 1 "$1.new")" ] || fail "$1 did not arrive whole"
  sync "$1.new"
  mv "$1.new" "$1"
}
lock_install() {
  mkdir -p $work
  exec 9>$work.lock
  flock -w 3000 9 || fail "timed out after 50m waiting for the install of an earlier run"
}
host_keys() { grep -ao 'controlctl-host-key [a-z0-9-]* [A-Za-z0-9+/=]*' $work/log | cut -d' ' -f2-; }

# find_image: Hetzner has changed the compression of its images before.
find_image() {
  local image ending
  image=$(sed -n 's/^IMAGE //p' $work/config)
  [[ $image == /* ]] && [ ! -e "$image" ] || return 0
  for ending in zst gz xz; do
    if [ -e "${image%.tar.*}.tar.$ending" ]; then
      sed -i "/^IMAGE /s/\.tar\.[a-z]*\$/.tar.$ending/" $work/config
      return
    fi
  done
  fail "the rescue system has no image $image; set storage.imagePath. No disk was changed"
}

# check_volume_groups: installimage must be free to remove vg0, so no other disk may have one of that name.
check_volume_groups() {
  local volume group drives
  drives=$(sed -n 's|^DRIVE[0-9]* /dev/||p' $work/config)
  while read -r volume group; do
    if [ "$group" = vg0 ] && ! grep -qxF "$drives" <<<"$(lsblk -nrso KNAME "$volume")"; then
      fail "$volume is on no OS disk and belongs to vg0, which the install would remove; rename that group with vgrename"
    fi
  done < <(pvs --noheadings -o pv_name,vg_name 2>/dev/null 9>&- || true)
}

case $1 in
inspect) # FILE...
  client=${SSH_CLIENT-}
  echo "client=${client%% *}"
  for name in marker roster; do
    [ ! -e $etc/$name.json ] || echo "$name=$(base64 -w0 $etc/$name.json)"
  done
  if [ -e /etc/kubernetes/kubelet.conf ]; then
    echo kubelet=true
    [ -e /var/lib/controlctl/started ] || echo joined=true
  elif systemctl is-active --quiet kubelet k3s k3s-agent rke2-server rke2-agent k0sworker k0scontroller 2>/dev/null; then
    echo kubelet=true
  fi
  if [ -e $work/id ] && { [ -e $work/done ] || ! flock -n $work.lock true; }; then echo "install=$(cat $work/id)"; fi
  shift
  sha256sum "$@" 2>/dev/null | sed 's/^/sum=/' || true
  ;;
installed) # ID: prints the new host keys, once that install has ended well
  lock_install
  if [ -e $work/done ] && [ "$(cat $work/id)" = "$2" ]; then host_keys; fi
  ;;
install) # ID AGENT, and a tar with config, post-install and root/ on standard input
  lock_install
  [ -x $installimage ] || fail "$installimage is missing, so this is not Hetzner's rescue system"
  rm -rf $work
  mkdir $work
  tar -x -m -C $work
  install -D -m 755 "$3" $work/root/usr/local/bin/storagectl
  # The script runs inside the new system, so it carries the files. Folders stay out, since some are links there.
  (cd $work/root && find . -type f | tar -c -T -) >>$work/post-install
  find_image
  check_volume_groups
  echo "$2" >$work/id
  # installimage opens an editor on a configuration that it rejects, again and again.
  mcedit() { exit 1; }
  export -f mcedit
  code=0
  # With keys, it leaves the rescue system's password out, whose kind of hash the image may not know.
  TERM=dumb timeout 2400 $installimage -a -c $work/config -x $work/post-install -K $work/root/root/.ssh/authorized_keys \
    >$work/log 2>&1 </dev/null 9>&- || code=$?
  if [ $code != 0 ] || ! grep -aq "controlctl-installed $2" $work/log; then
    sed 's/\x1b\[[0-9;]*[A-Za-z]//g' $work/log | tr -d '\r' | grep -a '[[:alpha:]]' | tail -n 15 >&2 || true
    [ $code != 0 ] || fail "installimage ended well, but its post-install step did not"
    fail "installimage exited with $code; /root/debug.txt in the rescue system has its log"
  fi
  sync
  touch $work/done
  host_keys
  ;;
reboot)
  setsid sh -c 'sleep 0.2; reboot' >/dev/null 2>&1 </dev/null &
  ;;
first-boot)
  for unit in controlctl-firewall controlctl-vswitch storagectl-carve; do
    systemctl start $unit 2>/dev/null && continue
    journalctl -b -u $unit -n 15 --no-pager -q -o cat >&2
    fail "$unit.service failed"
  done
  ;;
put) # FILE
  put "$2"
  ;;
try-firewall) # SECONDS, and the rules on standard input. The stored ones come back unless keep-firewall follows.
  put /run/controlctl-firewall.nft
  nft -c -f /run/controlctl-firewall.nft
  systemctl stop controlctl-firewall-undo.timer 2>/dev/null || true
  systemd-run --quiet --collect --unit controlctl-firewall-undo --on-active="$2" --timer-property=AccuracySec=1s \
    nft -f $etc/firewall.nft
  nft -f /run/controlctl-firewall.nft
  ;;
keep-firewall)
  put $etc/firewall.nft </run/controlctl-firewall.nft
  ;&
undo-firewall)
  nft -f $etc/firewall.nft
  systemctl stop controlctl-firewall-undo.timer 2>/dev/null || true
  ;;
failover-ip)
  systemctl enable --quiet --now failover-ip
  ;;
mover) # FILE, and its contents on standard input
  systemctl enable --quiet --now failover-ip
  systemctl enable --quiet storagectl-failover
  put "$2"
  systemctl restart storagectl-failover
  ;;
agent) # AGENT
  install -m 755 "$2" /usr/local/bin/storagectl.new
  sync /usr/local/bin/storagectl.new
  mv /usr/local/bin/storagectl.new /usr/local/bin/storagectl
  systemctl try-restart storagectl-failover
  ;;
release)
  for unit in storagectl-failover failover-ip kubelet; do
    ! systemctl cat $unit >/dev/null 2>&1 || systemctl disable --quiet --now $unit
  done
  # A container may ignore the polite signal, and systemd would wait 90 seconds.
  systemctl kill --signal=KILL kubepods.slice 2>/dev/null || true
  ! systemctl cat containerd >/dev/null 2>&1 || systemctl disable --quiet --now containerd
  systemctl disable --quiet controlctl-vswitch
  # etcd's files hold every Secret of the cluster.
  rm -rf /etc/kubernetes/* /etc/kubeadm /var/lib/kubelet/pki /var/lib/etcd/member /etc/storagectl/failover.json
  rm -f $etc/roster.json $etc/marker.json
  sync
  ;;
esac
