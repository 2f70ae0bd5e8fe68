{{define "metadata" -}}
metadata:
  name: {{q .}}
  namespace: {{q cluster.ClusterAPI.Namespace}}
  labels:
    cluster.x-k8s.io/cluster-name: {{q cluster.Name}}
{{- end}}

{{define "secret" -}}
---
apiVersion: v1
kind: Secret
{{template "metadata" .}}
    clusterctl.cluster.x-k8s.io/move: ""
{{- end}}

{{/* How one object names the API group of another. */}}
{{define "caph-group"}}{{if v1beta1}}apiVersion: infrastructure.cluster.x-k8s.io/v1beta1{{else}}apiGroup: infrastructure.cluster.x-k8s.io{{end}}{{end}}
{{define "capi-group"}}{{if v1beta1}}apiVersion: {{.}}.cluster.x-k8s.io/v1beta1{{else}}apiGroup: {{.}}.cluster.x-k8s.io{{end}}{{end}}

{{define "machine-ref"}}
infrastructureRef:
  {{template "caph-group"}}
  kind: {{.Provider}}MachineTemplate
  name: {{q .MachineTemplate}}
{{end}}

{{define "ssh-secret-ref"}}
name: {{q sshSecret}}
key:
  name: sshkey-name
  publicKey: ssh-publickey
  privateKey: ssh-privatekey
{{end}}
