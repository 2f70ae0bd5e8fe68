{{- /* A cluster for the real controllers, written by hand or made from a ClusterClass, with every trap that its manifests can hold. */}}
{{- define "hetzner"}}{controlPlaneLoadBalancer: {region: fsn1, enabled: {{not .Small}}}, controlPlaneRegions: [fsn1],
      {{- if .Small}} controlPlaneEndpoint: {host: api.invalid, port: 6443},{{end}}
      hetznerSecretRef: {name: hetzner, key: {hcloudToken: hcloud}}, sshKeys: {}}{{end}}
{{- define "kubeadm"}}{preKubeadmCommands: [ip addr add 203.0.113.9/32 dev eth0]}{{end}}
{{- define "checks"}}{nodeStartupTimeoutSeconds: 600, unhealthyNodeConditions: [{type: Ready, status: Unknown, timeoutSeconds: 777}]}{{end}}
{{- $caph := "infrastructure.cluster.x-k8s.io"}}
apiVersion: v1
kind: Secret
metadata: {name: hetzner}
stringData: {hcloud: none}
---
apiVersion: {{$caph}}/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata: {name: masters}
spec:
  template:
    spec:
      skipCheckDisk: true
      hostSelector: {matchLabels: {pool: masters}}
      installImage: {image: {path: /os.tar.gz}, partitions: [{mount: /, fileSystem: ext4, size: 50G}]}
---
apiVersion: {{$caph}}/v1beta1
kind: HetznerBareMetalMachineTemplate
metadata: {name: data}
spec:
  template:
    spec:
      hostSelector: {matchExpressions: [{key: cores, operator: gt, values: [{{if .Small}}many{{else}}"16"{{end}}]}, {key: pool, operator: DoesNotExist, values: []}]}
      installImage: {image: {path: /os.tar.gz}, partitions: [{mount: /, fileSystem: ext4, size: 50G}]}
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata: {name: data}
spec: {template: {spec: {preKubeadmCommands: ["true"]}}}
{{- range $i := .Masters}}
---
apiVersion: {{$caph}}/v1beta1
kind: HetznerBareMetalHost
metadata:
  name: master-{{$i}}
  labels: {pool: masters}
  {{- if eq $i 0}}
  annotations: {capi.syself.com/wipe-disk: all}
  {{- end}}
spec: {serverID: {{$.Worker}}{{$i}}, rootDeviceHints: {wwn: "0x5001"}}
{{- end}}
{{- if .Class}}
---
apiVersion: {{$caph}}/v1beta1
kind: HetznerClusterTemplate
metadata: {name: shop}
spec:
  template:
    spec: {{template "hetzner" .}}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata: {name: masters}
spec:
  template:
    spec:
      rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1}}}
      kubeadmConfigSpec: {{template "kubeadm"}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata: {name: metal}
spec:
  infrastructure:
    naming: {template: "{{"{{.cluster.name}}"}}"}
    templateRef: {apiVersion: {{$caph}}/v1beta1, kind: HetznerClusterTemplate, name: shop}
  controlPlane:
    naming: {template: "{{"{{.cluster.name}}"}}-masters"}
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/{{.Class}}, kind: KubeadmControlPlaneTemplate, name: masters}
    machineInfrastructure: {templateRef: {apiVersion: {{$caph}}/v1beta1, kind: HetznerBareMetalMachineTemplate, name: masters}}
    healthCheck: {checks: {{template "checks"}}}
  workers:
    machineDeployments:
    - class: metal
      naming: {template: "{{"{{.cluster.name}}"}}-data"}
      bootstrap: {templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/{{.Class}}, kind: KubeadmConfigTemplate, name: data}}
      infrastructure: {templateRef: {apiVersion: {{$caph}}/v1beta1, kind: HetznerBareMetalMachineTemplate, name: data}}
      rollout: {strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}}
      healthCheck: {checks: {{template "checks"}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: shop}
spec:
  topology:
    classRef: {name: metal}
    version: v1.34.3
    controlPlane: {replicas: 3}
    workers: {machineDeployments: [{class: metal, name: data, replicas: 1}]}
{{- else}}
---
apiVersion: {{$caph}}/v1beta1
kind: HetznerCluster
metadata: {name: shop}
spec: {{template "hetzner" .}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: shop}
spec:
  controlPlaneRef: {apiGroup: controlplane.cluster.x-k8s.io, kind: KubeadmControlPlane, name: shop-masters}
  infrastructureRef: {apiGroup: {{$caph}}, kind: HetznerCluster, name: shop}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlane
metadata: {name: shop-masters}
spec:
  replicas: {{.Masters}}
  version: v1.34.3
  kubeadmConfigSpec: {{template "kubeadm"}}
  machineTemplate: {spec: {infrastructureRef: {apiGroup: {{$caph}}, kind: HetznerBareMetalMachineTemplate, name: masters}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: shop-data}
spec:
  clusterName: shop
  replicas: 1
  selector: {matchLabels: {cluster.x-k8s.io/deployment-name: shop-data}}
  template:
    metadata: {labels: {cluster.x-k8s.io/deployment-name: shop-data}}
    spec:
      clusterName: shop
      version: v1.34.3
      bootstrap: {configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: data}}
      infrastructureRef: {apiGroup: {{$caph}}, kind: HetznerBareMetalMachineTemplate, name: data}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata: {name: shop-masters}
spec:
  clusterName: shop
  selector: {matchLabels: {cluster.x-k8s.io/control-plane: ""}}
  checks: {{template "checks"}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata: {name: shop-data}
spec:
  clusterName: shop
  selector: {matchLabels: {cluster.x-k8s.io/deployment-name: shop-data}}
  checks: {{template "checks"}}
{{- end}}
