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
    FOLDER=https://downloads.example.com/storagectl/releases/latest/download
    SHA256_X86_64=''
    SHA256_ARM64=''
  approvals.json: |
    {"apiVersion":"storagectl/v1","kind":"Approvals","hosts":[
    {"name":"1234567","diskIDs":["eui.0025388b12d68701","eui.0025388b12d68702"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"fastest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:dd6db7887c34d9a1c57a69e9c4f36ba2e0ad4136eed813adf37f9da7e2580129"},
    {"name":"1234568","diskIDs":["eui.0025388b12d68801","eui.0025388b12d68802"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"fastest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:d02d06b17902302559348d6e7251b9021638da0c497bca14b2353892baa5505a"},
    {"name":"1234569","diskIDs":["eui.0025388b12d68901","eui.0025388b12d68902"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"fastest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:623fb6ce6305aeb44ac3d031fc0572295d03e8d5fbb91ba39ef6947c62c213f8"},
    {"name":"1234570","diskIDs":["eui.0025388b12d68a01","eui.0025388b12d68a02","0x5000c50012d68a01","0x5000c50012d68a02"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"slowest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:34dfd2cde53621618c48c4ada9e5d2a9074003ea8e01d8f2f99ece27b64680c3"},
    {"name":"1234571","diskIDs":["eui.0025388b12d68b01","eui.0025388b12d68b02","0x5000c50012d68b01","0x5000c50012d68b02"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"slowest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:a677f06172f2f1e087e68b300bf5356ed2ad9d3fbd75bd7ad95031445ed0c330"},
    {"name":"1234572","diskIDs":["eui.0025388b12d68c01","eui.0025388b12d68c02","0x5000c50012d68c01","0x5000c50012d68c02"],"policy":{"osSize":"80","zfsPoolSize":"220","cephMinSize":"50","osOn":"slowest","zfsOn":"fastest","cluster":"metal"},"digest":"sha256:ed336b79129668abfc2832f499b87e00cfc1ee3df0d9bb233ce44060bccec84e"}
    ]}
---
apiVersion: cluster.x-k8s.io/v1beta1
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
    apiVersion: controlplane.cluster.x-k8s.io/v1beta1
    kind: KubeadmControlPlane
    name: "metal-control-plane"
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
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
  controlPlaneLoadBalancer:
    enabled: true
    region: "fsn1"
    port: 6443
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
  name: "bm-metal-1234568"
  namespace: "capi-cluster"
  labels:
    storagectl/cluster: "metal"
    storagectl/group: "control-plane"
    disk: nvme
spec:
  serverID: 1234568
  rootDeviceHints:
    raid:
      wwn:
      - "eui.0025388b12d68801"
      - "eui.0025388b12d68802"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata:
  name: "bm-metal-1234569"
  namespace: "capi-cluster"
  labels:
    storagectl/cluster: "metal"
    storagectl/group: "control-plane"
    disk: nvme
spec:
  serverID: 1234569
  rootDeviceHints:
    raid:
      wwn:
      - "eui.0025388b12d68901"
      - "eui.0025388b12d68902"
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
kind: HetznerBareMetalHost
metadata:
  name: "bm-metal-1234571"
  namespace: "capi-cluster"
  labels:
    storagectl/cluster: "metal"
    storagectl/group: "data"
    disk: nvme
spec:
  serverID: 1234571
  rootDeviceHints:
    raid:
      wwn:
      - "0x5000c50012d68b01"
      - "0x5000c50012d68b02"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata:
  name: "bm-metal-1234572"
  namespace: "capi-cluster"
  labels:
    storagectl/cluster: "metal"
    storagectl/group: "data"
    disk: nvme
spec:
  serverID: 1234572
  rootDeviceHints:
    raid:
      wwn:
      - "0x5000c50012d68c01"
      - "0x5000c50012d68c02"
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
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata:
  name: "metal-control-plane"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  replicas: 3
  version: "v1.34.3"
  rolloutStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
  remediationStrategy:
    maxRetry: 2
  machineTemplate:
    infrastructureRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HetznerBareMetalMachineTemplate
      name: "metal-control-plane-528c8ec3"
  kubeadmConfigSpec:
    clusterConfiguration:
      controllerManager:
        extraArgs:
          cloud-provider: "external"
    initConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          cloud-provider: "external"
          node-labels: "disk=nvme"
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
          name: "metal-storagectl"
          key: "agent.env"
    - path: "/etc/storagectl/approvals.json"
      permissions: "0600"
      contentFrom:
        secret:
          name: "metal-storagectl"
          key: "approvals.json"
    - path: "/usr/local/sbin/storagectl-first-boot"
      permissions: "0755"
      content: |
        #!/bin/bash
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
    - path: "/etc/systemd/system/containerd.service.d/storagectl.conf"
      permissions: "0644"
      content: |
        [Unit]
        After=zfs-mount.service zfs.target

        [Service]
        ExecStartPre=/usr/local/bin/storagectl verify --allow-degraded
    - path: "/etc/systemd/system/kubelet.service.d/storagectl.conf"
      permissions: "0644"
      content: |
        [Unit]
        After=zfs-mount.service zfs.target

        [Service]
        ExecStartPre=/usr/local/bin/storagectl verify --allow-degraded
    - path: "/usr/local/sbin/install-kubernetes"
      permissions: "0755"
      content: |
        #!/bin/bash
        KUBERNETES=1.34.3
        CONTAINERD=2.2.1
        RUNC=1.3.4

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
    preKubeadmCommands:
    - "/usr/local/sbin/storagectl-first-boot || exit 1"
    - "/usr/local/sbin/install-kubernetes || exit 1"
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
apiVersion: cluster.x-k8s.io/v1beta1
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
  nodeStartupTimeout: 3600s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 900s}
  - {type: Ready, status: "False", timeout: 900s}
  maxUnhealthy: 1
  remediationTemplate:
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
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: "metal-data-b7d02998"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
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
            name: "metal-storagectl"
            key: "agent.env"
      - path: "/etc/storagectl/approvals.json"
        permissions: "0600"
        contentFrom:
          secret:
            name: "metal-storagectl"
            key: "approvals.json"
      - path: "/usr/local/sbin/storagectl-first-boot"
        permissions: "0755"
        content: |
          #!/bin/bash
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
      - path: "/etc/systemd/system/containerd.service.d/storagectl.conf"
        permissions: "0644"
        content: |
          [Unit]
          After=zfs-mount.service zfs.target

          [Service]
          ExecStartPre=/usr/local/bin/storagectl verify --allow-degraded
      - path: "/etc/systemd/system/kubelet.service.d/storagectl.conf"
        permissions: "0644"
        content: |
          [Unit]
          After=zfs-mount.service zfs.target

          [Service]
          ExecStartPre=/usr/local/bin/storagectl verify --allow-degraded
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        content: |
          #!/bin/bash
          KUBERNETES=1.34.3
          CONTAINERD=2.2.1
          RUNC=1.3.4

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
      preKubeadmCommands:
      - "/usr/local/sbin/storagectl-first-boot || exit 1"
      - "/usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: "metal-data"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "metal"
spec:
  clusterName: "metal"
  replicas: 3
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
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: "metal-data-b7d02998"
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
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
apiVersion: cluster.x-k8s.io/v1beta1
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
  nodeStartupTimeout: 3600s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 900s}
  - {type: Ready, status: "False", timeout: 900s}
  maxUnhealthy: 1
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HetznerBareMetalRemediationTemplate
    name: "metal-data"
