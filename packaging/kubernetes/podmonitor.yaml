apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: storagectl-exporter
  namespace: storagectl
  labels:
    app.kubernetes.io/name: storagectl-exporter
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: storagectl-exporter
  podMetricsEndpoints:
    - port: metrics
      interval: 60s
      relabelings:
        # Series follow the node, so that a new pod does not start new ones or reset an alert.
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: instance}
        - {action: labeldrop, regex: pod|container}
