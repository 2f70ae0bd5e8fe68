# Makes the container images and loads them into $LAB/images/root, a root folder of containerd that all nodes read.
# $LAB/images/template is what a node starts from: a copy of the databases, and links to all else.
rm -rf "$LAB/images"
mkdir -p "$LAB"/images/{root,work/archive}
cd "$LAB/images/work"

# put FILE PATH adds a program to the next layer, and script PATH adds one from standard input.
put() { mkdir -p "layer/$(dirname "$2")" && cp -l "$(realpath "$1")" "layer/$2"; }
script() { install -D -m 755 /dev/stdin "layer/$1"; }
# seal ends the layer, and prints its digest.
seal() {
  local digest
  mkdir -p layer
  digest=$(tar -C layer -c . | tee layer.tar | openssl sha256 -r | cut -d' ' -f1)
  mv layer.tar "archive/$digest.tar"
  rm -r layer
  echo "$digest"
}
# image NAME [ENTRYPOINT]: the base layer and what was put since the last image.
entries=()
image() {
  local top config=config${#entries[@]}.json
  top=$(seal)
  cat >"archive/$config" <<END
{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", "diff_ids": ["sha256:$base", "sha256:$top"]},
 "config": {"Entrypoint": [${2-}], "Env": ["PATH=/usr/local/bin:/usr/sbin:/usr/bin"], "Labels": {"name": "$1"}}}
END
  entries+=("{\"Config\": \"$config\", \"RepoTags\": [\"$1\"], \"Layers\": [\"$base.tar\", \"$top.tar\"]}")
}

# The base layer has glibc, busybox and iptables.
mkdir -p layer/{usr/{bin,sbin,lib,lib64},etc,run,var} && install -d -m 1777 layer/tmp
for folder in bin sbin lib lib64; do ln -s "usr/$folder" "layer/$folder"; done
tools=(/usr/bin/busybox /usr/sbin/{xtables-nft-multi,conntrack,nft})
libraries=$(chroot "$LAB/rootfs" ldd "${tools[@]}" | grep -o '/lib[^ ]*' | sort -u | sed 's,^,/usr,')
chroot "$LAB/rootfs" tar -ch "${tools[@]}" $libraries /etc/protocols \
  /usr/lib/x86_64-linux-gnu/{xtables,lib{pthread.so.0,dl.so.2,m.so.6,resolv.so.2}} | tar -C layer -x
for name in ip{,6}tables{,-save,-restore}; do ln -s xtables-nft-multi "layer/usr/sbin/$name"; done
for name in sh cat cp grep hostname httpd ls mkdir nc nslookup sed sleep true wget; do
  ln -s busybox "layer/usr/bin/$name"
done
base=$(seal)

for version in $VERSIONS; do
  bin=$LAB/kubernetes/v$version/bin
  for name in $("$bin/kubeadm" config images list --kubernetes-version "v$version"); do
    [[ "${entries[*]}" != *"\"$name\""* ]] || continue
    program=${name##*/} && program=${program%:*}
    case $program in
    pause)
      script pause <<'END'
#!/bin/sh
# kubeadm's health check asks for the version.
[ $# = 0 ] || exit 0
trap 'exit 0' TERM INT
sleep 2147483647 &
wait
END
      image "$name" '"/pause"'
      ;;
    etcd) put "$LAB/bin/etcd" usr/local/bin/etcd && image "$name" ;;
    coredns)
      put "$LAB/coredns/bin/coredns" usr/local/bin/coredns
      script coredns <<'END'
#!/bin/sh -e
# This version does not know the cache's "disable".
sed '/^ *disable /d' "$2" >/dev/shm/Corefile
exec /usr/local/bin/coredns "$1" /dev/shm/Corefile
END
      image "$name" '"/coredns"'
      ;;
    kube-proxy)
      put "$bin/kube-proxy" usr/bin/kube-proxy
      script usr/local/bin/kube-proxy <<'END'
#!/bin/sh -e
# The size of the connection table is a setting of the whole machine, so kube-proxy must leave it alone.
sed -E 's/^(  maxPerCore:).*/\1 0/; s/^(  tcp(CloseWait|Established)Timeout:).*/\1 0s/' "${1#--config=}" >/tmp/config
grep -q '^  maxPerCore: 0$' /tmp/config
shift
exec /usr/bin/kube-proxy --config=/tmp/config "$@"
END
      image "$name"
      ;;
    *) put "$bin/$program" "usr/local/bin/$program" && image "$name" ;;
    esac
  done
done

flannel() { awk -v key="$1" '$1 == "repository:" {name = $2} $1 == "tag:" && name ~ key "$" {print name ":" $2}' \
  "$LAB/flannel-chart/values.yaml"; }
put "$LAB/bin/flanneld" opt/bin/flanneld && put "$LAB/bin/install-conf" opt/bin/install-conf
image "$(flannel /flannel)"
put "$LAB/bin/cni" flannel
image "$(flannel /flannel-cni-plugin)"
put "$LAB/bin/hetzner" hetzner
image docker.io/hetznercloud/hcloud-cloud-controller-manager:v1.35.0 '"/hetzner", "controller"'
put "$LAB/bin/hetzner" hetzner
image docker.io/hetznercloud/hcloud-csi-driver:v2.22.1 '"/hetzner", "csi"'
script serve <<'END'
#!/bin/sh -e
# Answers on port 8080 with the pod's name.
hostname >/tmp/index.html
trap exit TERM
httpd -f -p 8080 -h /tmp &
wait
END
image registry.example.com/lab/web:1 '"/serve"'
(IFS=, && echo "[${entries[*]}]") >archive/manifest.json

# The nodes' own containerd loads them, in namespaces that end with it.
tar -C archive -c . -f images.tar
unshare --mount --net --pid --fork --kill-child bash -euc '
  cd "$LAB/rootfs"
  mount --bind "$LAB/images" mnt
  mount -t proc proc proc
  mount -t tmpfs tmpfs run
  mount -t tmpfs tmpfs tmp
  mount -t tmpfs tmpfs opt
  echo "version = 2
disabled_plugins = [\"io.containerd.grpc.v1.cri\", \"io.containerd.snapshotter.v1.aufs\"]" >run/config.toml
  chroot . containerd --config /run/config.toml --root /mnt/root &
  for _ in $(seq 300); do [ -S run/containerd/containerd.sock ] || sleep 0.2; done
  chroot . ctr -n k8s.io images import /mnt/work/images.tar
  kill $! && wait'

cd "$LAB/images"
rm -r work
snapshots=io.containerd.snapshotter.v1.overlayfs
(cd root && find . -name '*.db' -print0 | xargs -0 -I{} install -D -m 644 {} ../template/{})
for path in root/io.containerd.content.v1.content/blobs/sha256/* root/$snapshots/snapshots/*/fs; do
  link=template/${path#root/}
  mkdir -p "$(dirname "$link")"
  ln -s "/opt/images/$path" "$link"
done
