# A node whose name is older than its cluster's annotation.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: shop, annotations: {capi.syself.com/constant-bare-metal-hostname: "true"}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: data}
spec:
  clusterName: shop
  rollout: {strategy: {type: OnDelete}}
  template: {spec: {infrastructureRef: {kind: HetznerBareMetalMachineTemplate, name: data}}}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata: {name: data.x7k2p, labels: {cluster.x-k8s.io/cluster-name: shop, cluster.x-k8s.io/deployment-name: data}}
spec: {clusterName: shop, infrastructureRef: {kind: HetznerBareMetalMachine, name: data.x7k2p}}
status: {nodeRef: {name: bm-data.x7k2p}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata: {name: host}
spec: {serverID: 1003, consumerRef: {kind: HetznerBareMetalMachine, name: data.x7k2p}}
