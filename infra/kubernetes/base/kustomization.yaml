# The service, the schedule's monitor, and the alerts. An overlay sets MLflow's URL.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: oncolatent
resources:
  - namespace.yaml
  - service.yaml
  - monitor.yaml
  - network.yaml
  - ../../monitoring
configMapGenerator:
  - name: registry
    literals:
      - MLFLOW_TRACKING_URI=http://mlflow:5000
      # Otherwise MLflow redirects the client to the bucket, which the network policies block.
      - MLFLOW_ENABLE_PROXY_MULTIPART_DOWNLOAD=false
