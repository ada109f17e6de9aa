apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
generatorOptions:
  disableNameSuffixHash: true
configMapGenerator:
  - name: oncolatent-alerts
    files: [alerts.yaml, schedule-alerts.yaml]
  - name: oncolatent-dashboard
    files: [oncolatent.json=dashboard.json]
    options:
      # The label that Grafana's sidecar selects.
      labels: {grafana_dashboard: "1"}
