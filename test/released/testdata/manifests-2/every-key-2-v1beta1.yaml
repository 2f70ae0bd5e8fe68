---
apiVersion: v1
kind: Secret
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
    clusterctl.cluster.x-k8s.io/move: ""
stringData:
  agent.env: |
    FOLDER=https://downloads.example.com/storagectl/releases/download/v0.1.0
    SHA256_X86_64=''
    SHA256_ARM64=''
  approvals-a-group-with-a-very-long-name.json: |
    {"apiVersion":"storagectl/v1","kind":"Approvals","hosts":[
    {"name":"1234570","diskIDs":["eui.0025388b12d68a01","eui.0025388b12d68a02","0x5000c50012d68a01"],"policy":{"osSize":"82431MiB","zfsPoolSize":"220","cephMinSize":"50","osOn":"slowest","zfsOn":"fastest","exclude":["HD2-1234570"],"cluster":"a-cluster-whose-name-is-as-long-as-can-b"},"digest":"sha256:99687020a2dca93340f9153ad8372102833fa6f3a993f6938585c3c290d2b211"}
    ]}
  approvals-control-plane.json: |
    {"apiVersion":"storagectl/v1","kind":"Approvals","hosts":[
    {"name":"1234567","diskIDs":["eui.0025388b12d68701","eui.0025388b12d68702"],"policy":{"osSize":"82431MiB","zfsPoolSize":"220","cephMinSize":"50","osOn":"fastest","zfsOn":"slowest","cluster":"a-cluster-whose-name-is-as-long-as-can-b"},"digest":"sha256:2cdeb0dc5210bcf16f69df63d0bc1288797dcb0f96dd45c61a5ca0612a129639"}
    ]}
  approvals-single.json: |
    {"apiVersion":"storagectl/v1","kind":"Approvals","hosts":[
    {"name":"1234573","diskIDs":["eui.0025388b12d68d01"],"policy":{"osSize":"60","zfsPoolSize":"all","cephMinSize":"50","osOn":"slowest","zfsOn":"slowest","noMirror":true,"cluster":"a-cluster-whose-name-is-as-long-as-can-b"},"digest":"sha256:3f1d92a358c6a277dca3ce47c2791c86582fe741e390ce5cd20b10a48eef64c9"}
    ]}
  approvals.json: |
    {"apiVersion":"storagectl/v1","kind":"Approvals","hosts":[
    {"name":"1234567","diskIDs":["eui.0025388b12d68701","eui.0025388b12d68702"],"policy":{"osSize":"82431MiB","zfsPoolSize":"220","cephMinSize":"50","osOn":"fastest","zfsOn":"slowest","cluster":"a-cluster-whose-name-is-as-long-as-can-b"},"digest":"sha256:2cdeb0dc5210bcf16f69df63d0bc1288797dcb0f96dd45c61a5ca0612a129639"},
    {"name":"1234570","diskIDs":["eui.0025388b12d68a01","eui.0025388b12d68a02","0x5000c50012d68a01"],"policy":{"osSize":"82431MiB","zfsPoolSize":"220","cephMinSize":"50","osOn":"slowest","zfsOn":"fastest","exclude":["HD2-1234570"],"cluster":"a-cluster-whose-name-is-as-long-as-can-b"},"digest":"sha256:99687020a2dca93340f9153ad8372102833fa6f3a993f6938585c3c290d2b211"},
    {"name":"1234573","diskIDs":["eui.0025388b12d68d01"],"policy":{"osSize":"60","zfsPoolSize":"all","cephMinSize":"50","osOn":"slowest","zfsOn":"slowest","noMirror":true,"cluster":"a-cluster-whose-name-is-as-long-as-can-b"},"digest":"sha256:3f1d92a358c6a277dca3ce47c2791c86582fe741e390ce5cd20b10a48eef64c9"}
    ]}
  failover-ip.service: |
    [Unit]
    Description=Answer on the cluster's failover IP
    Before=kubelet.service

    [Service]
    Type=oneshot
    RemainAfterExit=yes
    ExecStart=ip address replace %i/32 dev lo
    ExecStop=ip address delete %i/32 dev lo

    [Install]
    WantedBy=multi-user.target
  install-kubernetes: |
    #!/bin/bash
    NEWEST_MINOR=37
    USUAL_CONTAINERD=2.2.1
    RUNC=1.3.4
    # KUBERNETES and CONTAINERD come from the machine's own template, since old and new machines share this script.
    minor=$(cut -d. -f2 <<<"${KUBERNETES:?}")
    KEY_MINOR=1.$((minor > NEWEST_MINOR ? minor : NEWEST_MINOR))
    ANY_CONTAINERD=false
    [ -n "${CONTAINERD-}" ] || ANY_CONTAINERD=true CONTAINERD=$USUAL_CONTAINERD
    # An image that has containerd started without the drop-ins that cloud-init wrote.
    systemctl daemon-reload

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
  storagectl-first-boot: |
    #!/bin/bash
    # The approvals of a large group come compressed, since CAPH cannot write more than 128 KiB of user data.
    set -euo pipefail
    approvals=/etc/storagectl/approvals.json
    if [ "$(head -c 1 $approvals)" != '{' ]; then
      (umask 077 && base64 -d $approvals | gzip -d >$approvals.new)
      mv $approvals.new $approvals
    fi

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
  storagectl.conf: |
    [Unit]
    After=zfs-mount.service zfs.target

    [Service]
    ExecStartPre=/usr/local/bin/storagectl verify --allow-degraded
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
  annotations:
    capi.syself.com/constant-bare-metal-hostname: "true"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["10.200.0.0/16"]
    services:
      cidrBlocks: ["10.100.0.0/16"]
  controlPlaneRef:
    apiVersion: controlplane.cluster.x-k8s.io/v1beta1
    kind: KubeadmControlPlane
    name: "a-cluster-whose-name-is-as-long-as-can-b-c-97b1278a"
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HetznerCluster
    name: "a-cluster-whose-name-is-as-long-as-can-b"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerCluster
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
  annotations:
    capi.syself.com/use-hrobot-provider-id-for-baremetal: "true"
