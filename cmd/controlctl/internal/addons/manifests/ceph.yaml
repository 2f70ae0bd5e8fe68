apiVersion: ceph.rook.io/v1
kind: CephCluster
metadata:
  name: rook-ceph
  namespace: {{ json .Namespace }}
spec:
  cephVersion:
    image: quay.io/ceph/ceph:v20.2.4
  dataDirHostPath: {{ .MonitorStore }}
  mon:
    count: 3
    allowMultiplePerNode: false
  mgr:
    count: 2
    allowMultiplePerNode: false
  disruptionManagement:
    managePodBudgets: true
  priorityClassNames:
    mon: system-node-critical
    osd: system-node-critical
    mgr: system-cluster-critical
{{- /* Linux before 7.0 maps no volume with a newer kind of key, and Ceph would warn of this one for ever. */}}
  security:
    cephx:
      csi:
        keyType: aes
  healthCheck:
    muteHealthWarning:
      AUTH_INSECURE_CLIENT_KEY_TYPE: {policy: mute}
      AUTH_INSECURE_KEYS_ALLOWED: {policy: mute}
      AUTH_INSECURE_KEYS_CREATABLE: {policy: mute}
  placement:
    all:
      tolerations: {{ json .Tolerations }}
    mon:
      nodeAffinity: {{ json .Dedicated }}
  storage:
    useAllNodes: false
    useAllDevices: false
    nodes:
{{- range .Nodes }}
      - name: {{ json .Name }}
        devices:
{{- range .Devices }}
          - {{ json . }}
{{- end }}
{{- end }}
---
apiVersion: ceph.rook.io/v1
kind: CephBlockPool
metadata:
  name: replicated
  namespace: {{ json .Namespace }}
spec:
  failureDomain: host
  replicated:
    size: 3
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: ceph-block
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
provisioner: {{ .Namespace }}.rbd.csi.ceph.com
allowVolumeExpansion: true
parameters:
  clusterID: {{ json .Namespace }}
  pool: replicated
  imageFormat: "2"
  imageFeatures: layering
  csi.storage.k8s.io/fstype: ext4
{{- range $step, $secret := .Secrets }}
  csi.storage.k8s.io/{{ $step }}-secret-name: {{ $secret }}
  csi.storage.k8s.io/{{ $step }}-secret-namespace: {{ json $.Namespace }}
{{- end }}
