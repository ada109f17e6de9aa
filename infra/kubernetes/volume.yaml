# A claim for the setting `volume: oncolatent-data`. Apply it in the Kubeflow profile's namespace.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: oncolatent-data
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 50Gi}
---
# A new block volume is writable only by root, and Kubeflow cannot set a step's fsGroup.
# Mounting the volume once with fsGroup permanently gives it to the steps' group.
apiVersion: batch/v1
kind: Job
metadata:
  name: oncolatent-data-ownership
spec:
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      # A Kubeflow profile injects Istio's sidecar, with which a job never completes.
      labels: {sidecar.istio.io/inject: "false"}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: check
          image: docker.io/library/busybox:1.37
          command: [test, -w, /data]
          resources:
            limits: {cpu: 100m, memory: 32Mi}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: oncolatent-data}