spec:
  controlPlaneEndpoint:
    host: "api.example.com"
    port: 8443
  controlPlaneLoadBalancer:
    enabled: false
  controlPlaneRegions:
  - "fsn1"
  hcloudNetwork:
    enabled: false
  hcloudPlacementGroups:
  - name: "burst-1"
    type: spread
  hetznerSecretRef:
    name: "a-cluster-whose-name-is-as-long-as-can-b-hetzner"
    key:
      hcloudToken: hcloud
      hetznerRobotUser: robot-user
      hetznerRobotPassword: robot-password
  sshKeys:
    robotRescueSecretRef:
      name: "a-cluster-whose-name-is-as-long-as-can-b-ssh"
      key:
        name: sshkey-name
        publicKey: ssh-publickey
        privateKey: ssh-privatekey
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata:
  name: "bm-a-cluster-whose-name-is-as-long-as-can-b-1234567"
  namespace: "capi-cluster"
  labels:
    storagectl/cluster: "a-cluster-whose-name-is-as-long-as-can-b"
    storagectl/group: "control-plane"
    disk: nvme
spec:
  serverID: 1234567
  rootDeviceHints:
    raid:
      wwn:
      - "eui.0025388b12d68701"
      - "eui.0025388b12d68702"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata:
  name: "bm-a-cluster-whose-name-is-as-long-as-can-b-1234570"
  namespace: "capi-cluster"
  labels:
    storagectl/cluster: "a-cluster-whose-name-is-as-long-as-can-b"
    storagectl/group: "a-group-with-a-very-long-name"
    disk: nvme
spec:
  serverID: 1234570
  rootDeviceHints:
    raid:
      wwn:
      - "eui.0025388b12d68a01"
      - "eui.0025388b12d68a02"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata:
  name: "bm-a-cluster-whose-name-is-as-long-as-can-b-1234573"
  namespace: "capi-cluster"
  labels:
    storagectl/cluster: "a-cluster-whose-name-is-as-long-as-can-b"
    storagectl/group: "single"
    disk: nvme
