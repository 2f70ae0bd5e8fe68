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
  zfsPoolSize: "220"
  cephMinSize: "50"
  osOn: slowest
  zfsOn: auto
  cluster: metal
plan:
  apiVersion: storagectl/v1
  kind: Plan
  digest: sha256:43779b8df284f657246d877e3c4c0119798dd9876165aa4d2cd0f33877dc000d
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
    - role: zfs
      number: 5
      startBytes: 88046829568
      sizeBytes: 236223201280
      guid: b6703c55-98c9-54ef-9dc1-7de284c4579c
      action: create
    - role: ceph
      number: 6
      startBytes: 324271079424
      sizeBytes: 187834564608
      guid: badb61ce-39b4-5963-b0f7-e4fed5ce4510
      action: create
    reasons:
    - 'OS: holds the running root'
    - 'ZFS: fastest type with two disks that fit'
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
    - role: zfs
      number: 5
      startBytes: 88046829568
      sizeBytes: 236223201280
      guid: e3e769de-ce18-5aeb-b5f7-ca6a24b5e0bf
      action: create
    - role: ceph
      number: 6
      startBytes: 324271079424
      sizeBytes: 187834564608
      guid: "6a924770-3a4e-58b5-9149-01ab69b22d2a"
      action: create
    reasons:
    - 'OS: holds the running root'
    - 'ZFS: fastest type with two disks that fit'
    - 'Ceph: the rest of the disk'
  pool:
    name: primary
    action: create
  skipped: []
  refusals: []
  warnings: []
