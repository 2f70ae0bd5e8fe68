apiVersion: v2
name: zfs-localpv
version: 2.6.2
description: A stand-in for OpenEBS's chart, which installs nothing. The lab's nodes have no ZFS.
