apiVersion: storagectl/v1
kind: Report
agentVersion: devel
inventory:
  firmware: bios
  nicMbps: 1000
  disks:
  - name: nvme0n1
    wwn: eui.0025388b11000001
    serial: NV1
    model: Example NVMe 512GB
    type: nvme
    transport: nvme
    sizeBytes: 512110190592
    sectorSize: 512
    virtual: true
    root: true
    table: mbr
    partitions:
    - number: 1
      startBytes: 1048576
      sizeBytes: 536870912
      type: "0xfd"
      signatures:
      - kind: vfat
        offsetBytes: 1048658
        startBytes: 1048576
    - number: 2
      startBytes: 537919488
      sizeBytes: 1073741824
      type: "0xfd"
      signatures:
      - kind: linux_raid_member
        offsetBytes: 537923584
        startBytes: 537919488
    - number: 3
      startBytes: 1611661312
      sizeBytes: 85899345920
      type: "0xfd"
      signatures:
      - kind: linux_raid_member
        offsetBytes: 1611665408
        startBytes: 1611661312
    signatures: []
  - name: nvme1n1
    wwn: eui.0025388b11000002
    serial: NV2
    model: Example NVMe 512GB
    type: nvme
    transport: nvme
    sizeBytes: 512110190592
    sectorSize: 512
    virtual: true
    root: true
    table: mbr
    partitions:
    - number: 1
      startBytes: 1048576
      sizeBytes: 536870912
      type: "0xfd"
      signatures:
      - kind: vfat
        offsetBytes: 1048658
        startBytes: 1048576
    - number: 2
      startBytes: 537919488
      sizeBytes: 1073741824
      type: "0xfd"
      signatures:
      - kind: linux_raid_member
        offsetBytes: 537923584
        startBytes: 537919488
    - number: 3
      startBytes: 1611661312
      sizeBytes: 85899345920
      type: "0xfd"
      signatures:
      - kind: linux_raid_member
        offsetBytes: 1611665408
        startBytes: 1611661312
    signatures: []
  skipped: []
health:
- name: nvme0n1
  wwn: eui.0025388b11000001
  serial: NV1
  model: Example NVMe 512GB
  type: nvme
  virtual: true
  verdict: unknown
  caphRejects: true
  findings:
  - code: no-answer
    severity: unknown
    message: an image has no health data unless machine.yaml names a capture as "smart"
    value: 1
- name: nvme1n1
  wwn: eui.0025388b11000002
  serial: NV2
  model: Example NVMe 512GB
  type: nvme
  virtual: true
  verdict: unknown
  caphRejects: true
  findings:
  - code: no-answer
    severity: unknown
    message: an image has no health data unless machine.yaml names a capture as "smart"
    value: 1
policy:
  osSize: "80"
  zfsPoolSize: "0"
  cephMinSize: "50"
  osOn: slowest
  zfsOn: auto
  cluster: metal
plan:
  apiVersion: storagectl/v1
  kind: Plan
  digest: sha256:f8e1cea7d7763ddc530b4d93b473ae458a8df60e1e70d26784e7de1e4a2d1e6c
  cluster: metal
  osDisks:
  - eui.0025388b11000001
  - eui.0025388b11000002
  osInstalled: true
  disks:
  - id: eui.0025388b11000001
    name: nvme0n1
    wwn: eui.0025388b11000001
    serial: NV1
    model: Example NVMe 512GB
    type: nvme
    sizeBytes: 512110190592
    table: mbr
    osBytes: 87511007232
    partitions:
    - role: ceph
      number: 6
      startBytes: 88046829568
      sizeBytes: 424058814464
      guid: df21e299-173e-5a31-85f2-afae6e5d0aac
      action: create
    reasons:
    - 'OS: holds the running root'
    - 'Ceph: the rest of the disk'
  - id: eui.0025388b11000002
    name: nvme1n1
    wwn: eui.0025388b11000002
    serial: NV2
    model: Example NVMe 512GB
    type: nvme
    sizeBytes: 512110190592
    table: mbr
    osBytes: 87511007232
    partitions:
    - role: ceph
      number: 6
      startBytes: 88046829568
      sizeBytes: 424058814464
      guid: "0fb1d32e-c760-5d69-813f-48d1a13efb90"
      action: create
    reasons:
    - 'OS: holds the running root'
    - 'Ceph: the rest of the disk'
  skipped: []
  refusals: []
  warnings: []
