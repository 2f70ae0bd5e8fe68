# The steps that controlctl runs on a node, as root: step.sh NAME ARGUMENTS.
# A step holds a lock and writes to a log, so it runs to its end even if controlctl is killed, and the next one waits for it.
set -euo pipefail
export PATH=$PATH:/usr/local/sbin:/usr/local/bin:/usr/sbin:/sbin
state=/var/lib/controlctl log=/var/log/controlctl.log
exec 9>/run/controlctl.lock
[ "$1" = versions ] || flock -w 1800 9 || { echo "timed out after 30m waiting for the step of an earlier run" >&2; exit 1; }

# logged COMMAND...: after a failure, shows the end of what it wrote.
logged() {
  (umask 077 && echo "== $(date -u +%FT%TZ) $*" >>$log)
  local from
  from=$(wc -l <$log)
  "$@" >>$log 2>&1 </dev/null 9>&- && return
  echo "the end of $log:" >&2
  tail -n "+$from" $log | tail -n 20 >&2
  return 1
}
kubelet_log() {
  echo "the end of the kubelet's journal:"
  journalctl -u kubelet -n 10 --no-pager -q -o cat | cut -c1-300
}
joined() { [ -e /etc/kubernetes/kubelet.conf ] && [ ! -e $state/started ]; }
# The file "started" outlasts a kubeadm that fails or loses its power.
start() { mkdir -p $state && echo "$1" >$state/started && sync $state/started $state; }
finish() {
  find /etc/kubernetes /var/lib/kubelet/{pki,config.yaml,kubeadm-flags.env} -exec sync {} + 2>/dev/null || true
  rm -f $state/started
}
run_kubeadm() {
  logged kubeadm "$@" || { ! systemctl is-active --quiet kubelet || kubelet_log >&2; return 1; }
}
# reset_node leaves etcd's data alone.
reset_node() {
  logged kubeadm reset --force --cri-socket unix:///run/containerd/containerd.sock --skip-phases=remove-etcd-member
  # The reset unmounts all that is under /var/lib/kubelet, the pool's dataset too.
  if command -v zfs >/dev/null; then logged zfs mount -a; fi
}
keys_of() { echo "$(getent passwd "$1" | cut -d: -f6)/.ssh/authorized_keys"; }

case $1 in
inspect) # USER
  [ ! -e /etc/kubernetes/kubelet.conf ] || echo kubelet=true
  [ ! -e /var/lib/etcd/member ] || echo etcd=true
  sed 's/^/started=/' $state/started 2>/dev/null || true
  sed 's/^/restoring=/' $state/restoring 2>/dev/null || true
  sed 's/^/hook=/' $state/hook-done 2>/dev/null || true
  [ ! -e /etc/kubeadm/join.yaml ] || echo "config=$(base64 -w0 /etc/kubeadm/join.yaml)"
  ls /etc/cni/net.d 2>/dev/null | grep -E '\.(conf|conflist|json)$' | sed 's/^/cni=/' || true
  sed 's/^/key=/' "$(keys_of "$2")" 2>/dev/null || true
  ;;
keys) # USER MARK, and the marked lines on standard input
  file=$(keys_of "$2") wanted=$(cat)
  cp -p "$file" "$file.new"
  { grep -v -- "$3\$" "$file" || true; [ -z "$wanted" ] || echo "$wanted"; } >"$file.new"
  sync "$file.new"
  mv "$file.new" "$file"
  ;;
boot) # ADDRESS
  if command -v cloud-init >/dev/null; then
    timeout 1800 cloud-init status --wait >/dev/null </dev/null || code=$?
    # 2 is a warning. Of a failed first boot only the disks need to be tried again, as the install follows anyway.
    if [ "${code-0}" = 1 ] && [ -e /usr/local/sbin/storagectl-first-boot ]; then
      logged sh /var/lib/cloud/instance/scripts/runcmd
    fi
  fi
  for _ in $(seq 600); do
    if [ -n "$(ip -o address show to "$2")" ]; then exit 0; fi
    sleep 0.2
  done
  echo "timed out after 2m waiting for an interface with the private address $2" >&2
  exit 1
  ;;
install)
  logged bash $state/install.sh
  ;;
hook) # SUM
  [ ! -e $state/hook-done ] || exit 0
  logged bash -e $state/before-join.sh
  echo "$2" >$state/hook-done
  sync $state/hook-done
  rm $state/before-join.sh
  ;;
pull)
  logged kubeadm init phase preflight --config /etc/kubeadm/init.yaml
  ;;
init)
  ! joined || exit 0
  # kubeadm's phases can be repeated and delete nothing. Only its checks object to what it has left itself.
  again=()
  [ ! -e $state/started ] || [ -z "$(ls /etc/kubernetes/manifests)" ] || again=(--skip-phases=preflight)
  # The backup's Node names a server that is gone, so the cloud controller may delete it at any moment.
  # The phases that need the Node are left to the step mark-restored.
  [ ! -e $state/restoring ] ||
    again+=(--ignore-preflight-errors=DirAvailable--var-lib-etcd "--skip-phases=upload-config/kubelet,mark-control-plane")
  start init
  run_kubeadm init --config /etc/kubeadm/init.yaml --skip-token-print "${again[@]}"
  finish
  ;;
join) # with a tar of /etc/kubernetes on standard input
  ! joined || exit 0
  start join
  trap 'rm -f /etc/kubernetes/discovery.conf' EXIT
  mkdir -p /etc/kubernetes
  tar -x -m -C /etc/kubernetes
  run_kubeadm join --config /etc/kubeadm/join.yaml
  finish
  ;;
finish)
  finish
  ;;
undo-join)
  [ "$(cat $state/started)" = join ]
  reset_node
  rm -rf /var/lib/etcd/member
  rm $state/started
  ;;
kubelet-log)
  kubelet_log
  ;;
esac
