controller:
  replicaCount: 1
  hcloudToken: {existingSecret: {name: hcloud, key: token}}
  affinity: {}
  nodeSelector: {}
  tolerations: []
node:
  affinity: {}
  nodeSelector: {}
storageClasses:
  - {name: hcloud-volumes, defaultStorageClass: true, reclaimPolicy: Delete}
