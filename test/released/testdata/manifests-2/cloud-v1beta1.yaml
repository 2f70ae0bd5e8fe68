---
apiVersion: v1
kind: Secret
metadata:
  name: "hosting-storagectl"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
    clusterctl.cluster.x-k8s.io/move: ""
stringData:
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
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata:
  name: "hosting"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
    name: "hosting-control-plane"
  infrastructureRef:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HetznerCluster
    name: "hosting"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerCluster
metadata:
  name: "hosting"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
  annotations:
    capi.syself.com/use-hrobot-provider-id-for-baremetal: "true"
spec:
  controlPlaneEndpoint:
    port: 6443
  controlPlaneLoadBalancer:
    enabled: true
    region: "fsn1"
    port: 6443
  controlPlaneRegions:
  - "fsn1"
  - "nbg1"
  - "hel1"
  hcloudNetwork:
    enabled: true
    cidrBlock: "10.0.0.0/16"
    subnetCidrBlock: "10.0.0.0/24"
    networkZone: "eu-central"
  hcloudPlacementGroups:
  - name: "control-plane"
    type: spread
  - name: "web-1"
    type: spread
  - name: "web-2"
    type: spread
  - name: "shard0"
    type: spread
  - name: "blue-1"
    type: spread
  hetznerSecretRef:
    name: "hosting-hetzner"
    key:
      hcloudToken: hcloud
      hetznerRobotUser: robot-user
      hetznerRobotPassword: robot-password
  sshKeys:
    robotRescueSecretRef:
      name: "hosting-ssh"
      key:
        name: sshkey-name
        publicKey: ssh-publickey
        privateKey: ssh-privatekey
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: "hosting-control-plane-8f1ecd03"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  template:
    spec:
      type: "cx33"
      imageName: "ubuntu-24.04"
      placementGroupName: "control-plane"
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta1
kind: KubeadmControlPlane
metadata:
  name: "hosting-control-plane"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  replicas: 3
  version: "v1.34.3"
  rolloutStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
  remediationStrategy:
    maxRetry: 2
  machineTemplate:
    infrastructureRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
      kind: HCloudMachineTemplate
      name: "hosting-control-plane-8f1ecd03"
  kubeadmConfigSpec:
    clusterConfiguration:
      controllerManager:
        extraArgs:
          cloud-provider: "external"
    initConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          cloud-provider: "external"
        taints:
        - key: "node-role.kubernetes.io/control-plane"
          effect: "NoSchedule"
    joinConfiguration:
      nodeRegistration:
        kubeletExtraArgs:
          cloud-provider: "external"
        taints:
        - key: "node-role.kubernetes.io/control-plane"
          effect: "NoSchedule"
    files:
    - path: "/root/.ssh/authorized_keys"
      permissions: "0600"
      contentFrom:
        secret:
          name: "hosting-ssh"
          key: "ssh-publickey"
    - path: "/usr/local/sbin/install-kubernetes"
      permissions: "0755"
      contentFrom:
        secret:
          name: "hosting-storagectl"
          key: "install-kubernetes"
    preKubeadmCommands:
    - "usermod --password '*' root"
    - "KUBERNETES=1.34.3 CONTAINERD='' /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: "hosting-control-plane"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
  name: "hosting-control-plane"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/control-plane: ""
  nodeStartupTimeout: 900s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 300s}
  - {type: Ready, status: "False", timeout: 300s}
  maxUnhealthy: "100%"
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HCloudRemediationTemplate
    name: "hosting-control-plane"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: "hosting-web-85c6abba"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  template:
    spec:
      type: "cx43"
      imageName: "ubuntu-24.04"
      placementGroupName: "web-1"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: "hosting-web-40179408"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
            name: "hosting-ssh"
            key: "ssh-publickey"
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        contentFrom:
          secret:
            name: "hosting-storagectl"
            key: "install-kubernetes"
      preKubeadmCommands:
      - "usermod --password '*' root"
      - "KUBERNETES=1.34.3 CONTAINERD='' /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: "hosting-web"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  replicas: 9
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-web"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "hosting"
        cluster.x-k8s.io/deployment-name: "hosting-web"
    spec:
      clusterName: "hosting"
      version: "v1.34.3"
      failureDomain: "fsn1"
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: "hosting-web-40179408"
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HCloudMachineTemplate
        name: "hosting-web-85c6abba"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: "hosting-web"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
  name: "hosting-web"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-web"
  nodeStartupTimeout: 900s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 300s}
  - {type: Ready, status: "False", timeout: 300s}
  maxUnhealthy: "100%"
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HCloudRemediationTemplate
    name: "hosting-web"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: "hosting-web-2-9ad87415"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  template:
    spec:
      type: "cx43"
      imageName: "ubuntu-24.04"
      placementGroupName: "web-2"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: "hosting-web-2-40179408"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
            name: "hosting-ssh"
            key: "ssh-publickey"
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        contentFrom:
          secret:
            name: "hosting-storagectl"
            key: "install-kubernetes"
      preKubeadmCommands:
      - "usermod --password '*' root"
      - "KUBERNETES=1.34.3 CONTAINERD='' /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: "hosting-web-2"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-web-2"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "hosting"
        cluster.x-k8s.io/deployment-name: "hosting-web-2"
    spec:
      clusterName: "hosting"
      version: "v1.34.3"
      failureDomain: "fsn1"
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: "hosting-web-2-40179408"
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HCloudMachineTemplate
        name: "hosting-web-2-9ad87415"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: "hosting-web-2"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
  name: "hosting-web-2"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-web-2"
  nodeStartupTimeout: 900s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 300s}
  - {type: Ready, status: "False", timeout: 300s}
  maxUnhealthy: "100%"
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HCloudRemediationTemplate
    name: "hosting-web-2"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: "hosting-shard0-aa3a7a84"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  template:
    spec:
      type: "cx43"
      imageName: "ubuntu-24.04"
      placementGroupName: "shard0"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: "hosting-shard0-40179408"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
            name: "hosting-ssh"
            key: "ssh-publickey"
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        contentFrom:
          secret:
            name: "hosting-storagectl"
            key: "install-kubernetes"
      preKubeadmCommands:
      - "usermod --password '*' root"
      - "KUBERNETES=1.34.3 CONTAINERD='' /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: "hosting-shard0"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-shard0"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "hosting"
        cluster.x-k8s.io/deployment-name: "hosting-shard0"
    spec:
      clusterName: "hosting"
      version: "v1.34.3"
      failureDomain: "fsn1"
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: "hosting-shard0-40179408"
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HCloudMachineTemplate
        name: "hosting-shard0-aa3a7a84"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: "hosting-shard0"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
  name: "hosting-shard0"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-shard0"
  nodeStartupTimeout: 900s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 300s}
  - {type: Ready, status: "False", timeout: 300s}
  maxUnhealthy: "100%"
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HCloudRemediationTemplate
    name: "hosting-shard0"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: "hosting-blue-b6b2253f"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  template:
    spec:
      type: "cx43"
      imageName: "ubuntu-24.04"
      placementGroupName: "blue-1"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: "hosting-blue-3d25f789"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            cloud-provider: "external"
            node-labels: "hypershift.openshift.io/cluster=clusters-blue,hypershift.openshift.io/control-plane=true,topology.kubernetes.io/zone=fsn1"
          taints:
          - key: "hypershift.openshift.io/control-plane"
            value: "true"
            effect: "NoSchedule"
          - key: "hypershift.openshift.io/cluster"
            value: "clusters-blue"
            effect: "NoSchedule"
      files:
      - path: "/root/.ssh/authorized_keys"
        permissions: "0600"
        contentFrom:
          secret:
            name: "hosting-ssh"
            key: "ssh-publickey"
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        contentFrom:
          secret:
            name: "hosting-storagectl"
            key: "install-kubernetes"
      preKubeadmCommands:
      - "usermod --password '*' root"
      - "KUBERNETES=1.34.3 CONTAINERD='' /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: "hosting-blue"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-blue"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "hosting"
        cluster.x-k8s.io/deployment-name: "hosting-blue"
    spec:
      clusterName: "hosting"
      version: "v1.34.3"
      failureDomain: "fsn1"
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: "hosting-blue-3d25f789"
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HCloudMachineTemplate
        name: "hosting-blue-b6b2253f"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: "hosting-blue"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
  name: "hosting-blue"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-blue"
  nodeStartupTimeout: 900s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 300s}
  - {type: Ready, status: "False", timeout: 300s}
  maxUnhealthy: "100%"
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HCloudRemediationTemplate
    name: "hosting-blue"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudMachineTemplate
