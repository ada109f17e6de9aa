# The service alone, following an MLflow that you run. Set its URL and your image.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: oncolatent
resources:
  - ../../base
  - network.yaml
images:
  - {name: oncolatent-serving, newName: registry.example/oncolatent-serving, newTag: 0.2.0}
configMapGenerator:
  - name: registry
    behavior: merge
    literals:
      - MLFLOW_TRACKING_URI=https://mlflow.example
