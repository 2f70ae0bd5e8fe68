apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ .Chart.Name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Chart.Name }}}
rules:
  - {apiGroups: [""], resources: [nodes, nodes/status, services, services/status], verbs: [list, patch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ .Chart.Name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ .Chart.Name }}}
subjects: [{kind: ServiceAccount, name: {{ .Chart.Name }}, namespace: {{ .Release.Namespace }}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Chart.Name }}, namespace: {{ .Release.Namespace }}}
spec:
  replicas: {{ .Values.replicaCount }}
  selector: {matchLabels: {app.kubernetes.io/name: {{ .Chart.Name }}}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ .Chart.Name }}, app.kubernetes.io/instance: {{ .Release.Name }}}
    spec:
      serviceAccountName: {{ .Chart.Name }}
      priorityClassName: system-cluster-critical
      hostNetwork: {{ .Values.networking.enabled }}
      dnsPolicy: Default
      nodeSelector: {{ toJson .Values.nodeSelector }}
      affinity: {{ toJson .Values.affinity }}
      # As in Hetzner's chart, none of these lets it be scheduled on a node that is not Ready.
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, value: "true", effect: NoSchedule}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node.kubernetes.io/not-ready, effect: NoExecute}
        - {key: CriticalAddonsOnly, operator: Exists}
        {{- range .Values.additionalTolerations }}
        - {{ toJson . }}
        {{- end }}
      containers:
        - name: {{ .Chart.Name }}
          image: docker.io/hetznercloud/hcloud-cloud-controller-manager:v{{ .Chart.Version }}
          env:
            {{- range $name, $source := .Values.env }}
            - {{ merge (dict "name" $name) $source | toJson }}
            {{- end }}
            {{- if .Values.networking.enabled }}
            - {{ merge (dict "name" "HCLOUD_NETWORK") .Values.networking.network | toJson }}
            {{- end }}
            {{- if .Values.robot.enabled }}
            - {name: ROBOT_ENABLED, value: "true"}
            {{- end }}