metadata:
  name: "hosting-blue-nbg1-b6b2253f"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  template:
    spec:
      type: "cx43"
      imageName: "ubuntu-24.04"
      placementGroupName: "blue-1"
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
kind: KubeadmConfigTemplate
metadata:
  name: "hosting-blue-nbg1-6a483306"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            cloud-provider: "external"
            node-labels: "hypershift.openshift.io/cluster=clusters-blue,hypershift.openshift.io/control-plane=true,topology.kubernetes.io/zone=nbg1"
          taints:
          - key: "hypershift.openshift.io/control-plane"
            value: "true"
            effect: "NoSchedule"
          - key: "hypershift.openshift.io/cluster"
            value: "clusters-blue"
            effect: "NoSchedule"
      files:
      - path: "/root/.ssh/authorized_keys"
        permissions: "0600"
        contentFrom:
          secret:
            name: "hosting-ssh"
            key: "ssh-publickey"
      - path: "/usr/local/sbin/install-kubernetes"
        permissions: "0755"
        contentFrom:
          secret:
            name: "hosting-storagectl"
            key: "install-kubernetes"
      preKubeadmCommands:
      - "usermod --password '*' root"
      - "KUBERNETES=1.34.3 CONTAINERD='' /usr/local/sbin/install-kubernetes || exit 1"
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata:
  name: "hosting-blue-nbg1"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-blue-nbg1"
  template:
    metadata:
      labels:
        cluster.x-k8s.io/cluster-name: "hosting"
        cluster.x-k8s.io/deployment-name: "hosting-blue-nbg1"
    spec:
      clusterName: "hosting"
      version: "v1.34.3"
      failureDomain: "nbg1"
      bootstrap:
        configRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta1
          kind: KubeadmConfigTemplate
          name: "hosting-blue-nbg1-6a483306"
      infrastructureRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
        kind: HCloudMachineTemplate
        name: "hosting-blue-nbg1-b6b2253f"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HCloudRemediationTemplate
metadata:
  name: "hosting-blue-nbg1"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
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
  name: "hosting-blue-nbg1"
  namespace: "capi-cluster"
  labels:
    cluster.x-k8s.io/cluster-name: "hosting"
spec:
  clusterName: "hosting"
  selector:
    matchLabels:
      cluster.x-k8s.io/cluster-name: "hosting"
      cluster.x-k8s.io/deployment-name: "hosting-blue-nbg1"
  nodeStartupTimeout: 900s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: 300s}
  - {type: Ready, status: "False", timeout: 300s}
  maxUnhealthy: "100%"
  remediationTemplate:
    apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
    kind: HCloudRemediationTemplate
    name: "hosting-blue-nbg1"
