#!/bin/bash
# Carries a join's secrets over SSH, so that none has to be in user data.
#   kubeadm-join invite [master]   on a running master: writes a 15-minute invitation to standard output
#   kubeadm-join accept            on the new node: reads one, and joins
set -euo pipefail
umask 077
# A new server answers SSH while it is still installing. A warning of cloud-init's own is no reason to stop.
cloud-init status --wait </dev/null >/dev/null || true
command -v kubeadm >/dev/null || { echo "kubeadm-join: kubeadm is not installed; see /var/log/cloud-init-output.log" >&2; exit 1; }
cd /etc/kubernetes

case "$*" in
invite | "invite master")
  [ ! -t 1 ] || { echo "kubeadm-join: an invitation is secret; pipe it to 'kubeadm-join accept'" >&2; exit 2; }
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  token=$(kubeadm token create --kubeconfig admin.conf --ttl 15m)
  server=$(kubectl --kubeconfig admin.conf config view --minify -o 'jsonpath={.clusters[0].cluster.server}')
  cat >"$work/discovery.conf" <<END
apiVersion: v1
kind: Config
current-context: join
contexts: [{name: join, context: {cluster: join, user: join}}]
clusters: [{name: join, cluster: {server: "$server", certificate-authority-data: "$(base64 -w0 pki/ca.crt)"}}]
users: [{name: join, user: {token: "$token"}}]
END
  shared=()
  [ $# = 1 ] || shared=(pki/{ca,front-proxy-ca,etcd/ca}.{crt,key} pki/sa.{key,pub})
  tar -c "${shared[@]}" -C "$work" discovery.conf
  ;;
accept)
  [ ! -e kubelet.conf ] || { echo "kubeadm-join: this node has joined already" >&2; exit 3; }
  trap 'rm -f discovery.conf' EXIT
  tar -x
  kubeadm join --config /etc/kubeadm/join.yaml
  ;;
*)
  echo "usage: kubeadm-join invite [master] | kubeadm-join accept" >&2
  exit 2
  ;;
esac
