# MLflow and its artifact store. Restrict it to their IP addresses if you know them.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: to-mlflow
spec:
  podSelector: {}
  policyTypes: [Egress]
  egress:
    - ports: [{port: 443}, {port: 5000}]
