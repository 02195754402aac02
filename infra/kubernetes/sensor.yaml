# The sensor on every node. It needs the image of infra/Dockerfile in your registry, and your configuration:
#   kubectl create configmap wanledger --from-file=wanledger.toml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: wanledger-sensor
spec:
  selector:
    matchLabels: { app.kubernetes.io/name: wanledger-sensor }
  template:
    metadata:
      labels: { app.kubernetes.io/name: wanledger-sensor }
    spec:
      # For the node's own name and addresses, and its processes.
      hostNetwork: true
      hostPID: true
      dnsPolicy: ClusterFirstWithHostNet
      automountServiceAccountToken: false
      priorityClassName: system-node-critical
      nodeSelector: { kubernetes.io/os: linux }
      tolerations: [{ operator: Exists }]
      containers:
        - name: sensor
          image: wanledger:0.1.0
          args: [sensor, --cgroup, /host/cgroup, --listen, "127.0.0.1:9471"]
          envFrom: [{ secretRef: { name: wanledger, optional: true } }]
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            # SYS_ADMIN is only for the NFS sensor.
            capabilities: { drop: [ALL], add: [BPF, PERFMON, NET_ADMIN, SYS_ADMIN] }
          resources:
            requests: { cpu: 10m, memory: 96Mi }
            # The kernel's maps count too.
            limits: { memory: 512Mi }
          livenessProbe:
            httpGet: { host: 127.0.0.1, port: 9471, path: /healthz }
            initialDelaySeconds: 30
          volumeMounts:
            - { name: config, mountPath: /etc/wanledger, readOnly: true }
            - { name: spool, mountPath: /var/lib/wanledger }
            # Writable only so that the self-test's process can join the watched cgroup.
            - { name: cgroup, mountPath: /host/cgroup }
            - { name: pods, mountPath: /var/log/pods, readOnly: true }
            - { name: users, mountPath: /etc/passwd, readOnly: true }
      volumes:
        - { name: config, configMap: { name: wanledger } }
        - { name: spool, hostPath: { path: /var/lib/wanledger-sensor, type: DirectoryOrCreate } }
        - { name: cgroup, hostPath: { path: /sys/fs/cgroup, type: Directory } }
        - { name: pods, hostPath: { path: /var/log/pods, type: Directory } }
        - { name: users, hostPath: { path: /etc/passwd, type: File } }