spec:
  serverID: 1234573
  rootDeviceHints:
    wwn: "eui.0025388b12d68d01"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-c-97b1278a-cc68c664"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      hostSelector:
        matchLabels:
          storagectl/cluster: "a-cluster-whose-name-is-as-long-as-can-b"
          storagectl/group: "control-plane"
      installImage:
        image:
          name: "Debian-1300.trixie-amd64-base"
          url: "https://images.example.com/Debian-1300.trixie-amd64-base.tar.gz"
        swraid: 1
        swraidLevel: 1
        partitions:
        - {mount: /boot/efi, fileSystem: esp, size: 512M}
        - {mount: /boot, fileSystem: ext4, size: 1024M}
        - {mount: lvm, fileSystem: vg0, size: 82431M}
        logicalVolumeDefinitions:
        - {vg: vg0, name: root, mount: /, filesystem: ext4, size: 82431M}
        postInstallScript: |
          #!/bin/bash
          set -e
          export DEBIAN_FRONTEND=noninteractive
          apt-get -q -o Acquire::Retries=5 update
          apt-get -qy -o Acquire::Retries=5 install ca-certificates cloud-init curl
          # Keep the network settings that installimage wrote.
          mkdir -p /etc/cloud/cloud.cfg.d
          echo 'network: {config: disabled}' >/etc/cloud/cloud.cfg.d/99-storagectl.cfg
          # Growing the last partition would run over the data behind the OS.
          echo 'growpart: {mode: "off"}' >>/etc/cloud/cloud.cfg.d/99-storagectl.cfg
          touch /etc/growroot-disabled
      sshSpec:
        portAfterInstallImage: 22
        secretRef:
          name: "a-cluster-whose-name-is-as-long-as-can-b-ssh"
          key:
            name: sshkey-name
            publicKey: ssh-publickey
            privateKey: ssh-privatekey
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-c-97b1278a"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  replicas: 1
  version: "v1.33.5"
  rolloutStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
  remediationStrategy:
    maxRetry: 2
  machineTemplate:
    infrastructureRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HetznerBareMetalMachineTemplate
      name: "a-cluster-whose-name-is-as-long-as-can-b-c-97b1278a-cc68c664"
  kubeadmConfigSpec:
    clusterConfiguration:
      apiServer:
        certSANs:
        - "198.51.100.7"
        - "203.0.113.99"
        - "api.example.com"
        - "k8s.example.com"
      controllerManager:
        extraArgs:
          cloud-provider: "external"
    initConfiguration:
      localAPIEndpoint: {bindPort: 8443}
      nodeRegistration:
        kubeletExtraArgs:
          cloud-provider: "external"
          node-labels: "disk=nvme,tier=control"
        taints:
        - key: "node-role.kubernetes.io/control-plane"
          effect: "NoSchedule"
    joinConfiguration:
      controlPlane:
        localAPIEndpoint: {bindPort: 8443}
      nodeRegistration:
        kubeletExtraArgs:
          cloud-provider: "external"
          node-labels: "disk=nvme,tier=control"
        taints:
        - key: "node-role.kubernetes.io/control-plane"
          effect: "NoSchedule"
    files:
    - path: "/etc/storagectl/agent.env"
      permissions: "0600"
      contentFrom:
        secret:
          name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
          key: "agent.env"
    - path: "/etc/storagectl/approvals.json"
      permissions: "0600"
      contentFrom:
        secret:
          name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
          key: "approvals-control-plane.json"
    - path: "/usr/local/sbin/storagectl-first-boot"
      permissions: "0755"
      contentFrom:
        secret:
          name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
          key: "storagectl-first-boot"
    - path: "/etc/systemd/system/containerd.service.d/storagectl.conf"
      permissions: "0644"
      contentFrom:
        secret:
          name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
          key: "storagectl.conf"
    - path: "/etc/systemd/system/kubelet.service.d/storagectl.conf"
      permissions: "0644"
      contentFrom:
        secret:
          name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
          key: "storagectl.conf"
    - path: "/usr/local/sbin/install-kubernetes"
      permissions: "0755"
      contentFrom:
        secret:
          name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
          key: "install-kubernetes"
    - path: "/etc/systemd/system/failover-ip@.service"
      permissions: "0644"
      contentFrom:
        secret:
          name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
          key: "failover-ip.service"
    preKubeadmCommands:
    - "/usr/local/sbin/storagectl-first-boot || exit 1"
    - "KUBERNETES=1.33.5 CONTAINERD=2.1.4 /usr/local/sbin/install-kubernetes || exit 1"
    - "if [ -e /run/kubeadm/kubeadm.yaml ]; then systemctl enable --now failover-ip@203.0.113.99.service || exit 1; fi"
    postKubeadmCommands:
    - "test -e /run/cluster-api/bootstrap-success.complete && systemctl enable --now failover-ip@203.0.113.99.service || exit 1"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalRemediationTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-c-97b1278a"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: 900s
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-c-97b1278a"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
      cluster.x-k8s.io/control-plane: ""
  nodeStartupTimeout: 3600s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 900s}
  - {type: Ready, status: "False", timeout: 900s}
  maxUnhealthy: 1
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HetznerBareMetalRemediationTemplate
    name: "a-cluster-whose-name-is-as-long-as-can-b-c-97b1278a"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67-a7aa1cec"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      hostSelector:
        matchLabels:
          storagectl/cluster: "a-cluster-whose-name-is-as-long-as-can-b"
          storagectl/group: "a-group-with-a-very-long-name"
      installImage:
        image:
          name: "Debian-1300.trixie-amd64-base"
          url: "https://images.example.com/Debian-1300.trixie-amd64-base.tar.gz"
        swraid: 1
        swraidLevel: 1
        partitions:
        - {mount: /boot/efi, fileSystem: esp, size: 512M}
        - {mount: /boot, fileSystem: ext4, size: 1024M}
        - {mount: lvm, fileSystem: vg0, size: 82431M}
        logicalVolumeDefinitions:
        - {vg: vg0, name: root, mount: /, filesystem: ext4, size: 82431M}
        postInstallScript: |
          #!/bin/bash
          set -e
          export DEBIAN_FRONTEND=noninteractive
          apt-get -q -o Acquire::Retries=5 update
          apt-get -qy -o Acquire::Retries=5 install ca-certificates cloud-init curl
          # Keep the network settings that installimage wrote.
          mkdir -p /etc/cloud/cloud.cfg.d
          echo 'network: {config: disabled}' >/etc/cloud/cloud.cfg.d/99-storagectl.cfg
          # Growing the last partition would run over the data behind the OS.
          echo 'growpart: {mode: "off"}' >>/etc/cloud/cloud.cfg.d/99-storagectl.cfg
          touch /etc/growroot-disabled
      sshSpec:
        portAfterInstallImage: 22
        secretRef:
          name: "a-cluster-whose-name-is-as-long-as-can-b-ssh"
          key:
            name: sshkey-name
            publicKey: ssh-publickey
            privateKey: ssh-privatekey
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67-8d68b2aa"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            cloud-provider: "external"
            node-labels: "disk=nvme,tier=data"
          taints:
          - key: "dedicated"
            value: "data"
            effect: "NoSchedule"
          - key: "slow"
            effect: "PreferNoSchedule"
      files:
      - path: "/etc/storagectl/agent.env"
        permissions: "0600"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "agent.env"
      - path: "/etc/storagectl/approvals.json"
        permissions: "0600"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "approvals-a-group-with-a-very-long-name.json"
      - path: "/usr/local/sbin/storagectl-first-boot"
        permissions: "0755"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "storagectl-first-boot"
      - path: "/etc/systemd/system/containerd.service.d/storagectl.conf"
        permissions: "0644"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "storagectl.conf"
      - path: "/etc/systemd/system/kubelet.service.d/storagectl.conf"
        permissions: "0644"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "storagectl.conf"
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "install-kubernetes"
      preKubeadmCommands:
      - "/usr/local/sbin/storagectl-first-boot || exit 1"
      - "KUBERNETES=1.33.5 CONTAINERD=2.1.4 /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
      cluster.x-k8s.io/deployment-name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
        cluster.x-k8s.io/deployment-name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67"
    spec:
      clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
      version: "v1.33.5"
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67-8d68b2aa"
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HetznerBareMetalMachineTemplate
        name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67-a7aa1cec"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalRemediationTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: 900s
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
      cluster.x-k8s.io/deployment-name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67"
  nodeStartupTimeout: 3600s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 900s}
  - {type: Ready, status: "False", timeout: 900s}
  maxUnhealthy: 1
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HetznerBareMetalRemediationTemplate
    name: "a-cluster-whose-name-is-as-long-as-can-b-a-4d73ff67"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-single-7feda78f"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      hostSelector:
        matchLabels:
          storagectl/cluster: "a-cluster-whose-name-is-as-long-as-can-b"
          storagectl/group: "single"
      installImage:
        image:
          path: "/root/images/Ubuntu-2404-amd64-own.tar.gz"
        swraid: 0
        swraidLevel: 1
        partitions:
        - {mount: /boot/efi, fileSystem: esp, size: 512M}
        - {mount: /boot, fileSystem: ext4, size: 1024M}
        - {mount: /, fileSystem: ext4, size: 60G}
        postInstallScript: |
          #!/bin/bash
          set -e
          export DEBIAN_FRONTEND=noninteractive
          apt-get -q -o Acquire::Retries=5 update
          apt-get -qy -o Acquire::Retries=5 install ca-certificates cloud-init curl
          # Keep the network settings that installimage wrote.
          mkdir -p /etc/cloud/cloud.cfg.d
          echo 'network: {config: disabled}' >/etc/cloud/cloud.cfg.d/99-storagectl.cfg
          # Growing the last partition would run over the data behind the OS.
          echo 'growpart: {mode: "off"}' >>/etc/cloud/cloud.cfg.d/99-storagectl.cfg
          touch /etc/growroot-disabled
      sshSpec:
        portAfterInstallImage: 22
        secretRef:
          name: "a-cluster-whose-name-is-as-long-as-can-b-ssh"
          key:
            name: sshkey-name
            publicKey: ssh-publickey
            privateKey: ssh-privatekey
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-single-d4e3f6c2"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            cloud-provider: "external"
            node-labels: "disk=nvme"
      files:
      - path: "/etc/storagectl/agent.env"
        permissions: "0600"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "agent.env"
      - path: "/etc/storagectl/approvals.json"
        permissions: "0600"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "approvals-single.json"
      - path: "/usr/local/sbin/storagectl-first-boot"
        permissions: "0755"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "storagectl-first-boot"
      - path: "/etc/systemd/system/containerd.service.d/storagectl.conf"
        permissions: "0644"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "storagectl.conf"
      - path: "/etc/systemd/system/kubelet.service.d/storagectl.conf"
        permissions: "0644"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "storagectl.conf"
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "install-kubernetes"
      preKubeadmCommands:
      - "/usr/local/sbin/storagectl-first-boot || exit 1"
      - "KUBERNETES=1.33.5 CONTAINERD=2.1.4 /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-single"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
      cluster.x-k8s.io/deployment-name: "a-cluster-whose-name-is-as-long-as-can-b-single"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
        cluster.x-k8s.io/deployment-name: "a-cluster-whose-name-is-as-long-as-can-b-single"
    spec:
      clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
      version: "v1.33.5"
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: "a-cluster-whose-name-is-as-long-as-can-b-single-d4e3f6c2"
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HetznerBareMetalMachineTemplate
        name: "a-cluster-whose-name-is-as-long-as-can-b-single-7feda78f"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalRemediationTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-single"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: 900s
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-single"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
      cluster.x-k8s.io/deployment-name: "a-cluster-whose-name-is-as-long-as-can-b-single"
  nodeStartupTimeout: 3600s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 900s}
  - {type: Ready, status: "False", timeout: 900s}
  maxUnhealthy: 1
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HetznerBareMetalRemediationTemplate
    name: "a-cluster-whose-name-is-as-long-as-can-b-single"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-burst-19cc0e78"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      type: "cx43"
      imageName: "debian-12"
      placementGroupName: "burst-1"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-burst-94ca2459"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            cloud-provider: "external"
            node-labels: "topology.kubernetes.io/zone=fsn1"
      files:
      - path: "/root/.ssh/authorized_keys"
        permissions: "0600"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-ssh"
            key: "ssh-publickey"
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        contentFrom:
          secret:
            name: "a-cluster-whose-name-is-as-long-as-can-b-storagectl"
            key: "install-kubernetes"
      preKubeadmCommands:
      - "usermod --password '*' root"
      - "KUBERNETES=1.33.5 CONTAINERD=2.1.4 /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-burst"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
      cluster.x-k8s.io/deployment-name: "a-cluster-whose-name-is-as-long-as-can-b-burst"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
        cluster.x-k8s.io/deployment-name: "a-cluster-whose-name-is-as-long-as-can-b-burst"
    spec:
      clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
      version: "v1.33.5"
      failureDomain: "fsn1"
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: "a-cluster-whose-name-is-as-long-as-can-b-burst-94ca2459"
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HCloudMachineTemplate
        name: "a-cluster-whose-name-is-as-long-as-can-b-burst-19cc0e78"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-burst"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: 300s
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: "a-cluster-whose-name-is-as-long-as-can-b-burst"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
spec:
  clusterName: "a-cluster-whose-name-is-as-long-as-can-b"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "a-cluster-whose-name-is-as-long-as-can-b"
      cluster.x-k8s.io/deployment-name: "a-cluster-whose-name-is-as-long-as-can-b-burst"
  nodeStartupTimeout: 900s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 300s}
  - {type: Ready, status: "False", timeout: 300s}
  maxUnhealthy: "100%"
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HCloudRemediationTemplate
    name: "a-cluster-whose-name-is-as-long-as-can-b-burst"
