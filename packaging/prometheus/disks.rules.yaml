groups:
  - name: storagectl-disks
    rules:
      - alert: StoragectlDiskFailing
        expr: storagectl_disk_finding{verdict="fail", waived="false"}
        labels: {severity: critical}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} is failing ({{ $labels.code }}).
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskfailing
      - alert: StoragectlDiskWarning
        expr: storagectl_disk_finding{verdict="warn", waived="false"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} needs a look ({{ $labels.code }}).
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskwarning
      - alert: StoragectlDiskErrorsGrowing
        expr: delta(storagectl_disk_finding{code=~".*-sectors|media-errors|grown-defects"}[1d]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} has more {{ $labels.code }} than a day ago.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskerrorsgrowing
      - alert: StoragectlDiskHealthUnknown
        expr: |-
          storagectl_disk_finding{code="no-answer", waived="false"}
          unless on (instance, disk, serial) storagectl_disk_info{virtual="true"}
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} does not report its health.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskhealthunknown
      - alert: StoragectlDiskHot
        expr: |-
          storagectl_disk_temperature_celsius > 70
          or (storagectl_disk_temperature_celsius > 55 and on (instance, disk, serial) storagectl_disk_info{type="hdd"})
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} is at {{ $value }} °C.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskhot
      - alert: StoragectlDiskWearingOut
        expr: |-
          storagectl_disk_wear_ratio >= 0.9
          unless on (instance, disk, serial) storagectl_disk_finding{code="worn-out"}
        for: 1h
        labels: {severity: info}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} has used {{ $value | humanizePercentage }} of its rated endurance.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskwearingout
      - alert: StoragectlDiskMissing
        expr: storagectl_recorded_disk_missing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} is in the layout record but not in the machine.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskmissing
      - alert: StoragectlLayoutDrift
        expr: storagectl_layout_drift > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} differs from the layout record.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectllayoutdrift
      - alert: StoragectlArrayDegraded
        expr: storagectl_md_degraded == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The md array {{ $labels.array }} on {{ $labels.instance }} lacks a disk.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlarraydegraded
      - alert: StoragectlPoolUnhealthy
        expr: storagectl_pool_state{state!="online"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The ZFS pool {{ $labels.pool }} on {{ $labels.instance }} is {{ $labels.state }}.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolunhealthy
      - alert: StoragectlMetricsStale
        expr: |-
          storagectl_source_success == 0
          or time() - storagectl_source_last_success_timestamp_seconds > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: storagectl on {{ $labels.instance }} has no fresh data from its source "{{ $labels.source }}".
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlmetricsstale
      - alert: StoragectlMetricsAbsent
        expr: |-
          absent(storagectl_build_info)
          or (
            group by (instance) (last_over_time(storagectl_build_info[1d]))
            unless on (instance) storagectl_build_info
          )
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No disk health metrics arrive from {{ or $labels.instance "any node" }}.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlmetricsabsent
