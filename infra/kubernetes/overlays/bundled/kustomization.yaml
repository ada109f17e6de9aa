# The service, MLflow and PostgreSQL. Set your bucket, and the images that `make push` printed.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: oncolatent
resources:
  - ../../base
  - ../../mlflow
  - ../../postgres
images:
  - {name: oncolatent-serving, newName: registry.example/oncolatent-serving, newTag: 0.2.0}
  - {name: oncolatent-mlflow, newName: registry.example/oncolatent-mlflow, newTag: 0.2.0}
configMapGenerator:
  - name: mlflow
    behavior: merge
    literals:
      - MLFLOW_ARTIFACTS_DESTINATION=s3://BUCKET/mlflow
