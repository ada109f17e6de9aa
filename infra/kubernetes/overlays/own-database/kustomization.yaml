# The service and MLflow, on a PostgreSQL that you run. Set its host, your bucket and your images.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: oncolatent
resources:
  - ../../base
  - ../../mlflow
images:
  - {name: oncolatent-serving, newName: registry.example/oncolatent-serving, newTag: 0.2.0}
  - {name: oncolatent-mlflow, newName: registry.example/oncolatent-mlflow, newTag: 0.2.0}
configMapGenerator:
  - name: mlflow
    behavior: merge
    literals:
      - MLFLOW_ARTIFACTS_DESTINATION=s3://BUCKET/mlflow
      - PGHOST=postgres.example
      - PGDATABASE=mlflow
      - PGUSER=mlflow
