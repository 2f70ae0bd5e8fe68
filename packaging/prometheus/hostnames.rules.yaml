# Needs kube-state-metrics with
# --metric-labels-allowlist=nodes=[node.kubernetes.io/instance-type,beta.kubernetes.io/instance-type]
groups:
  - name: storagectl-hostnames
    rules:
      # Robot's product names start with a capital (AX42, Server-Auction) and Hetzner Cloud's do not (cx33);
      # Standard_ is Azure's. The provider ID marks a dedicated server too, whatever the allow-list says.
      - alert: StoragectlHostnameNotConstant
        expr: |-
          group by (cluster, node) (
              kube_node_labels{node!~"bm-.+-[0-9]+", label_node_kubernetes_io_instance_type=~"[A-Z].*", label_node_kubernetes_io_instance_type!~"Standard_.*"}
            or
              kube_node_labels{node!~"bm-.+-[0-9]+", label_beta_kubernetes_io_instance_type=~"[A-Z].*", label_beta_kubernetes_io_instance_type!~"Standard_.*"}
            or
              kube_node_info{node!~"bm-.+-[0-9]+", provider_id=~"hrobot://.+|hcloud://bm-.+"}
            or (
                # A Machine's random suffix can be all digits, but it is not the server's number.
                label_replace(kube_node_info{provider_id=~"hrobot://.+|hcloud://bm-.+"}, "number", "$1", "provider_id", ".*[/-]([0-9]+)")
              unless on (cluster, node, number)
                label_replace(kube_node_info, "number", "$1", "node", ".*-([0-9]+)")
            )
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The bare-metal node {{ $labels.node }} will have another name after its next re-image.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnamenotconstant
      - alert: StoragectlHostnameUnchecked
        expr: |-
          group by (cluster) (kube_node_info or kube_node_labels)
          unless
            group by (cluster) (kube_node_labels{label_node_kubernetes_io_instance_type!=""} or kube_node_labels{label_beta_kubernetes_io_instance_type!=""})
          or
            absent(kube_node_info or kube_node_labels)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: kube-state-metrics exposes no node's instance-type label, so a changing hostname can go unseen.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnameunchecked
