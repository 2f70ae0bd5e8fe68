# A cluster of Azure VMs. After "az login", and with AZURE_SUBSCRIPTION_ID set,
# "controlctl bootstrap --dry-run" shows what it would create.
# Commented settings show the default or an example.
apiVersion: storagectl/v1
kind: Cluster
name: acme

kubernetes:
  version: v1.34.3
  managedBy: controlctl

azure:
  region: westeurope
  # The load balancer forwards these to the nodes labelled node.ingress.
  ingressPorts: [80, 443]
  # An existing group and an existing public IP are used and never deleted.
  # resourceGroup: platform
  # publicIP: platform-ip

# Who may reach SSH and the API; by default everyone.
# firewall: {ssh: [203.0.113.0/24], api: [203.0.113.0/24]}

# network: {subnet: 10.0.0.0/24}

# Where nodes with dataDisks download storagectl: your web server with the releases that "make dist" builds.
# agent: {url: "https://downloads.example.com/storagectl/releases"}

controlPlane:
  count: 3
  serverType: Standard_D2s_v5
  # addresses: [10.0.0.10, 10.0.0.11, 10.0.0.12]

workers:
  - name: web
    count: 2
    serverType: Standard_D4s_v5
    labels: {node.ingress: "true"}

  # An availability group gets an availability set of its own.
  - name: shard0
    count: 2
    serverType: Standard_D4s_v5
    availabilityGroup: shard0
    # dataDisks: [{size: 256, type: Premium_LRS}, {size: 256, type: Premium_LRS}]
    # storage: {poolLayout: stripe}
