# Each setting that reaches a template of a cluster with dedicated servers.
apiVersion: storagectl/v1
kind: Cluster
name: a-cluster-whose-name-is-as-long-as-can-b
kubernetes:
  version: v1.33.5
  endpoint: api.example.com:8443
  failoverIP: 203.0.113.99
  certSANs: [k8s.example.com, 198.51.100.7]
  podRange: 10.200.0.0/16
  serviceRange: 10.100.0.0/16
  containerdVersion: 2.1.4
hcloud: {location: fsn1, image: debian-12}
agent: {url: "https://downloads.example.com/storagectl/releases", version: v0.1.0}
storage:
  osSize: 82431M
  zfsOn: slowest
  imagePath: https://images.example.com/Debian-1300.trixie-amd64-base.tar.gz
  hosts: [{server: 1234570, exclude: [HD2-1234570], osDisks: [NV1-1234570, NV2-1234570]}]
controlPlane: {servers: [1234567], labels: {tier: control}}
workers:
  - name: a-group-with-a-very-long-name
    servers: [1234570]
    labels: {tier: data}
    taints: [{key: dedicated, value: data}, {key: slow, effect: PreferNoSchedule}]
    storage: {zfsOn: fastest}
  - name: single
    servers: [1234573]
    storage: {noMirror: true, osSize: 60, zfsPoolSize: all, imagePath: /root/images/Ubuntu-2404-amd64-own.tar.gz}
  - {name: burst, count: 2, serverType: cx43}
