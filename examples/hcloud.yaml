# A cluster of Hetzner Cloud servers. With HCLOUD_TOKEN set, "controlctl bootstrap --dry-run" shows
# what it would create. Commented settings show the default or an example.
apiVersion: storagectl/v1
kind: Cluster
name: acme

kubernetes:
  version: v1.34.3
  managedBy: controlctl
  # Your own name or address for the API on all masters, in place of the load balancer.
  # endpoint: api.example.com
  # apiServerArgs: {oidc-issuer-url: "https://id.example.com"}
  # kubeletArgs: {max-pods: "220"}

hcloud:
  location: fsn1
  # image: ubuntu-24.04

# Who may reach SSH and the API; by default everyone.
# firewall: {ssh: [203.0.113.0/24], api: [203.0.113.0/24]}

# Runs as root on each node, once, before it joins.
# hooks: {beforeJoin: "sysctl -w vm.max_map_count=262144"}

# Charts and manifests to install after the pod network and Hetzner's drivers.
# addons: [{name: cert-manager, repo: "https://charts.jetstack.io", version: v1.18.2, namespace: cert-manager}]

# network: {range: 10.0.0.0/16, subnet: 10.0.0.0/24}

controlPlane:
  count: 3
  serverType: cx33

workers:
  - name: web
    count: 2
    serverType: cx43
    labels: {tier: web}
    # taints: [{key: dedicated, value: web, effect: NoSchedule}]
    # Spreads the group over locations, which become its nodes' zones.
    # locations: [fsn1, nbg1, hel1]

  # The members of an availability group never share a physical host. Use one for the replicas of a shard.
  # - {name: shard0, count: 2, serverType: cx43, availabilityGroup: shard0}
