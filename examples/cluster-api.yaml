# A cluster of Hetzner dedicated servers, handed to Cluster API. Put in your own server numbers, set
# HETZNER_ROBOT_USER and HETZNER_ROBOT_PASSWORD, and run "controlctl bootstrap --dry-run".
# Commented settings show the default or an example.
apiVersion: storagectl/v1
kind: Cluster
name: metal

kubernetes:
  version: v1.34.3
  managedBy: clusterAPI
  # The API's address. Without one, Cluster API creates a Hetzner Cloud load balancer.
  # endpoint: 203.0.113.99
  # Says that the endpoint is a Robot failover IP, to be routed to a master.
  # failoverIP: true

hcloud:
  location: fsn1

clusterAPI:
  # The generation of the templates. Changing or removing this replaces every machine.
  templates: 2
  # version: v1beta2
  # namespace: capi-cluster
  # A cluster of cloud servers alone gets a private network, and can then never take dedicated servers.
  # If you may add dedicated servers later, set this before the first apply.
  # privateNetwork: false

# Where nodes download storagectl at first boot: a web server with the releases that "make dist" builds.
# Put in your own; bootstrap refuses this placeholder.
agent:
  url: https://downloads.example.com/storagectl/releases
  # version: v0.1.0

# Sizes are GiB. A group can override any of these except hosts.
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
