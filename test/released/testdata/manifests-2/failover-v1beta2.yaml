---
apiVersion: v1
kind: Secret
metadata:
  name: "metal-storagectl"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
    clusterctl.cluster.x-k8s.io/move: ""
stringData:
  agent.env: |
    FOLDER=https://127.0.0.1:1/releases/download/v0.1.0
    SHA256_X86_64=''
    SHA256_ARM64=''
  approvals-control-plane.json: |
    {"apiVersion":"storagectl/v1","kind":"Approvals","hosts":[
    {"name":"1234567","diskIDs":["eui.0025388b12d68701","eui.0025388b12d68702"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"fastest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:dd6db7887c34d9a1c57a69e9c4f36ba2e0ad4136eed813adf37f9da7e2580129"}
    ]}
  approvals-data.json: |
    {"apiVersion":"storagectl/v1","kind":"Approvals","hosts":[
    {"name":"1234570","diskIDs":["eui.0025388b12d68a01","eui.0025388b12d68a02","0x5000c50012d68a01","0x5000c50012d68a02"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"slowest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:34dfd2cde53621618c48c4ada9e5d2a9074003ea8e01d8f2f99ece27b64680c3"}
    ]}
  approvals.json: |
    {"apiVersion":"storagectl/v1","kind":"Approvals","hosts":[
    {"name":"1234567","diskIDs":["eui.0025388b12d68701","eui.0025388b12d68702"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"fastest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:dd6db7887c34d9a1c57a69e9c4f36ba2e0ad4136eed813adf37f9da7e2580129"},
    {"name":"1234570","diskIDs":["eui.0025388b12d68a01","eui.0025388b12d68a02","0x5000c50012d68a01","0x5000c50012d68a02"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"slowest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:34dfd2cde53621618c48c4ada9e5d2a9074003ea8e01d8f2f99ece27b64680c3"}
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
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "metal"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
  annotations:
    capi.syself.com/constant-bare-metal-hostname: "true"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ["10.244.0.0/16"]
    services:
      cidrBlocks: ["10.96.0.0/12"]
  controlPlaneRef:
    apiGroup: controlplane.cluster.x-k8s.io
    kind: KubeadmControlPlane
    name: "metal-control-plane"
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: HetznerCluster
    name: "metal"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerCluster
metadata:
  name: "metal"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
  annotations:
    capi.syself.com/use-hrobot-provider-id-for-baremetal: "true"
spec:
  controlPlaneEndpoint:
    host: "203.0.113.99"
    port: 6443
  controlPlaneLoadBalancer:
    enabled: false
  controlPlaneRegions:
  - "fsn1"
  hcloudNetwork:
    enabled: false
  hetznerSecretRef:
    name: "metal-hetzner"
    key:
      hcloudToken: hcloud
      hetznerRobotUser: robot-user
      hetznerRobotPassword: robot-password
  sshKeys:
    robotRescueSecretRef:
      name: "metal-ssh"
      key:
        name: sshkey-name
        publicKey: ssh-publickey
        privateKey: ssh-privatekey
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata:
  name: "bm-metal-1234567"
  namespace: "capi-cluster"
  labels:
    storagectl/cluster: "metal"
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
  name: "bm-metal-1234570"
  namespace: "capi-cluster"
  labels:
    storagectl/cluster: "metal"
    storagectl/group: "data"
    disk: nvme
spec:
  serverID: 1234570
  rootDeviceHints:
    raid:
      wwn:
      - "0x5000c50012d68a01"
      - "0x5000c50012d68a02"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata:
  name: "metal-control-plane-528c8ec3"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  template:
    spec:
      hostSelector:
        matchLabels:
          storagectl/cluster: "metal"
          storagectl/group: "control-plane"
      installImage:
        image:
          path: "/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst"
        swraid: 1
        swraidLevel: 1
        partitions:
        - {mount: /boot/efi, fileSystem: esp, size: 512M}
        - {mount: /boot, fileSystem: ext4, size: 1024M}
        - {mount: lvm, fileSystem: vg0, size: 80G}
        logicalVolumeDefinitions:
        - {vg: vg0, name: root, mount: /, filesystem: ext4, size: 50G}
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
          name: "metal-ssh"
          key:
            name: sshkey-name
            publicKey: ssh-publickey
            privateKey: ssh-privatekey
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata:
  name: "metal-control-plane"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  replicas: 1
  version: "v1.34.3"
  rollout:
    strategy:
      type: RollingUpdate
      rollingUpdate:
        maxSurge: 1
  remediation:
    maxRetry: 2
  machineTemplate:
    spec:
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HetznerBareMetalMachineTemplate
        name: "metal-control-plane-528c8ec3"
  kubeadmConfigSpec:
    clusterConfiguration:
      apiServer:
        certSANs:
        - "203.0.113.99"
      controllerManager:
        extraArgs:
          - name: cloud-provider
            value: "external"
    initConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          - name: cloud-provider
            value: "external"
          - name: node-labels
            value: "disk=nvme"
        taints:
        - key: "node-role.kubernetes.io/control-plane"
          effect: "NoSchedule"
    joinConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          - name: cloud-provider
            value: "external"
          - name: node-labels
            value: "disk=nvme"
        taints:
        - key: "node-role.kubernetes.io/control-plane"
          effect: "NoSchedule"
    files:
    - path: "/etc/storagectl/agent.env"
      permissions: "0600"
      contentFrom:
        secret:
          name: "metal-storagectl"
          key: "agent.env"
    - path: "/etc/storagectl/approvals.json"
      permissions: "0600"
      contentFrom:
        secret:
          name: "metal-storagectl"
          key: "approvals-control-plane.json"
    - path: "/usr/local/sbin/storagectl-first-boot"
      permissions: "0755"
      contentFrom:
        secret:
          name: "metal-storagectl"
          key: "storagectl-first-boot"
    - path: "/etc/systemd/system/containerd.service.d/storagectl.conf"
      permissions: "0644"
      contentFrom:
        secret:
          name: "metal-storagectl"
          key: "storagectl.conf"
    - path: "/etc/systemd/system/kubelet.service.d/storagectl.conf"
      permissions: "0644"
      contentFrom:
        secret:
          name: "metal-storagectl"
          key: "storagectl.conf"
    - path: "/usr/local/sbin/install-kubernetes"
      permissions: "0755"
      contentFrom:
        secret:
          name: "metal-storagectl"
          key: "install-kubernetes"
    - path: "/etc/systemd/system/failover-ip@.service"
      permissions: "0644"
      contentFrom:
        secret:
          name: "metal-storagectl"
          key: "failover-ip.service"
    preKubeadmCommands:
    - "/usr/local/sbin/storagectl-first-boot || exit 1"
    - "KUBERNETES=1.34.3 CONTAINERD='' /usr/local/sbin/install-kubernetes || exit 1"
    - "if [ -e /run/kubeadm/kubeadm.yaml ]; then systemctl enable --now failover-ip@203.0.113.99.service || exit 1; fi"
    postKubeadmCommands:
    - "test -e /run/cluster-api/bootstrap-success.complete && systemctl enable --now failover-ip@203.0.113.99.service || exit 1"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalRemediationTemplate
metadata:
  name: "metal-control-plane"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: 900s
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: "metal-control-plane"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  clusterName: "metal"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "metal"
      cluster.x-k8s.io/control-plane: ""
  checks:
    nodeStartupTimeoutSeconds: 3600
    unhealthyNodeConditions:
    - {type: Ready, status: "Unknown", timeoutSeconds: 900}
    - {type: Ready, status: "False", timeoutSeconds: 900}
  remediation:
    triggerIf:
      unhealthyLessThanOrEqualTo: 1
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HetznerBareMetalRemediationTemplate
      name: "metal-control-plane"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata:
  name: "metal-data-70847a0c"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  template:
    spec:
      hostSelector:
        matchLabels:
          storagectl/cluster: "metal"
          storagectl/group: "data"
      installImage:
        image:
          path: "/root/.oldroot/nfs/images/Ubuntu-2404-noble-amd64-base.tar.zst"
        swraid: 1
        swraidLevel: 1
        partitions:
        - {mount: /boot/efi, fileSystem: esp, size: 512M}
        - {mount: /boot, fileSystem: ext4, size: 1024M}
        - {mount: lvm, fileSystem: vg0, size: 80G}
        logicalVolumeDefinitions:
        - {vg: vg0, name: root, mount: /, filesystem: ext4, size: 50G}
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
          name: "metal-ssh"
          key:
            name: sshkey-name
            publicKey: ssh-publickey
            privateKey: ssh-privatekey
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: "metal-data-a714a796"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: cloud-provider
              value: "external"
            - name: node-labels
              value: "disk=nvme"
      files:
      - path: "/etc/storagectl/agent.env"
        permissions: "0600"
        contentFrom:
          secret:
            name: "metal-storagectl"
            key: "agent.env"
      - path: "/etc/storagectl/approvals.json"
        permissions: "0600"
        contentFrom:
          secret:
            name: "metal-storagectl"
            key: "approvals-data.json"
      - path: "/usr/local/sbin/storagectl-first-boot"
        permissions: "0755"
        contentFrom:
          secret:
            name: "metal-storagectl"
            key: "storagectl-first-boot"
      - path: "/etc/systemd/system/containerd.service.d/storagectl.conf"
        permissions: "0644"
        contentFrom:
          secret:
            name: "metal-storagectl"
            key: "storagectl.conf"
      - path: "/etc/systemd/system/kubelet.service.d/storagectl.conf"
        permissions: "0644"
        contentFrom:
          secret:
            name: "metal-storagectl"
            key: "storagectl.conf"
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        contentFrom:
          secret:
            name: "metal-storagectl"
            key: "install-kubernetes"
      preKubeadmCommands:
      - "/usr/local/sbin/storagectl-first-boot || exit 1"
      - "KUBERNETES=1.34.3 CONTAINERD='' /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: "metal-data"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  clusterName: "metal"
  replicas: 1
  rollout:
    strategy:
      type: RollingUpdate
      rollingUpdate:
        maxSurge: 0
        maxUnavailable: 1
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "metal"
      cluster.x-k8s.io/deployment-name: "metal-data"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "metal"
        cluster.x-k8s.io/deployment-name: "metal-data"
    spec:
      clusterName: "metal"
      version: "v1.34.3"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: "metal-data-a714a796"
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: HetznerBareMetalMachineTemplate
        name: "metal-data-70847a0c"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalRemediationTemplate
metadata:
  name: "metal-data"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: 900s
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: "metal-data"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  clusterName: "metal"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "metal"
      cluster.x-k8s.io/deployment-name: "metal-data"
  checks:
    nodeStartupTimeoutSeconds: 3600
    unhealthyNodeConditions:
    - {type: Ready, status: "Unknown", timeoutSeconds: 900}
    - {type: Ready, status: "False", timeoutSeconds: 900}
  remediation:
    triggerIf:
      unhealthyLessThanOrEqualTo: 1
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HetznerBareMetalRemediationTemplate
      name: "metal-data"
