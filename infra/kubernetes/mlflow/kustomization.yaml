# MLflow on PostgreSQL. It proxies artifacts to and from S3, so that the service needs no credentials for the bucket.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - mlflow.yaml
  - network.yaml
configMapGenerator:
  - name: mlflow
    literals:
      - PGHOST=postgres
      - MLFLOW_SERVER_ALLOWED_HOSTS=mlflow:*,mlflow.*.svc:*,mlflow.*.svc.cluster.local:*,localhost:*,127.0.0.1:*
