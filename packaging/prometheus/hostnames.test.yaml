rule_files: [hostnames.rules.yaml]
evaluation_interval: 1m
tests:
  - name: constant names with server numbers of any length, and cloud nodes
    interval: 1m
    input_series:
      - {series: 'kube_node_labels{node="bm-shop-42", label_node_kubernetes_io_instance_type="AX42"}', values: 1x30}
      - {series: 'kube_node_labels{node="bm-my-shop-1234567", label_beta_kubernetes_io_instance_type="Server-Auction"}', values: 1x30}
      - {series: 'kube_node_labels{node="bm-shop-12345678901", label_node_kubernetes_io_instance_type="EX44"}', values: 1x30}
      - {series: 'kube_node_info{node="bm-shop-42", provider_id="hcloud://bm-42"}', values: 1x30}
      - {series: 'kube_node_info{node="bm-shop-12345678901", provider_id="hrobot://12345678901"}', values: 1x30}
      - {series: 'kube_node_labels{node="shop-web-x7k2p", label_node_kubernetes_io_instance_type="cx33"}', values: 1x30}
      - {series: 'kube_node_info{node="shop-web-x7k2p", provider_id="hcloud://99"}', values: 1x30}
      - {series: 'kube_node_labels{node="shop-web-1", label_node_kubernetes_io_instance_type="Standard_D4s_v5", label_beta_kubernetes_io_instance_type="Standard_D4s_v5"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlHostnameNotConstant
        exp_alerts: []
      - eval_time: 20m
        alertname: StoragectlHostnameUnchecked
        exp_alerts: []

  - name: the current label, and both at once
    interval: 1m
    input_series:
      - {series: 'kube_node_labels{node="bm-shop-x7k2p", label_node_kubernetes_io_instance_type="AX41-NVMe"}', values: 1x30}
      - {series: 'kube_node_labels{node="rack1", label_node_kubernetes_io_instance_type="SX65", label_beta_kubernetes_io_instance_type="SX65"}', values: 1x30}
      - {series: 'kube_node_info{node="rack1", provider_id="hrobot://7"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlHostnameNotConstant
        exp_alerts:
          - exp_labels: {severity: warning, node: bm-shop-x7k2p}
            exp_annotations:
              summary: The bare-metal node bm-shop-x7k2p will have another name after its next re-image.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnamenotconstant
          - exp_labels: {severity: warning, node: rack1}
            exp_annotations:
              summary: The bare-metal node rack1 will have another name after its next re-image.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnamenotconstant
      - eval_time: 20m
        alertname: StoragectlHostnameUnchecked
        exp_alerts: []

  - name: the beta label alone
    interval: 1m
    input_series:
      - {series: 'kube_node_labels{node="bm-shop-x7k2p", label_beta_kubernetes_io_instance_type="Server-Auction"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlHostnameNotConstant
        exp_alerts:
          - exp_labels: {severity: warning, node: bm-shop-x7k2p}
            exp_annotations:
              summary: The bare-metal node bm-shop-x7k2p will have another name after its next re-image.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnamenotconstant
      - eval_time: 20m
        alertname: StoragectlHostnameUnchecked
        exp_alerts: []

  - name: a random suffix that is all digits
    interval: 1m
    input_series:
      - {series: 'kube_node_labels{node="bm-shop-24567", label_node_kubernetes_io_instance_type="AX42"}', values: 1x30}
      - {series: 'kube_node_info{node="bm-shop-24567", provider_id="hrobot://1234567"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlHostnameNotConstant
        exp_alerts:
          - exp_labels: {severity: warning, node: bm-shop-24567}
            exp_annotations:
              summary: The bare-metal node bm-shop-24567 will have another name after its next re-image.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnamenotconstant
      - eval_time: 20m
        alertname: StoragectlHostnameUnchecked
        exp_alerts: []

  - name: no allow-list
    interval: 1m
    input_series:
      - {series: 'kube_node_labels{node="bm-shop-x7k2p"}', values: 1x30}
      - {series: 'kube_node_info{node="bm-shop-x7k2p", provider_id="hcloud://bm-1234567"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlHostnameNotConstant
        exp_alerts:
          - exp_labels: {severity: warning, node: bm-shop-x7k2p}
            exp_annotations:
              summary: The bare-metal node bm-shop-x7k2p will have another name after its next re-image.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnamenotconstant
      - eval_time: 20m
        alertname: StoragectlHostnameUnchecked
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: kube-state-metrics exposes no node's instance-type label, so a changing hostname can go unseen.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnameunchecked

  - name: one of two clusters exposes no labels
    interval: 1m
    input_series:
      - {series: 'kube_node_info{cluster="a", node="n"}', values: 1x30}
      - {series: 'kube_node_info{cluster="b", node="n"}', values: 1x30}
      - {series: 'kube_node_labels{cluster="a", node="n", label_node_kubernetes_io_instance_type="cx33"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlHostnameNotConstant
        exp_alerts: []
      - eval_time: 20m
        alertname: StoragectlHostnameUnchecked
        exp_alerts:
          - exp_labels: {severity: warning, cluster: b}
            exp_annotations:
              summary: kube-state-metrics exposes no node's instance-type label, so a changing hostname can go unseen.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnameunchecked

  - name: no kube-state-metrics
    interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlHostnameNotConstant
        exp_alerts: []
      - eval_time: 20m
        alertname: StoragectlHostnameUnchecked
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: kube-state-metrics exposes no node's instance-type label, so a changing hostname can go unseen.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlhostnameunchecked
