# For nfpm. dist.sh sets the variables, and runs it in a folder that holds the sources named here.
name: controlctl
arch: ${ARCH}
version: ${DEB_VERSION}
version_schema: none
section: admin
maintainer: The storagectl authors
homepage: https://github.com/storagectl/storagectl
description: |
  create and look after Kubernetes clusters on Hetzner and Azure
  The operator's side of storagectl. It includes the node agent for amd64 and
  arm64, which it copies to a server to inspect the disks.
recommends: [openssh-client]
umask: 0o022
contents:
  - {src: usr, dst: /usr, type: tree}
