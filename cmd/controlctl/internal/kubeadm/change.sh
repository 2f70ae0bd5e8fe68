# The steps that change a node of a running cluster. They follow step.sh, and use its lock and functions.
# The file "changing" has a line for each change that began and did not end.
begin() {
  mkdir -p $state
  grep -qsx "$1" $state/changing || echo "$1" >>$state/changing
  sync $state/changing $state
}
ended() { sed -i "/^$1\$/d" $state/changing; }
# within SECONDS COMMAND...
within() {
  local end=$((SECONDS + $1))
  until "${@:2}"; do
    [ $SECONDS -lt $end ] || return 1
    sleep 0.2
  done
}
# task POD prints the running container of a static pod on this node.
task() {
  local filter="labels.\"io.kubernetes.pod.name\"==$1-$node,labels.\"io.cri-containerd.kind\"==container"
  ctr -n k8s.io tasks list | awk '$3 == "RUNNING" {print $1}' | grep -Fxf <(ctr -n k8s.io containers list -q "$filter") || true
}
other_task() { [ "$(task "$1")" != "$2" ]; }
has_task() { [ -n "$(task "$1")" ]; }
stop_pod() {
  local old
  old=$(task "$1")
  [ -n "$old" ] || return 0
  logged ctr -n k8s.io tasks kill "$old"
  # An API server waits a minute for its watches.
  within 10 other_task "$1" "$old" || ctr -n k8s.io tasks kill -s KILL "$old" || true
  within 60 other_task "$1" "$old"
}
# hide_from ADDRESS: until the step ends, the load balancer takes its clients to the other masters.
hide_from() {
  [ -n "$1" ] || return 0
  rule=(INPUT -s "$1" -p tcp --dport 6443 -j REJECT --reject-with tcp-reset)
  trap 'while iptables -w -D "${rule[@]}" 2>/dev/null; do :; done' EXIT
  iptables -w -I "${rule[@]}"
}
kubelet_answers() { curl -fsS --noproxy '*' --max-time 2 -o /dev/null http://127.0.0.1:10248/healthz 2>/dev/null; }
restart_kubelet() { systemctl daemon-reload && systemctl restart kubelet && within 60 kubelet_answers; }
missing_images() {
  kubeadm config images list --kubernetes-version "$1" 2>/dev/null | grep -E "$2" | grep -Fxvf <(ctr -n k8s.io images list -q) || true
}

case $1 in
versions)
  sed 's/^/changing=/' $state/changing 2>/dev/null || true
  echo "kubelet=$(kubelet --version 2>/dev/null | cut -d' ' -f2)"
  echo "containerd=$(containerd --version 2>/dev/null | cut -d' ' -f3)"
  [ ! -e /etc/kubeadm/init.yaml ] || echo "init=$(base64 -w0 /etc/kubeadm/init.yaml)"
  cd /etc/kubernetes 2>/dev/null || exit 0
  for file in manifests/kube-{apiserver,controller-manager,scheduler}.yaml; do
    sed -n 's/^ *image: .*:/image=/p' $file 2>/dev/null || true
  done
  for file in pki/*.crt pki/etcd/*.crt; do
    [ ! -e "$file" ] || echo "certificate=$file $(base64 -w0 "$file")"
  done
  for file in {admin,controller-manager,scheduler}.conf; do
    sed -n "s/^ *client-certificate-data: /certificate=$file /p" $file 2>/dev/null || true
  done
  ;;
offered) # with the install script on standard input
  bash -c "$(cat)" install offered
  ;;
fetch) # VERSION ROLE
  logged bash $state/install.sh fetch
  if [ "$3" = master ]; then
    [ -z "$(missing_images "$2" .)" ] || logged kubeadm config images pull --kubernetes-version "$2"
  else
    # The kubelet tries again, with credentials that ctr may lack.
    for image in $(missing_images "$2" kube-proxy); do
      logged timeout 300 ctr -n k8s.io images pull --hosts-dir /etc/containerd/certs.d "$image" 2>/dev/null || true
    done
  fi
  ;;
control-plane) # BALANCER, and the arguments of "kubeadm upgrade"
  begin control-plane
  hide_from "$2"
  run_kubeadm upgrade "${@:3}"
  ended control-plane
  ;;
names) # with kubeadm's configuration on standard input. The API server notices the new files by itself.
  mkdir -p $state
  new=$(mktemp -d $state/pki.XXXXXX)
  trap 'rm -rf "$new"' EXIT
  cp -p /etc/kubernetes/pki/ca.{crt,key} "$new"
  { cat && echo "certificatesDir: $new"; } >"$new/config"
  logged kubeadm init phase certs apiserver --config "$new/config"
  mv "$new"/apiserver.{key,crt} /etc/kubernetes/pki
  sync /etc/kubernetes/pki/apiserver.{key,crt}
  ;;
renew) # BALANCER NODE
  node=$3
  begin renew
  logged kubeadm certs renew all
  hide_from "$2"
  for pod in kube-apiserver kube-controller-manager kube-scheduler etcd; do stop_pod $pod; done
  for pod in etcd kube-apiserver kube-controller-manager kube-scheduler; do
    within 360 has_task $pod || { echo "timed out after 6m waiting for $pod to start again" >&2; kubelet_log >&2; exit 1; }
  done
  ended renew
  ;;
kubelet) # ROLE
  begin kubelet
  if [ "$2" != master ]; then run_kubeadm upgrade node; fi
  logged bash $state/install.sh kubelet
  restart_kubelet || { kubelet_log >&2; exit 1; }
  ended kubelet
  ;;
flags) # RESTART, with the new kubeadm-flags.env on standard input
  file=/var/lib/kubelet/kubeadm-flags.env
  cp -p $file $file.before
  cat >$file.new && sync $file.new && mv $file.new $file
  if [ "$2" = true ] && ! restart_kubelet; then
    kubelet_log >&2
    mv $file.before $file
    restart_kubelet
    echo "the kubelet does not start with the new arguments, and runs with the old ones again" >&2
    exit 1
  fi
  ;;
containerd)
  begin containerd
  logged bash $state/install.sh containerd
  ended containerd
  ;;
agent) # runs the first boot's own command, which downloads the pinned agent and finds the disks carved
  logged sh -ec "$(grep storagectl-first-boot /var/lib/cloud/instance/scripts/runcmd)"
  ;;
leave) # NODE
  node=$2
  systemctl disable --now --quiet kubelet
  stop_pod kube-apiserver
  ;;
reboot)
  touch /run/controlctl.rebooting
  systemd-run --quiet --on-active=1 --timer-property=AccuracySec=100ms systemctl reboot
  ;;
rebooted)
  [ ! -e /run/controlctl.rebooting ]
  ;;
restart-kubelet)
  restart_kubelet
  ;;
set-aside)
  mkdir -p $state
  reset_node
  [ ! -e /var/lib/etcd/member ] || mv /var/lib/etcd/member "$state/etcd-before-restore-$(date +%s)"
  rm -f $state/{started,changing,restoring}
  ;;
restore) # NODE ADDRESS SUM, with the snapshot on standard input
  if [ "$(cat $state/restoring 2>/dev/null)" = "$4" ]; then exit 0; fi
  mkdir -p $state
  trap 'rm -rf $state/snapshot.db /var/lib/etcd/restored' EXIT
  (umask 077 && cat >$state/snapshot.db)
  if ! command -v etcdutl >/dev/null; then
    version=$(kubeadm config images list --config /etc/kubeadm/init.yaml 2>/dev/null | sed -n 's,.*/etcd:\([0-9.]*\).*,\1,p')
    logged bash $state/install.sh etcdutl "$version"
  fi
  rm -rf /var/lib/etcd/{restored,member}
  # Without a higher revision, the nodes and controllers would keep what they have cached.
  logged etcdutl snapshot restore $state/snapshot.db --data-dir /var/lib/etcd/restored --name "$2" \
    --initial-cluster "$2=https://$3:2380" --initial-advertise-peer-urls "https://$3:2380" \
    --initial-cluster-token "$4-$(date +%s)" --bump-revision 1000000000 --mark-compacted
  start init
  mv /var/lib/etcd/restored/member /var/lib/etcd/
  echo "$4" >$state/restoring
  sync $state/restoring /var/lib/etcd
  ;;
mark-restored)
  run_kubeadm init phase upload-config kubelet --config /etc/kubeadm/init.yaml
  run_kubeadm init phase mark-control-plane --config /etc/kubeadm/init.yaml
  ;;
restored)
  rm -f $state/restoring
  ;;
esac
