# For nfpm. dist.sh sets the variables, and runs it in a folder that holds the sources named here.
name: storagectl
arch: ${ARCH}
version: ${DEB_VERSION}
version_schema: none
section: admin
maintainer: The storagectl authors
homepage: https://github.com/storagectl/storagectl
description: |
  plan, carve and watch the disks of a Kubernetes node
  Divides a server's disks among the OS, ZFS and Ceph, brings them back after
  a re-image, judges their health and exports it to Prometheus.
suggests: [zfsutils-linux, mdadm]
umask: 0o022
contents:
  - {src: usr, dst: /usr, type: tree}
  - {src: packaging/systemd/storagectl-exporter.service, dst: /lib/systemd/system/}
  - {src: packaging/systemd/storagectl-exporter.default, dst: /etc/default/storagectl-exporter, type: config}
  - {src: packaging/prometheus/*.rules.yaml, dst: /usr/share/storagectl/prometheus/}
  - {src: packaging/grafana/*.json, dst: /usr/share/storagectl/grafana/}
scripts:
  postinstall: packaging/deb/postinst
  preremove: packaging/deb/prerm
