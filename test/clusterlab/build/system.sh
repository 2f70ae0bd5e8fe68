# Writes $LAB/system, the layer that turns Debian into the image of a node that shares this machine's kernel.
rm -rf "$LAB/system"
mkdir -p "$LAB/system"
cd "$LAB/system"
put() { install -D -m "${2:-644}" /dev/stdin "$1"; }

mkdir -p etc/systemd/system etc/kubernetes/manifests opt/{kubernetes,images,cni/bin} var/lib/{containerd,kubelet,etcd}
for unit in systemd-{sysctl,modules-load,binfmt,udevd,timesyncd,remount-fs,pstore,random-seed,logind}.service \
  systemd-journald-audit.socket {console-getty,getty@,getty-static,kmod-static-nodes,modprobe@}.service \
  {dev-hugepages,sys-kernel-config,sys-kernel-debug,sys-kernel-tracing,sys-fs-fuse-connections}.mount \
  proc-sys-fs-binfmt_misc.{automount,mount} {fstrim,apt-daily,apt-daily-upgrade,dpkg-db-backup,e2scrub_all}.timer \
  e2scrub_reap.service networking.service; do
  ln -s /dev/null "etc/systemd/system/$unit"
done
for program in modprobe swapoff swapon; do
  put "usr/sbin/$program" 755 <<'END'
#!/bin/sh
# Does nothing, since the kernel is not this node's own.
END
done
put etc/machine-id </dev/null
put etc/apt/sources.list </dev/null
cat "$LAB/downloads/tls.crt" "$LAB/rootfs/etc/ssl/certs/ca-certificates.crt" | put etc/ssl/certs/ca-certificates.crt
# What the lab does not serve will not turn up later, so a download should fail at once.
put root/.curlrc <<<'retry-max-time = 1'
chmod 700 root

# No other data source, so nothing looks for a metadata service, and no module that touches disks or the clock.
put etc/cloud/cloud.cfg.d/90-lab.cfg <<'END'
datasource_list: [NoCloud]
network: {config: disabled}
ssh_genkeytypes: [ed25519, ecdsa]
cloud_init_modules: [bootcmd, write-files, set_hostname, users-groups, ssh]
cloud_config_modules: [set-passwords, runcmd]
cloud_final_modules: [write-files-deferred, scripts-per-boot, scripts-per-instance, scripts-user, final-message]
END

cp "$LAB"/rootfs/usr/lib/cni/{bridge,host-local,loopback,portmap} opt/cni/bin
put etc/containerd/config.toml <<'END'
version = 2

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "registry.k8s.io/pause:3.10.1"
restrict_oom_score_adj = true
disable_apparmor = true

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
SystemdCgroup = true
END

# The files and variables through which kubeadm drives the kubelet.
put usr/lib/systemd/system/kubelet.service <<'END'
[Unit]
Description=kubelet
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=/usr/bin/kubelet --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf \
  --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
Restart=always
RestartSec=10

[Install]
WantedBy=multi-user.target
END
# Enabled, since a first-boot script that fails at a download does not get that far.
mkdir etc/systemd/system/multi-user.target.wants
ln -s /usr/lib/systemd/system/kubelet.service etc/systemd/system/multi-user.target.wants/
