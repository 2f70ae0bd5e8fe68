apiVersion: storagectl/v1
kind: Cluster
name: metal
kubernetes: {version: v1.34.3, endpoint: 203.0.113.99, failoverIP: true}
hcloud: {location: fsn1}
agent: {url: "https://127.0.0.1:1/releases", version: v0.1.0}
storage: {osSize: 80, rootSize: 50, zfsPoolSize: 220, wipeDisks: false}
controlPlane: {servers: [1234567]}
workers:
  - {name: data, servers: [1234570]}
