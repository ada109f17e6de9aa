apiVersion: apps/v1
kind: Deployment
metadata:
  name: monitor
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: oncolatent-monitor}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oncolatent-monitor}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9400"}
    spec:
      serviceAccountName: oncolatent
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: monitor
          image: oncolatent-serving
          args: [oncolatent, monitor, --host, 0.0.0.0, --port, "9400"]
          ports:
            - {name: http, containerPort: 9400}
          envFrom:
            - configMapRef: {name: registry}
            - secretRef: {name: mlflow-reader}
          resources:
            requests: {cpu: 10m, memory: 256Mi}
            limits: {cpu: "1", memory: 512Mi}
          readinessProbe:
            tcpSocket: {port: http}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
