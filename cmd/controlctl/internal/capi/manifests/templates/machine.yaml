{{define "machine-template" -}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: {{.Provider}}MachineTemplate
{{template "metadata" .MachineTemplate}}
spec:
  template:
    spec:{{nest 6 "machine-spec" .}}
{{end}}

{{define "machine-spec"}}
{{- if not .Group.BareMetal}}
type: {{q .Group.ServerType}}
imageName: {{q cluster.HCloud.Image}}
placementGroupName: {{q .PlacementGroup}}
{{- else}}
hostSelector:
  matchLabels:
    storagectl/cluster: {{q cluster.Name}}
    storagectl/group: {{q .Group.Name}}
installImage:
  image:
{{- with .Image}}{{if .Path}}
    path: {{q .Path}}
{{- else}}
    name: {{q .Name}}
    url: {{q .URL}}
{{- end}}{{end}}
  swraid: {{if .Mirrored}}1{{else}}0{{end}}
  swraidLevel: 1
  partitions:
  - {mount: /boot/efi, fileSystem: esp, size: 512M}
  - {mount: /boot, fileSystem: ext4, size: 1024M}
{{- if .Mirrored}}
  - {mount: lvm, fileSystem: vg0, size: {{size .Group.Storage.OSSize}}}
  logicalVolumeDefinitions:
  - {vg: vg0, name: root, mount: /, filesystem: ext4, size: {{size .Group.Storage.RootSize}}}
{{- else}}{{/* CAPH refuses to re-image a disk that holds LVM without md under it. */}}
  - {mount: /, fileSystem: ext4, size: {{size .Group.Storage.OSSize}}}
{{- end}}
  {{- /* CAPH appends its own steps, so this must not exit on success. */}}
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
  secretRef:{{nest 4 "ssh-secret-ref" nil}}
{{- end}}
{{end}}

{{define "arguments"}}
{{- range .}}{{if v1beta1}}
{{.Name}}: {{q .Value}}
{{- else}}
- name: {{.Name}}
  value: {{q .Value}}
{{- end}}{{end}}
{{end}}

{{define "registration"}}
nodeRegistration:
  kubeletExtraArgs:{{nest 4 "arguments" .KubeletArgs}}
{{- if .Untainted}}
  taints: []
{{- end}}
{{- with .Taints}}
  taints:
{{- range .}}
  - key: {{q .Key}}
{{- with .Value}}
    value: {{q .}}
{{- end}}
    effect: {{q .Effect}}
{{- end}}
{{- end}}
{{end}}

{{define "kubeadm-spec"}}
{{- if .Group.IsControlPlane}}
clusterConfiguration:
{{- with .CertSANs}}
  apiServer:
    certSANs:
{{- range .}}
    - {{q .}}
{{- end}}
{{- end}}
  controllerManager:
    extraArgs:{{nest 6 "arguments" (slice .KubeletArgs 0 1)}}
initConfiguration:
{{- with .BindPort}}
  localAPIEndpoint: {bindPort: {{.}}}
{{- end}}{{nest 2 "registration" .}}
{{- end}}
joinConfiguration:
{{- with .BindPort}}
  controlPlane:
    localAPIEndpoint: {bindPort: {{.}}}
{{- end}}{{nest 2 "registration" .}}
files:
{{- range .SecretFiles}}
- path: {{q .Path}}
  permissions: {{q .Mode}}
  contentFrom:
    secret:
      name: {{q .Secret}}
      key: {{q .Key}}
{{- end}}
{{- range .Boot.Files}}
- path: {{q .Path}}
  permissions: {{q .Mode}}
  content: {{text 4 .Content}}
{{- end}}
preKubeadmCommands:
{{- range .Boot.Before}}
- {{q .}}
{{- end}}
{{- with .Boot.After}}
postKubeadmCommands:
{{- range .}}
- {{q .}}
{{- end}}
{{- end}}
{{end}}
