{{- range .Values.storageClasses }}
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ .name }}
  annotations: {storageclass.kubernetes.io/is-default-class: {{ .defaultStorageClass | default false | quote }}}
provisioner: csi.hetzner.cloud
volumeBindingMode: WaitForFirstConsumer
reclaimPolicy: {{ .reclaimPolicy | default "Delete" }}
---
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: hcloud-csi-controller, namespace: {{ .Release.Namespace }}}
spec:
  {{- with .Values.controller }}
  replicas: {{ .replicaCount }}
  selector: {matchLabels: {app.kubernetes.io/name: hcloud-csi, app.kubernetes.io/component: controller}}
  template:
    metadata: {labels: {app.kubernetes.io/name: hcloud-csi, app.kubernetes.io/component: controller}}
    spec:
      affinity: {{ toJson .affinity }}
      nodeSelector: {{ toJson .nodeSelector }}
      tolerations: {{ toJson .tolerations }}
      containers:
        - name: hcloud-csi-driver
          image: docker.io/hetznercloud/hcloud-csi-driver:v{{ $.Chart.Version }}
          env: [{name: HCLOUD_TOKEN, valueFrom: {secretKeyRef: {{ toJson .hcloudToken.existingSecret }}}}]
  {{- end }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: hcloud-csi-node, namespace: {{ .Release.Namespace }}}
spec:
  {{- with .Values.node }}
  selector: {matchLabels: {app.kubernetes.io/name: hcloud-csi, app.kubernetes.io/component: node}}
  template:
    metadata: {labels: {app.kubernetes.io/name: hcloud-csi, app.kubernetes.io/component: node}}
    spec:
      affinity: {{ toJson .affinity }}
      nodeSelector: {{ toJson .nodeSelector }}
      tolerations:
        - {operator: Exists}
      terminationGracePeriodSeconds: 1
      containers:
        - name: hcloud-csi-driver
          image: docker.io/hetznercloud/hcloud-csi-driver:v{{ $.Chart.Version }}
          command: [sleep, "2147483647"]
  {{- end }}
