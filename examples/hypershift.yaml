# A management cluster for HyperShift on Hetzner Cloud, with one group for each topology.
# "controlctl placement" shows the zones, and "controlctl render --format hypershift" writes what each
# HostedCluster needs.
apiVersion: storagectl/v1
kind: Cluster
name: hosting

kubernetes:
  version: v1.34.3
  managedBy: controlctl

hcloud:
  location: fsn1

controlPlane:
  count: 3
  serverType: cx33
  locations: [fsn1, nbg1, hel1]

workers:
  # Ordinary pods, the HyperShift operator among them.
  - {name: system, count: 2, serverType: cx33}

  # Any hosted control plane, and nothing else.
  - name: shared
    count: 3
    serverType: cx43
    locations: [fsn1, nbg1, hel1]
    hypershift: {topology: shared-everything, hostedClusters: [clusters/green], highlyAvailable: true}

  # One hosted control plane alone.
  - name: blue
    count: 3
    serverType: cx43
    locations: [fsn1, nbg1, hel1]
    hypershift: {topology: shared-nothing, hostedCluster: clusters/blue, highlyAvailable: true}

  # A pair for one hosted cluster's API server and router; the rest of it runs on the shared nodes.
  - name: serving
    count: 2
    serverType: cx43
    locations: [fsn1, nbg1]
    hypershift: {topology: dedicated-request-serving, hostedCluster: clusters/red, highlyAvailable: true}
