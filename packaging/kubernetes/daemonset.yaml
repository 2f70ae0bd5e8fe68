apiVersion: v1
kind: Namespace
metadata:
  name: storagectl
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: storagectl-exporter
  namespace: storagectl
  labels:
    app.kubernetes.io/name: storagectl-exporter
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: storagectl-exporter
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 25%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: storagectl-exporter
    spec:
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: exporter
          image: registry.example.com/storagectl
          args: [exporter, "--web.listen-address=:9732"]
          ports:
            - {name: metrics, containerPort: 9732}
          readinessProbe:
            tcpSocket: {port: metrics}
          resources:
            requests: {cpu: 5m, memory: 32Mi}
            limits: {memory: 128Mi}
          securityContext:
            # Nothing less lets a container open the node's block devices.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            # The node's own /dev, so that a disk swapped in later appears.
            - {name: dev, mountPath: /dev}
            - {name: udev, mountPath: /run/udev, readOnly: true}
      volumes:
        - {name: dev, hostPath: {path: /dev, type: Directory}}
        - {name: udev, hostPath: {path: /run/udev}}
