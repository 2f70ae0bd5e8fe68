replicaCount: 1
env:
  HCLOUD_TOKEN: {valueFrom: {secretKeyRef: {name: hcloud, key: token}}}
  ROBOT_USER: {valueFrom: {secretKeyRef: {name: hcloud, key: robot-user, optional: true}}}
  ROBOT_PASSWORD: {valueFrom: {secretKeyRef: {name: hcloud, key: robot-password, optional: true}}}
networking:
  enabled: false
  network: {valueFrom: {secretKeyRef: {name: hcloud, key: network}}}
robot: {enabled: false}
additionalTolerations: []
nodeSelector: {}
affinity: {}
