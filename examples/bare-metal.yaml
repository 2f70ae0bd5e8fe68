# A cluster of Hetzner dedicated servers. Put in your own server numbers, set HETZNER_ROBOT_USER,
# HETZNER_ROBOT_PASSWORD and HCLOUD_TOKEN, and run "controlctl bootstrap --dry-run".
# Commented settings show the default or an example.
apiVersion: storagectl/v1
kind: Cluster
name: metal

kubernetes:
  version: v1.34.3
  managedBy: controlctl
  # A Robot failover IP as the API's address, in place of a Hetzner Cloud load balancer.
  # With this and no cloud group, HCLOUD_TOKEN is not needed.
  # failoverIP: 203.0.113.99

hcloud:
  location: fsn1

# The servers' private network.
# network: {vswitch: {vlan: 4000, subnet: 10.0.1.0/24}}

# Who may reach SSH, the API, ports 80 and 443, and the node ports; by default everyone.
# firewall: {ssh: [203.0.113.0/24], api: [203.0.113.0/24], nodePorts: []}

# Sizes are GiB. A group can override the first four.
storage:
  osSize: 80        # the OS volume group, on each of two disks
  rootSize: 50      # the root volume within it
  zfsPoolSize: 220  # 0 for no pool, all for no Ceph on the pool's disks
  wipeDisks: false  # true erases foreign data, after a typed confirmation
  # hosts: [{server: 1234570, exclude: [S4EWNX0R123456]}]

controlPlane:
  servers: [1234567, 1234568, 1234569]

workers:
  - name: data
    servers: [1234570, 1234571, 1234572]
    # storage: {zfsPoolSize: 400}

  # Cloud servers can join the same cluster.
  # - {name: burst, count: 2, serverType: cx43}
