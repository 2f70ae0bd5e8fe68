rule_files: [disks.rules.yaml]
evaluation_interval: 1m
tests:
  - name: a failing disk, unless it is waived
    interval: 1m
    input_series:
      - {series: 'storagectl_disk_finding{instance="n1", disk="a", code="pending-sectors", verdict="fail", waived="false"}', values: 529x5}
      - {series: 'storagectl_disk_finding{instance="n1", disk="b", code="pending-sectors", verdict="fail", waived="true"}', values: 60x5}
      - {series: 'storagectl_disk_finding{instance="n1", disk="c", code="worn-out", verdict="warn", waived="false"}', values: 100x5}
    alert_rule_test:
      - eval_time: 1m
        alertname: StoragectlDiskFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, disk: a, code: pending-sectors, verdict: fail, waived: "false"}
            exp_annotations:
              summary: The disk a on n1 is failing (pending-sectors).
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskfailing

  - name: a warning, unless it is waived
    interval: 1m
    input_series:
      - {series: 'storagectl_disk_finding{instance="n1", disk="a", code="worn-out", verdict="warn", waived="false"}', values: 100x20}
      - {series: 'storagectl_disk_finding{instance="n1", disk="b", code="worn-out", verdict="warn", waived="true"}', values: 100x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlDiskWarning
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, disk: a, code: worn-out, verdict: warn, waived: "false"}
            exp_annotations:
              summary: The disk a on n1 needs a look (worn-out).
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskwarning

  - name: a count that grows, and not an old one
    interval: 1m
    input_series:
      - {series: 'storagectl_disk_finding{instance="n1", disk="a", code="reallocated-sectors", verdict="warn", waived="false"}', values: 2x5 3x30}
      - {series: 'storagectl_disk_finding{instance="n1", disk="b", code="reallocated-sectors", verdict="warn", waived="false"}', values: 300x35}
    alert_rule_test:
      - eval_time: 30m
        alertname: StoragectlDiskErrorsGrowing
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, disk: a, code: reallocated-sectors, verdict: warn, waived: "false"}
            exp_annotations:
              summary: The disk a on n1 has more reallocated-sectors than a day ago.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskerrorsgrowing

  - name: a silent disk, unless it is virtual or asleep
    interval: 1m
    input_series:
      - {series: 'storagectl_disk_finding{instance="n1", disk="a", code="no-answer", verdict="unknown", waived="false"}', values: 1x20}
      - {series: 'storagectl_disk_finding{instance="n1", disk="b", code="no-answer", verdict="unknown", waived="false"}', values: 1x20}
      - {series: 'storagectl_disk_info{instance="n1", disk="b", virtual="true"}', values: 1x20}
      - {series: 'storagectl_disk_finding{instance="n1", disk="c", code="asleep", verdict="unknown", waived="false"}', values: 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlDiskHealthUnknown
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, disk: a, code: no-answer, verdict: unknown, waived: "false"}
            exp_annotations:
              summary: The disk a on n1 does not report its health.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskhealthunknown

  - name: 60 degrees is hot for a hard drive only
    interval: 1m
    input_series:
      - {series: 'storagectl_disk_temperature_celsius{instance="n1", disk="a"}', values: 60x40}
      - {series: 'storagectl_disk_info{instance="n1", disk="a", type="hdd"}', values: 1x40}
      - {series: 'storagectl_disk_temperature_celsius{instance="n1", disk="b"}', values: 60x40}
      - {series: 'storagectl_disk_info{instance="n1", disk="b", type="nvme"}', values: 1x40}
    alert_rule_test:
      - eval_time: 40m
        alertname: StoragectlDiskHot
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, disk: a}
            exp_annotations:
              summary: The disk a on n1 is at 60 °C.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskhot

  - name: wear, until the finding takes over
    interval: 1m
    input_series:
      - {series: 'storagectl_disk_wear_ratio{instance="n1", disk="a"}', values: 0.9x70}
      - {series: 'storagectl_disk_wear_ratio{instance="n1", disk="b"}', values: 0.89x70}
      - {series: 'storagectl_disk_wear_ratio{instance="n1", disk="c"}', values: 1x70}
      - {series: 'storagectl_disk_finding{instance="n1", disk="c", code="worn-out", verdict="warn", waived="false"}', values: 100x70}
    alert_rule_test:
      - eval_time: 70m
        alertname: StoragectlDiskWearingOut
        exp_alerts:
          - exp_labels: {severity: info, instance: n1, disk: a}
            exp_annotations:
              summary: The disk a on n1 has used 90% of its rated endurance.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskwearingout

  - name: a missing disk
    interval: 1m
    input_series:
      - {series: 'storagectl_recorded_disk_missing{instance="n1", disk="a"}', values: 1x10}
      - {series: 'storagectl_recorded_disk_missing{instance="n1", disk="b"}', values: 0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: StoragectlDiskMissing
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, disk: a}
            exp_annotations:
              summary: The disk a on n1 is in the layout record but not in the machine.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskmissing

  - name: drift
    interval: 1m
    input_series:
      - {series: 'storagectl_layout_drift{instance="n1", disk="a"}', values: 2x20}
      - {series: 'storagectl_layout_drift{instance="n1", disk="b"}', values: 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlLayoutDrift
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, disk: a}
            exp_annotations:
              summary: The disk a on n1 differs from the layout record.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectllayoutdrift

  - name: a degraded array
    interval: 1m
    input_series:
      - {series: 'storagectl_md_degraded{instance="n1", array="md1"}', values: 1x10}
      - {series: 'storagectl_md_degraded{instance="n1", array="md0"}', values: 0x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: StoragectlArrayDegraded
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, array: md1}
            exp_annotations:
              summary: The md array md1 on n1 lacks a disk.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlarraydegraded

  - name: a degraded pool
    interval: 1m
    input_series:
      - {series: 'storagectl_pool_state{instance="n1", pool="primary", state="degraded"}', values: 1x10}
      - {series: 'storagectl_pool_state{instance="n2", pool="primary", state="online"}', values: 1x10}
    alert_rule_test:
      - eval_time: 10m
        alertname: StoragectlPoolUnhealthy
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, pool: primary, state: degraded}
            exp_annotations:
              summary: The ZFS pool primary on n1 is degraded.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolunhealthy

  - name: a source that fails, and a text file that is no longer written
    interval: 1m
    input_series:
      - {series: 'storagectl_source_success{instance="n1", source="md"}', values: 0x80}
      - {series: 'storagectl_source_last_success_timestamp_seconds{instance="n2", source="disks"}', values: 0x80}
      - {series: 'storagectl_source_last_success_timestamp_seconds{instance="n3", source="disks"}', values: 0+60x80}
    alert_rule_test:
      - eval_time: 80m
        alertname: StoragectlMetricsStale
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, source: md}
            exp_annotations:
              summary: storagectl on n1 has no fresh data from its source "md".
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlmetricsstale
          - exp_labels: {severity: warning, instance: n2, source: disks}
            exp_annotations:
              summary: storagectl on n2 has no fresh data from its source "disks".
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlmetricsstale

  - name: one node goes quiet while another is upgraded
    interval: 1m
    input_series:
      - {series: 'storagectl_build_info{instance="n1", version="v1"}', values: 1x5}
      - {series: 'storagectl_build_info{instance="n2", version="v1"}', values: 1x5}
      - {series: 'storagectl_build_info{instance="n2", version="v2"}', values: _x6 1x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: StoragectlMetricsAbsent
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1}
            exp_annotations:
              summary: No disk health metrics arrive from n1.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlmetricsabsent

  - name: no node ever reported
    interval: 1m
    input_series:
      - {series: 'up{instance="n1"}', values: 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlMetricsAbsent
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No disk health metrics arrive from any node.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlmetricsabsent

  - name: a pool that is nearly full, has errors, or has lost data
    interval: 1m
    input_series:
      - {series: 'storagectl_pool_size_bytes{instance="n1", pool="primary"}', values: 100x20}
      - {series: 'storagectl_pool_allocated_bytes{instance="n1", pool="primary"}', values: 91x20}
      - {series: 'storagectl_pool_size_bytes{instance="n2", pool="primary"}', values: 100x20}
      - {series: 'storagectl_pool_allocated_bytes{instance="n2", pool="primary"}', values: 89x20}
      - {series: 'storagectl_pool_device_errors_total{instance="n1", pool="primary", type="checksum"}', values: 3x20}
      - {series: 'storagectl_pool_device_errors_total{instance="n1", pool="primary", type="read"}', values: 0x20}
      - {series: 'storagectl_pool_data_errors{instance="n1", pool="primary"}', values: 0x20}
      - {series: 'storagectl_pool_data_errors{instance="n2", pool="primary"}', values: 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: StoragectlPoolAlmostFull
        exp_alerts:
          - exp_labels: {severity: critical, instance: n1, pool: primary}
            exp_annotations:
              summary: The ZFS pool primary on n1 is 91% full.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolalmostfull
      - eval_time: 20m
        alertname: StoragectlPoolDeviceErrors
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, pool: primary, type: checksum}
            exp_annotations:
              summary: The ZFS pool primary on n1 has counted 3 checksum errors.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpooldeviceerrors
      - eval_time: 20m
        alertname: StoragectlPoolDataLost
        exp_alerts:
          - exp_labels: {severity: critical, instance: n2, pool: primary}
            exp_annotations:
              summary: The ZFS pool primary on n2 has data of which no good copy is left.
              runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpooldatalost
