apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: zfs-local
provisioner: zfs.csi.openebs.io
allowVolumeExpansion: true
volumeBindingMode: WaitForFirstConsumer
parameters:
  poolname: {{ .Dataset }}
  fstype: zfs
allowedTopologies:
  - matchLabelExpressions:
      - key: kubernetes.io/hostname
        values: {{ json .Nodes }}
