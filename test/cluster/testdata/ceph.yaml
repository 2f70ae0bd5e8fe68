# Stands in for Rook with one OSD on acme-node-0. Its state is in /var/lib/ceph on the master: the file "sick" makes it unhealthy,
# "noout" is the flag, and "calls" is what was asked.
apiVersion: v1
kind: Namespace
metadata: {name: rook-ceph}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rook-ceph-osd-0, namespace: rook-ceph, labels: {app: rook-ceph-osd, ceph_daemon_id: "0"}}
spec:
  replicas: 0
  selector: {matchLabels: {app: rook-ceph-osd}}
  template:
    metadata: {labels: {app: rook-ceph-osd}}
    spec: {nodeSelector: {kubernetes.io/hostname: acme-node-0}, containers: [{name: osd, image: none}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ceph, namespace: rook-ceph}
data:
  ceph: |
    #!/bin/sh -e
    cd /state
    [ "$1" = --conf=/var/lib/rook/rook-ceph/rook-ceph.config ] || { echo "no monitors specified to connect to" >&2; exit 1; }
    shift 2
    echo "$*" >>calls
    case "$*" in
    "health --format=json")
      checks=
      [ ! -e noout ] || checks='"OSDMAP_FLAGS": {"summary": {"message": "noout flag(s) set"}, "muted": false}'
      [ ! -e sick ] || checks="${checks:+$checks, }"'"PG_DEGRADED": {"summary": {"message": "Degraded data redundancy"}, "muted": false}'
      echo "{\"status\": \"HEALTH_$([ -z "$checks" ] && echo OK || echo WARN)\", \"checks\": {$checks}}" ;;
    "osd dump --format=json") echo "{\"flags\": \"$([ ! -e noout ] || echo noout,)sortbitwise\"}" ;;
    "osd set noout") : >noout ;;
    "osd unset noout") busybox rm -f noout ;;
    "osd ok-to-stop 0") echo "Error EBUSY: unsafe to stop osd(s) at this time (1 PGs are or would become offline)" >&2; exit 16 ;;
    *) echo "Error EINVAL: invalid command" >&2; exit 22 ;;
    esac
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: rook-ceph-operator, namespace: rook-ceph}
spec:
  selector: {matchLabels: {app: rook-ceph-operator}}
  template:
    metadata: {labels: {app: rook-ceph-operator}}
    spec:
      nodeSelector: {kubernetes.io/hostname: acme-master-0}
      tolerations: [{operator: Exists}]
      containers:
        - name: operator
          image: registry.example.com/lab/web:1
          volumeMounts: [{name: program, mountPath: /usr/local/bin}, {name: state, mountPath: /state}]
      volumes:
        - {name: program, configMap: {name: ceph, defaultMode: 0755}}
        - {name: state, hostPath: {path: /var/lib/ceph, type: DirectoryOrCreate}}
