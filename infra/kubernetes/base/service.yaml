apiVersion: apps/v1
kind: Deployment
metadata:
  name: oncolatent
spec:
  # Omits `replicas`, which would override the autoscaler at each apply.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {app.kubernetes.io/name: oncolatent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: oncolatent}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "3000"}
    spec:
      serviceAccountName: oncolatent
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, runAsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: oncolatent}
      containers:
        - name: service
          image: oncolatent-serving
          args: [bentoml, serve, "service:Oncolatent", --host, 0.0.0.0, --port, "3000"]
          ports:
            - {name: http, containerPort: 3000}
          envFrom:
            - configMapRef: {name: registry}
            - secretRef: {name: mlflow-reader}
          env:
            - name: ONCOLATENT_TOKEN
              valueFrom:
                secretKeyRef: {name: service-token, key: ONCOLATENT_TOKEN}
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi, ephemeral-storage: 4Gi}
          startupProbe:
            httpGet: {path: /livez, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          lifecycle:
            # Proxies keep routing requests to a pod for a few seconds after its termination starts.
            preStop:
              exec: {command: [sleep, "5"]}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: oncolatent
spec:
  selector: {app.kubernetes.io/name: oncolatent}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: oncolatent
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: oncolatent}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: oncolatent
spec:
  maxUnavailable: 1
  # No replica is ready before the first champion, and that must not block a node drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: oncolatent}
