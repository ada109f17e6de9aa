apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: mlflow
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: mlflow}
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchExpressions:
              - {key: app.kubernetes.io/name, operator: In, values: [oncolatent, oncolatent-monitor]}
        # One entry, so both selectors must match: a step's pod, in a namespace that an administrator has labeled.
        - namespaceSelector:
            matchLabels: {oncolatent/pipelines: "true"}
          podSelector:
            matchLabels: {app.kubernetes.io/name: oncolatent-step}
      ports:
        - port: http
  egress:
    # PostgreSQL; S3 over TLS; and the ports of MinIO and SeaweedFS.
    - ports: [{port: 5432}, {port: 443}, {port: 9000}, {port: 8333}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-mlflow
spec:
  podSelector:
    matchExpressions:
      - {key: app.kubernetes.io/name, operator: In, values: [oncolatent, oncolatent-monitor]}
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: {app.kubernetes.io/name: mlflow}
      ports:
        - port: 5000
