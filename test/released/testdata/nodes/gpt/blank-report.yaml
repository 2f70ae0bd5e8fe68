apiVersion: storagectl/v1
kind: Report
agentVersion: devel
inventory:
  firmware: uefi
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
    table: none
    partitions: []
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
    table: none
    partitions: []
    signatures: []
  - name: sda
    wwn: "0x5000c500a0000001"
    serial: HD1
    model: Example HDD 4TB
    type: hdd
    transport: sata
    sizeBytes: 4000787030016
    sectorSize: 512
    virtual: true
    root: true
    table: gpt
    partitions:
    - number: 1
      startBytes: 2097152
      sizeBytes: 536870912
      type: c12a7328-f81f-11d2-ba4b-00a0c93ec93b
      guid: "422e5352-29c0-4b75-bca5-d54f1bf33b01"
      signatures:
      - kind: vfat
        offsetBytes: 2097234
        startBytes: 2097152
    - number: 2
      startBytes: 538968064
      sizeBytes: 1073741824
      type: a19d880f-05fc-4d3b-a006-743f0f84911e
      guid: "8fd4e49f-3071-498e-af5f-e245a5cb43ef"
      signatures:
      - kind: linux_raid_member
        offsetBytes: 538972160
        startBytes: 538968064
    - number: 3
      startBytes: 1612709888
      sizeBytes: 85899345920
      type: a19d880f-05fc-4d3b-a006-743f0f84911e
      guid: cd78ca21-3ffd-486c-9933-a3e770d8a69b
      signatures:
      - kind: linux_raid_member
        offsetBytes: 1612713984
        startBytes: 1612709888
    signatures: []
  - name: sdb
    wwn: "0x5000c500a0000002"
    serial: HD2
    model: Example HDD 4TB
    type: hdd
    transport: sata
    sizeBytes: 4000787030016
    sectorSize: 512
    virtual: true
    root: true
    table: gpt
    partitions:
    - number: 1
      startBytes: 2097152
      sizeBytes: 536870912
      type: c12a7328-f81f-11d2-ba4b-00a0c93ec93b
      guid: "454fa2b7-7636-44df-bf05-655237f361f7"
      signatures:
      - kind: vfat
        offsetBytes: 2097234
        startBytes: 2097152
    - number: 2
      startBytes: 538968064
      sizeBytes: 1073741824
      type: a19d880f-05fc-4d3b-a006-743f0f84911e
      guid: "8c2eb714-90f5-490b-8080-324950b01175"
      signatures:
      - kind: linux_raid_member
        offsetBytes: 538972160
        startBytes: 538968064
    - number: 3
      startBytes: 1612709888
      sizeBytes: 85899345920
      type: a19d880f-05fc-4d3b-a006-743f0f84911e
      guid: "4d6a37d1-e5c0-4bbb-b1a4-50c9d83854de"
      signatures:
      - kind: linux_raid_member
        offsetBytes: 1612713984
        startBytes: 1612709888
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
- name: sda
  wwn: "0x5000c500a0000001"
  serial: HD1
  model: Example HDD 4TB
  type: hdd
  virtual: true
  verdict: unknown
  caphRejects: true
  findings:
  - code: no-answer
    severity: unknown
    message: an image has no health data unless machine.yaml names a capture as "smart"
    value: 1
- name: sdb
  wwn: "0x5000c500a0000002"
  serial: HD2
  model: Example HDD 4TB
  type: hdd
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
  digest: sha256:2101656745a6a9587dbc255b894087c355c577c3f02699d20bfbdb010174f470
  cluster: metal
  osDisks:
  - "0x5000c500a0000001"
  - "0x5000c500a0000002"
  osInstalled: true
  disks:
  - id: eui.0025388b11000001
    name: nvme0n1
    wwn: eui.0025388b11000001
    serial: NV1
    model: Example NVMe 512GB
    type: nvme
    sizeBytes: 512110190592
    table: gpt
    partitions:
    - role: zfs
      number: 5
      startBytes: 1048576
      sizeBytes: 236223201280
      guid: "8415eb00-918e-51a0-97fb-54a0590b323f"
      action: create
    - role: ceph
      number: 6
      startBytes: 236225298432
      sizeBytes: 275880345600
      guid: "06f01320-3707-538b-86f3-c761117d3d55"
      action: create
    reasons:
    - 'ZFS: fastest type with two disks that fit'
    - 'Ceph: the rest of the disk'
  - id: eui.0025388b11000002
    name: nvme1n1
    wwn: eui.0025388b11000002
    serial: NV2
    model: Example NVMe 512GB
    type: nvme
    sizeBytes: 512110190592
    table: gpt
    partitions:
    - role: zfs
      number: 5
      startBytes: 1048576
      sizeBytes: 236223201280
      guid: f5c3a2fa-a1d3-5c5e-a1c2-04404fff9b5d
      action: create
    - role: ceph
      number: 6
      startBytes: 236225298432
      sizeBytes: 275880345600
      guid: fa3c2c86-d0e6-569f-96d8-f7918d9a1381
      action: create
    reasons:
    - 'ZFS: fastest type with two disks that fit'
    - 'Ceph: the rest of the disk'
  - id: "0x5000c500a0000001"
    name: sda
    wwn: "0x5000c500a0000001"
    serial: HD1
    model: Example HDD 4TB
    type: hdd
    sizeBytes: 4000787030016
    table: gpt
    osBytes: 87512055808
    partitions:
    - role: ceph
      number: 6
      startBytes: 88046829568
      sizeBytes: 3912735129600
      guid: "5549514f-dc87-5f8d-8d69-eea4f6aac58f"
      action: create
    reasons:
    - 'OS: holds the running root'
    - 'Ceph: the rest of the disk'
  - id: "0x5000c500a0000002"
    name: sdb
    wwn: "0x5000c500a0000002"
    serial: HD2
    model: Example HDD 4TB
    type: hdd
    sizeBytes: 4000787030016
    table: gpt
    osBytes: 87512055808
    partitions:
    - role: ceph
      number: 6
      startBytes: 88046829568
      sizeBytes: 3912735129600
      guid: d16662a4-76a5-5ba9-ae5e-c92cb7974a49
      action: create
    reasons:
    - 'OS: holds the running root'
    - 'Ceph: the rest of the disk'
  pool:
    name: primary
    action: create
  skipped: []
  refusals: []
  warnings: []
