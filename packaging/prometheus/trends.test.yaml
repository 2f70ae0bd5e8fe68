# The rules of disks.rules.yaml that take days, which would be slow at a minute's interval.
rule_files: [disks.rules.yaml]
evaluation_interval: 1h
tests:
  - name: bad sectors that grow from none, and not an old or a slow count
    interval: 1h
    input_series:
      - {series: 'storagectl_disk_reallocated_sectors{instance="n1", disk="a"}', values: 0x24 0+1x48}
      - {series: 'storagectl_disk_reallocated_sectors{instance="n1", disk="b"}', values: 300x72}
      - {series: 'storagectl_disk_pending_sectors{instance="n1", disk="c"}', values: 0x24 2x48}
    alert_rule_test:
      - eval_time: 72h
        alertname: StoragectlDiskBadSectorsGrowing
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, disk: a}
            exp_annotations:
              summary: The disk a on n1 has gained 47 bad sectors within a week.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskbadsectorsgrowing

  - name: an SSD that loses a percent a day, and not one that has merely taken a step
    interval: 1h
    input_series:
      - {series: 'storagectl_disk_wear_ratio{instance="n1", disk="a"}', values: 0.6+0.0004x336}
      - {series: 'storagectl_disk_wear_ratio{instance="n1", disk="b"}', values: 0.85x300 0.86x36}
    alert_rule_test:
      - eval_time: 7d
        alertname: StoragectlDiskWearsOutSoon
        exp_alerts: []
      - eval_time: 14d
        alertname: StoragectlDiskWearsOutSoon
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, disk: a}
            exp_annotations:
              summary: The disk a on n1 will use up its rated endurance within four weeks at this rate.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskwearsoutsoon

  - name: a pool that gains 5% a day, and not a steady or a new one
    interval: 1h
    input_series:
      - {series: 'storagectl_pool_size_bytes{instance="n1", pool="primary"}', values: 1000x72}
      - {series: 'storagectl_pool_size_bytes{instance="n2", pool="primary"}', values: 1000x72}
      - {series: 'storagectl_pool_size_bytes{instance="n3", pool="primary"}', values: 1000x72}
      - {series: 'storagectl_pool_allocated_bytes{instance="n1", pool="primary"}', values: 500+2x72}
      - {series: 'storagectl_pool_allocated_bytes{instance="n2", pool="primary"}', values: 850x72}
      - {series: 'storagectl_pool_allocated_bytes{instance="n3", pool="primary"}', values: 0+5x72}
    alert_rule_test:
      - eval_time: 48h
        alertname: StoragectlPoolFillingUp
        exp_alerts: []
      - eval_time: 72h
        alertname: StoragectlPoolFillingUp
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, pool: primary}
            exp_annotations:
              summary: The ZFS pool primary on n1 will be full within a week at this rate.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolfillingup

  - name: a scrub that is overdue or never was, and not one that is running or recent
    interval: 1h
    input_series:
      - {series: 'storagectl_pool_last_scrub_timestamp_seconds{instance="n1", pool="primary"}', values: 1x1104}
      - {series: 'storagectl_pool_last_scrub_timestamp_seconds{instance="n2", pool="primary"}', values: 0x1104}
      - {series: 'storagectl_pool_last_scrub_timestamp_seconds{instance="n3", pool="primary"}', values: 1x1104}
      - {series: 'storagectl_pool_last_scrub_timestamp_seconds{instance="n4", pool="primary"}', values: 1x720 2600000x384}
      - {series: 'storagectl_pool_scanning{instance="n3", pool="primary"}', values: 1x1104}
    alert_rule_test:
      - eval_time: 44d
        alertname: StoragectlPoolScrubOverdue
        exp_alerts: []
      - eval_time: 46d
        alertname: StoragectlPoolScrubOverdue
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, pool: primary}
            exp_annotations:
              summary: The ZFS pool primary on n1 has not been scrubbed for 45 days.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolscruboverdue
          - exp_labels: {severity: info, instance: n2, pool: primary}
            exp_annotations:
              summary: The ZFS pool primary on n2 has no scrub on record.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolscruboverdue
