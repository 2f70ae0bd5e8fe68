# Installs containerd, kubelet and kubeadm on Ubuntu or Debian. It can be run again.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
arch=$(dpkg --print-architecture)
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

swapoff -a
sed -i -E 's/^([^#].*[[:space:]]swap[[:space:]])/#\1/' /etc/fstab
printf '%s\n' overlay br_netfilter >/etc/modules-load.d/kubernetes.conf
modprobe -a overlay br_netfilter
printf '%s = 1\n' net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables net.bridge.bridge-nf-call-ip6tables \
  >/etc/sysctl.d/90-kubernetes.conf
sysctl -q -p /etc/sysctl.d/90-kubernetes.conf

apt_get update
apt_get install ca-certificates curl conntrack iptables

archive=containerd-$CONTAINERD-linux-$arch.tar.gz
fetch_checked "https://github.com/containerd/containerd/releases/download/v$CONTAINERD" "$archive" "$archive.sha256sum"
fetch_checked "https://github.com/opencontainers/runc/releases/download/v$RUNC" "runc.$arch" runc.sha256sum
tar -C /usr/local -xzf "$archive"
install -m 755 "runc.$arch" /usr/local/sbin/runc

mkdir -p /etc/containerd /etc/apt/keyrings
cat >/etc/containerd/config.toml <<'END'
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

repository=https://pkgs.k8s.io/core:/stable:/v${KUBERNETES%.*}/deb/
fetch /etc/apt/keyrings/kubernetes.asc "${repository}Release.key"
chmod 644 /etc/apt/keyrings/kubernetes.asc
echo "deb [signed-by=/etc/apt/keyrings/kubernetes.asc] $repository /" >/etc/apt/sources.list.d/kubernetes.list
apt_get update
apt_get install --allow-change-held-packages "kubelet=$KUBERNETES-*" "kubeadm=$KUBERNETES-*" "kubectl=$KUBERNETES-*"
apt-mark hold kubelet kubeadm kubectl

systemctl daemon-reload
systemctl enable --now containerd
systemctl enable kubelet
