{{define "credentials" -}}
{{template "secret" hetznerSecret}}
data:
  hcloud: {{q (base64 .CloudToken)}}
  robot-user: {{q (base64 .Robot.User)}}
  robot-password: {{q (base64 .Robot.Password)}}
{{template "secret" sshSecret}}
data:
  sshkey-name: {{q (base64 .KeyName)}}
  ssh-publickey: {{q (base64 .PublicKey)}}
  ssh-privatekey: {{q (base64 .PrivateKey)}}
{{end}}

{{define "node-files" -}}
{{template "secret" .Name}}
stringData:
{{- range $key, $content := .Files}}
  {{$key}}: {{text 4 $content}}
{{- end}}
{{end}}

{{define "cluster" -}}
{{$kubernetes := cluster.Kubernetes -}}
---
apiVersion: cluster.x-k8s.io/{{cluster.ClusterAPI.Version}}
kind: Cluster
{{template "metadata" cluster.Name}}
  annotations:
    capi.syself.com/constant-bare-metal-hostname: "true"
spec:
  clusterNetwork:
    pods:
      cidrBlocks: [{{q $kubernetes.PodRange.String}}]
    services:
      cidrBlocks: [{{q $kubernetes.ServiceRange.String}}]
  controlPlaneRef:
    {{template "capi-group" "controlplane"}}
    kind: KubeadmControlPlane
    name: {{q .ControlPlane}}
  infrastructureRef:
    {{template "caph-group"}}
    kind: HetznerCluster
    name: {{q cluster.Name}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerCluster
{{template "metadata" cluster.Name}}
  annotations:
    capi.syself.com/use-hrobot-provider-id-for-baremetal: "true"
spec:
  controlPlaneEndpoint:
{{- with $kubernetes.Endpoint}}
    host: {{q .}}
    port: {{$kubernetes.Port}}
{{- else}}
{{- /* CAPH makes no balancer without this. It fills in the host, and an empty one would conflict with that. */}}
    port: 6443
{{- end}}
  controlPlaneLoadBalancer:
    enabled: {{.LoadBalancer}}
{{- if .LoadBalancer}}
    region: {{q cluster.HCloud.Location}}
    port: 6443
{{- end}}
  controlPlaneRegions:
{{- range .Regions}}
  - {{q .}}
{{- end}}
  hcloudNetwork:
    enabled: {{.PrivateNetwork}}
{{- if .PrivateNetwork}}
    cidrBlock: {{q cluster.Network.Range.String}}
    subnetCidrBlock: {{q cluster.Network.Subnet.String}}
{{- with .NetworkZone}}
    networkZone: {{q .}}
{{- end}}
{{- end}}
{{- with .PlacementGroups}}
  hcloudPlacementGroups:
{{- range .}}
  - name: {{q .}}
    type: spread
{{- end}}
{{- end}}
  hetznerSecretRef:
    name: {{q hetznerSecret}}
    key:
      hcloudToken: hcloud
      hetznerRobotUser: robot-user
      hetznerRobotPassword: robot-password
  sshKeys:
    robotRescueSecretRef:{{nest 6 "ssh-secret-ref" nil}}
{{end}}

{{define "host" -}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: HetznerBareMetalHost
metadata:
  name: {{q .Name}}
  namespace: {{q cluster.ClusterAPI.Namespace}}
  labels:
    storagectl/cluster: {{q cluster.Name}}
    storagectl/group: {{q .Group}}
{{- if .PoolOnNVMe}}
    disk: nvme
{{- end}}
{{- if .IgnoreCheckDisk}}
  annotations:
    capi.syself.com/ignore-check-disk: "true"
    storagectl/ignore-check-disk-for: {{q (join .OSDisks " ")}}
{{- end}}
spec:
  serverID: {{.Server}}
  rootDeviceHints:
{{- if eq (len .OSDisks) 1}}
    wwn: {{q (index .OSDisks 0)}}
{{- else}}
    raid:
      wwn:
{{- range .OSDisks}}
      - {{q .}}
{{- end}}
{{- end}}
{{end}}
