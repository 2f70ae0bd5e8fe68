{{define "control-plane" -}}
---
apiVersion: controlplane.cluster.x-k8s.io/{{cluster.ClusterAPI.Version}}
kind: KubeadmControlPlane
{{template "metadata" .Name}}
spec:
  replicas: {{.Replicas}}
  version: {{q cluster.Kubernetes.Version}}
{{- if v1beta1}}
  rolloutStrategy:{{nest 4 "strategy" .}}
  remediationStrategy:
    maxRetry: 2
  machineTemplate:{{nest 4 "machine-ref" .}}
{{- else}}
  rollout:
    strategy:{{nest 6 "strategy" .}}
  remediation:
    maxRetry: 2
  machineTemplate:
    spec:{{nest 6 "machine-ref" .}}
{{- end}}
  kubeadmConfigSpec:{{nest 4 "kubeadm-spec" .}}
{{end}}

{{define "strategy"}}
type: RollingUpdate
rollingUpdate:
  maxSurge: {{.Surge}}
{{- if not .Group.IsControlPlane}}
  maxUnavailable: {{if .Surge}}0{{else}}1{{end}}
{{- end}}
{{end}}

{{define "selector"}}
cluster.x-k8s.io/cluster-name: {{q cluster.Name}}
{{- if .Group.IsControlPlane}}
cluster.x-k8s.io/control-plane: ""
{{- else}}
cluster.x-k8s.io/deployment-name: {{q .Name}}
{{- end}}
{{end}}

{{define "deployment" -}}
---
apiVersion: bootstrap.cluster.x-k8s.io/{{cluster.ClusterAPI.Version}}
kind: KubeadmConfigTemplate
{{template "metadata" .ConfigTemplate}}
spec:
  template:
    spec:{{nest 6 "kubeadm-spec" .}}
---
apiVersion: cluster.x-k8s.io/{{cluster.ClusterAPI.Version}}
kind: MachineDeployment
{{template "metadata" .Name}}
spec:
  clusterName: {{q cluster.Name}}
  replicas: {{.Replicas}}
{{- if v1beta1}}
  strategy:{{nest 4 "strategy" .}}
{{- else}}
  rollout:
    strategy:{{nest 6 "strategy" .}}
{{- end}}
  selector:
    matchLabels:{{nest 6 "selector" .}}
  template:
    metadata:
      labels:{{nest 8 "selector" .}}
    spec:
      clusterName: {{q cluster.Name}}
      version: {{q cluster.Kubernetes.Version}}
{{- with .Location}}
      failureDomain: {{q .}}
{{- end}}
      bootstrap:
        configRef:
          {{template "capi-group" "bootstrap"}}
          kind: KubeadmConfigTemplate
          name: {{q .ConfigTemplate}}{{nest 6 "machine-ref" .}}
{{end}}

{{define "remediation-ref"}}
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: {{.Provider}}RemediationTemplate
name: {{q .Name}}
{{end}}

{{/* A dedicated server takes minutes to reboot, and two that fail at once share a cause that a re-image will not fix. */}}
{{define "health" -}}
{{$startup := 900}}{{$unready := 300}}{{$atMost := q "100%" -}}
{{if .Group.BareMetal}}{{$startup = 3600}}{{$unready = 900}}{{$atMost = "1"}}{{end -}}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: {{.Provider}}RemediationTemplate
{{template "metadata" .Name}}
spec:
  template:
    spec:
      strategy:
        type: Reboot
        retryLimit: 2
        timeout: {{$unready}}s
---
apiVersion: cluster.x-k8s.io/{{cluster.ClusterAPI.Version}}
kind: MachineHealthCheck
{{template "metadata" .Name}}
spec:
  clusterName: {{q cluster.Name}}
  selector:
    matchLabels:{{nest 6 "selector" .}}
{{- if v1beta1}}
  nodeStartupTimeout: {{$startup}}s
  unhealthyConditions:
  - {type: Ready, status: "Unknown", timeout: {{$unready}}s}
  - {type: Ready, status: "False", timeout: {{$unready}}s}
  maxUnhealthy: {{$atMost}}
  remediationTemplate:{{nest 4 "remediation-ref" .}}
{{- else}}
  checks:
    nodeStartupTimeoutSeconds: {{$startup}}
    unhealthyNodeConditions:
    - {type: Ready, status: "Unknown", timeoutSeconds: {{$unready}}}
    - {type: Ready, status: "False", timeoutSeconds: {{$unready}}}
  remediation:
    triggerIf:
      unhealthyLessThanOrEqualTo: {{$atMost}}
    templateRef:{{nest 6 "remediation-ref" .}}
{{- end}}
{{end}}
