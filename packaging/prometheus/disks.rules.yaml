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
      - alert: StoragectlDiskBadSectorsGrowing
        expr: |-
          storagectl_disk_pending_sectors - min_over_time(storagectl_disk_pending_sectors[7d]) >= 10
          or storagectl_disk_uncorrectable_sectors - min_over_time(storagectl_disk_uncorrectable_sectors[7d]) >= 10
          or storagectl_disk_reallocated_sectors - min_over_time(storagectl_disk_reallocated_sectors[7d]) >= 10
          or storagectl_disk_grown_defects - min_over_time(storagectl_disk_grown_defects[7d]) >= 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} has gained {{ $value }} bad sectors within a week.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskbadsectorsgrowing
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
      # Wear moves in whole percents, and a line fitted to one step of a young series would cry wolf.
      - alert: StoragectlDiskWearsOutSoon
        expr: |-
          storagectl_disk_wear_ratio < 1
          and storagectl_disk_wear_ratio + 2 * (storagectl_disk_wear_ratio - min_over_time(storagectl_disk_wear_ratio[14d])) >= 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The disk {{ $labels.disk }} on {{ $labels.instance }} will use up its rated endurance within four weeks at this rate.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectldiskwearsoutsoon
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
      - alert: StoragectlPoolFillingUp
        expr: |-
          storagectl_pool_allocated_bytes / storagectl_pool_size_bytes > 0.5
          and predict_linear(storagectl_pool_allocated_bytes[2d], 7 * 86400) > 0.95 * storagectl_pool_size_bytes
        for: 3h
        labels: {severity: warning}
        annotations:
          summary: The ZFS pool {{ $labels.pool }} on {{ $labels.instance }} will be full within a week at this rate.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolfillingup
      - alert: StoragectlPoolAlmostFull
        expr: storagectl_pool_allocated_bytes / storagectl_pool_size_bytes > 0.9
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The ZFS pool {{ $labels.pool }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolalmostfull
      - alert: StoragectlPoolDeviceErrors
        expr: storagectl_pool_device_errors_total > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The ZFS pool {{ $labels.pool }} on {{ $labels.instance }} has counted {{ $value }} {{ $labels.type }} errors.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpooldeviceerrors
      - alert: StoragectlPoolDataLost
        expr: storagectl_pool_data_errors > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The ZFS pool {{ $labels.pool }} on {{ $labels.instance }} has data of which no good copy is left.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpooldatalost
      - alert: StoragectlPoolScrubOverdue
        expr: |-
          time() - (storagectl_pool_last_scrub_timestamp_seconds > 0) > 45 * 86400
          unless storagectl_pool_scanning == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The ZFS pool {{ $labels.pool }} on {{ $labels.instance }} has not been scrubbed for 45 days.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolscruboverdue
      - alert: StoragectlPoolScrubOverdue
        expr: storagectl_pool_last_scrub_timestamp_seconds == 0
        for: 45d
        labels: {severity: info}
        annotations:
          summary: The ZFS pool {{ $labels.pool }} on {{ $labels.instance }} has no scrub on record.
          runbook_url: https://github.com/storagectl/storagectl/blob/main/docs/runbooks.md#storagectlpoolscruboverdue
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
