# Prometheus rules for the service. docs/operating.md describes the metrics.
groups:
  - name: oncolatent
    rules:
      - alert: OncolatentDown
        expr: absent(oncolatent_model_info)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is serving a model.
      - alert: OncolatentErrors
        expr: |
          sum by (job) (rate(oncolatent_requests_total{status="500"}[10m]))
            / sum by (job) (rate(oncolatent_requests_total[10m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests fail. See the service's log."
      - alert: OncolatentOverloaded
        expr: |
          sum by (job) (rate(oncolatent_requests_total{status=~"429|503"}[10m]))
            / sum by (job) (rate(oncolatent_requests_total[10m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests are rejected for overload. Add replicas."
      - alert: OncolatentSlow
        # Excludes uploads, clustering and the first map, which normally take seconds.
        expr: |
          histogram_quantile(0.99, sum by (job, route, le) (
            rate(oncolatent_request_seconds_bucket{route=~"(/npy)?/(embed|classify|interpolate)"}[10m])
          )) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The 99th percentile latency of {{ $labels.route }} is {{ $value | humanizeDuration }}."
      - alert: OncolatentChampionBroken
        expr: sum by (job, name) (rate(oncolatent_registry_checks_total{outcome="broken"}[5m])) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The new {{ $labels.name }} cannot be served, so the previous version remains in service. Roll it back."
      - alert: OncolatentRegistryUnreachable
        expr: sum by (job, name) (rate(oncolatent_registry_checks_total{outcome="unreachable"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A promotion or rollback of {{ $labels.name }} would not be detected."
      - alert: OncolatentVersionsDiffer
        expr: count by (job, name) (count by (job, name, version) (oncolatent_model_info)) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Replicas serve different versions of {{ $labels.name }}, whose embeddings are not comparable."
      - alert: OncolatentLowGeneCoverage
        expr: |
          sum by (job, model) (increase(oncolatent_gene_coverage_bucket{le="0.9"}[1h]))
            / (sum by (job, model) (increase(oncolatent_gene_coverage_count[1h])) >= 10) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests lack a tenth of the genes of {{ $labels.model }}."
      - alert: OncolatentInputDrift
        # Without drift, 5% of samples lie above the 95th percentile.
        expr: |
          1 - sum by (job, model) (increase(oncolatent_atypicality_bucket{le="95.0"}[6h]))
            / (sum by (job, model) (increase(oncolatent_atypicality_count[6h])) >= 50) > 0.25
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of samples are atypical for {{ $labels.model }}, where 5% are expected."
