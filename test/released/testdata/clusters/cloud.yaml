# Cloud servers only: locations, a second placement group, an availability group and HyperShift.
apiVersion: storagectl/v1
kind: Cluster
name: hosting
kubernetes: {version: v1.34.3}
hcloud: {location: fsn1}
controlPlane: {count: 3, serverType: cx33, locations: [fsn1, nbg1, hel1]}
workers:
  - {name: web, count: 11, serverType: cx43}
  - {name: shard0, count: 2, serverType: cx43, availabilityGroup: shard0}
  - name: blue
    count: 2
    serverType: cx43
    locations: [fsn1, nbg1]
    hypershift: {topology: shared-nothing, hostedCluster: clusters/blue}
