# Gives a node of Ubuntu or Debian containerd, kubelet and kubeadm. It downloads only what is missing, and can be run again.
# An upgrade runs it in stages: offered, fetch, kubelet, containerd. A restore runs: etcdutl VERSION.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Mirrors fail now and then, and a new machine's own updates hold apt's locks for a while.
apt_get() {
  for _ in 1 2 3 4 5 6; do
    apt-get -qy -o DPkg::Lock::Timeout=300 "$@" && return
    sleep 10
  done
  return 1
}
fetch() { curl -fsSL --retry 6 --retry-all-errors --connect-timeout 20 --max-time 600 -o "$1" "$2"; }
# fetch_checked BASE FILE SUMS
fetch_checked() {
  fetch "$2" "$1/$2"
  fetch sums "$1/$3"
  awk -v file="$2" '$2 == file || $2 == "*" file' sums | sha256sum --check --strict
}

has_containerd() {
  systemctl cat containerd >/dev/null 2>&1 || return 1
  [ "$ANY_CONTAINERD" = true ] || [[ $(containerd --version) =~ [\ v]$CONTAINERD[^0-9] ]]
}
has_kubeadm() { [ "$(kubeadm version -o short 2>/dev/null)" = "v$KUBERNETES" ]; }
has_kubernetes() { has_kubeadm && [ "$(kubelet --version 2>/dev/null)" = "Kubernetes v$KUBERNETES" ]; }

fetched=/var/cache/controlctl/containerd-$CONTAINERD
repository=https://pkgs.k8s.io/core:/stable:/v${KUBERNETES%.*}/deb/

fetch_containerd() {
  [ ! -e "$fetched/runc" ] || return 0
  arch=$(dpkg --print-architecture)
  archive=containerd-$CONTAINERD-linux-$arch.tar.gz
  fetch_checked "https://github.com/containerd/containerd/releases/download/v$CONTAINERD" "$archive" "$archive.sha256sum"
  fetch_checked "https://github.com/opencontainers/runc/releases/download/v$RUNC" "runc.$arch" runc.sha256sum
  mkdir -p "$fetched"
  mv "$archive" "$fetched/containerd.tar.gz"
  mv "runc.$arch" "$fetched/runc"
}

install_containerd() {
  fetch_containerd
  tar -C /usr/local -xzf "$fetched/containerd.tar.gz"
  install -m 755 "$fetched/runc" /usr/local/sbin/runc
  rm -r "$fetched"

  # A configuration that already suits the kubelet may hold the user's own settings.
  mkdir -p /etc/containerd
  grep -qs 'SystemdCgroup *= *true' /etc/containerd/config.toml || cat >/etc/containerd/config.toml <<'END'
version = 2

[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc]
runtime_type = 'io.containerd.runc.v2'

[plugins.'io.containerd.grpc.v1.cri'.containerd.runtimes.runc.options]
SystemdCgroup = true
END
  cat >/etc/systemd/system/containerd.service <<'END'
[Unit]
Description=containerd
After=network.target local-fs.target

[Service]
Type=notify
ExecStart=/usr/local/bin/containerd
Restart=always
RestartSec=5
Delegate=yes
KillMode=process
OOMScoreAdjust=-999
TasksMax=infinity

[Install]
WantedBy=multi-user.target
END
  systemctl daemon-reload
  systemctl try-restart containerd
}

add_repository() {
  # All minors share one signing key, but only the newest one's copy of it is renewed.
  mkdir -p /etc/apt/keyrings
  fetch /etc/apt/keyrings/kubernetes.asc "https://pkgs.k8s.io/core:/stable:/v$KEY_MINOR/deb/Release.key"
  chmod 644 /etc/apt/keyrings/kubernetes.asc
  echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository /" >/etc/apt/sources.list.d/kubernetes.list
  apt_get update
}
install_packages() {
  apt_get install --allow-change-held-packages --allow-downgrades "${@/%/=$KUBERNETES-*}"
  apt-mark hold "$@"
}

case ${1-} in
offered) # prints the releases of this minor, and nothing for a minor that has no repository
  if has_kubeadm; then echo "$KUBERNETES" && exit; fi
  status=$(curl -sSL --retry 3 --connect-timeout 20 --max-time 120 -o Packages -w '%{http_code}' "${repository}Packages")
  case $status in 403 | 404) exit ;; 200) ;; *) echo "${repository}Packages: HTTP status $status" >&2 && exit 1 ;; esac
  awk '$1 == "Package:" {name = $2} $1 == "Version:" && name == "kubeadm" {sub(/-.*/, "", $2); print $2}' Packages
  exit
  ;;
fetch) # changes nothing that runs
  if ! has_containerd; then fetch_containerd; fi
  if has_kubernetes; then exit; fi
  add_repository
  apt_get install --download-only --allow-change-held-packages "kubelet=$KUBERNETES-*" "kubectl=$KUBERNETES-*"
  install_packages kubeadm
  exit
  ;;
kubelet)
  if ! has_kubernetes; then install_packages kubelet kubectl; fi
  exit
  ;;
containerd)
  if has_containerd; then systemctl restart containerd; else install_containerd; fi
  exit
  ;;
etcdutl) # Kubernetes' image of etcd does not have it
  name=etcd-v$2-linux-$(dpkg --print-architecture)
  fetch_checked "https://github.com/etcd-io/etcd/releases/download/v$2" "$name.tar.gz" SHA256SUMS
  tar -xzf "$name.tar.gz"
  install -m 755 "$name/etcdutl" /usr/local/bin/etcdutl
  exit
  ;;
esac

swapoff -a
sed -i -E 's/^([^#].*[[:space:]]swap[[:space:]])/#\1/' /etc/fstab
printf '%s\n' overlay br_netfilter >/etc/modules-load.d/kubernetes.conf
modprobe -a overlay br_netfilter
printf '%s = 1\n' net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables net.bridge.bridge-nf-call-ip6tables \
  >/etc/sysctl.d/90-kubernetes.conf
sysctl -q -p /etc/sysctl.d/90-kubernetes.conf

if ! has_containerd || ! has_kubernetes; then
  apt_get update
  apt_get install ca-certificates curl conntrack iptables
  if ! has_containerd; then install_containerd; fi
  if ! has_kubernetes; then
    add_repository
    install_packages kubelet kubeadm kubectl
  fi
fi
for unit in containerd kubelet; do
  systemctl is-enabled --quiet $unit || systemctl enable $unit
done
systemctl start containerd
