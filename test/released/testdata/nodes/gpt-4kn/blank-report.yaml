apiVersion: storagectl/v1
kind: Report
agentVersion: devel
inventory:
  firmware: bios
  nicMbps: 1000
  disks:
  - name: sda
    wwn: "0x5000c500a0000001"
    serial: HD1
    model: Example HDD 4TB
    type: hdd
    transport: sata
    sizeBytes: 4000787030016
    sectorSize: 4096
    virtual: true
    root: true
    table: gpt
    partitions:
    - number: 1
      startBytes: 2097152
      sizeBytes: 536870912
      type: c12a7328-f81f-11d2-ba4b-00a0c93ec93b
      guid: "33f1edbc-31a1-49bd-9d64-e160e2777bcb"
      signatures:
      - kind: vfat
        offsetBytes: 2097234
        startBytes: 2097152
    - number: 2
      startBytes: 538968064
      sizeBytes: 1073741824
      type: a19d880f-05fc-4d3b-a006-743f0f84911e
      guid: cc2fc89b-2edb-4c5c-9002-4ced2865da99
      signatures:
      - kind: linux_raid_member
        offsetBytes: 538972160
        startBytes: 538968064
    - number: 3
      startBytes: 1612709888
      sizeBytes: 85899345920
      type: a19d880f-05fc-4d3b-a006-743f0f84911e
      guid: e8b66934-4a63-48f9-8973-93d7b3f4e29c
      signatures:
      - kind: linux_raid_member
        offsetBytes: 1612713984
        startBytes: 1612709888
    - number: 4
      startBytes: 1048576
      sizeBytes: 1048576
      type: "21686148-6449-6e6f-744e-656564454649"
      guid: "07bfcdf0-3eb7-4595-8dc1-69420646e12e"
    signatures: []
  - name: sdb
    wwn: "0x5000c500a0000002"
    serial: HD2
    model: Example HDD 4TB
    type: hdd
    transport: sata
    sizeBytes: 4000787030016
    sectorSize: 4096
    virtual: true
    root: true
    table: gpt
    partitions:
    - number: 1
      startBytes: 2097152
      sizeBytes: 536870912
      type: c12a7328-f81f-11d2-ba4b-00a0c93ec93b
      guid: f01c5aeb-f9d4-4eca-85b9-9bc1628db9ea
      signatures:
      - kind: vfat
        offsetBytes: 2097234
        startBytes: 2097152
    - number: 2
      startBytes: 538968064
      sizeBytes: 1073741824
      type: a19d880f-05fc-4d3b-a006-743f0f84911e
      guid: "77b06a0c-f461-4122-9589-c88972753963"
      signatures:
      - kind: linux_raid_member
        offsetBytes: 538972160
        startBytes: 538968064
    - number: 3
      startBytes: 1612709888
      sizeBytes: 85899345920
      type: a19d880f-05fc-4d3b-a006-743f0f84911e
      guid: e38e7b4c-2e20-46ae-85a9-af02fe80c9b8
      signatures:
      - kind: linux_raid_member
        offsetBytes: 1612713984
        startBytes: 1612709888
    - number: 4
      startBytes: 1048576
      sizeBytes: 1048576
      type: "21686148-6449-6e6f-744e-656564454649"
      guid: "72c05ac1-07ce-4d5a-ac42-d7abc8a4a5d1"
    signatures: []
  skipped: []
health:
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
  digest: sha256:059eeacf33632ab787ed7af37f424b6d409cfeb3c65084cf85793234cf0e6b8b
  cluster: metal
  osDisks:
  - "0x5000c500a0000001"
  - "0x5000c500a0000002"
  osInstalled: true
  disks:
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
    - role: zfs
      number: 5
      startBytes: 88046829568
      sizeBytes: 236223201280
      guid: d7e872fe-102f-566d-9d62-735f6368aa33
      action: create
    - role: ceph
      number: 6
      startBytes: 324271079424
      sizeBytes: 3676510879744
      guid: "92f3f79b-a0d2-5482-9af3-c9cf3a6cb9d2"
      action: create
    reasons:
    - 'OS: holds the running root'
    - 'ZFS: fastest type with two disks that fit'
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
    - role: zfs
      number: 5
      startBytes: 88046829568
      sizeBytes: 236223201280
      guid: "9b519bdc-ae86-5a32-bd94-af335e7e8347"
      action: create
    - role: ceph
      number: 6
      startBytes: 324271079424
      sizeBytes: 3676510879744
      guid: c2128c65-a3f8-5701-aea3-1a7ebc4b0f88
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
  warnings:
  - disk 0x5000c500a0000001 (sda) has 4096-byte sectors, which installimage does not support for an OS disk
  - disk 0x5000c500a0000002 (sdb) has 4096-byte sectors, which installimage does not support for an OS disk
