# For `oncolatent submit --config` and `oncolatent schedule --config`. docs/cluster.md lists all settings.
host: https://kubeflow.example/pipeline
namespace: research
service_account: default-editor

# As `make push` prints it, with its digest. On a cluster without GPUs: oncolatent-cpu, and `gpus: 0`.
image: registry.example/oncolatent-cuda:0.2.0
gpus: 1
gpu_selector:
  nvidia.com/gpu.present: "true"

mlflow_uri: http://mlflow.oncolatent.svc.cluster.local:5000
dvc_remote: s3://BUCKET/dvc
secrets:
  oncolatent: [MLFLOW_TRACKING_USERNAME, MLFLOW_TRACKING_PASSWORD, AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY]

parameters:
  source: gdc
