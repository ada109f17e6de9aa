# Input for `promtool test rules`. Its clock starts at 0, so a timestamp of 1 means a run at the start of the test.
rule_files: [../../infra/monitoring/schedule-alerts.yaml]
evaluation_interval: 5m
tests:
  - name: one success and no later runs
    interval: 5m
    input_series:
      - {series: oncolatent_schedule_last_success_timestamp_seconds, values: 1+0x900}
      - {series: oncolatent_schedule_last_failure_timestamp_seconds, values: 0+0x900}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 59h, exp_samples: []}
      - expr: ALERTS
        eval_time: 61h
        exp_samples:
          - {labels: 'ALERTS{alertname="OncolatentScheduleStopped", alertstate="firing", severity="critical"}', value: 1}
  - name: only failures
    interval: 5m
    input_series:
      - {series: oncolatent_schedule_last_success_timestamp_seconds, values: 0+0x900}
      - {series: oncolatent_schedule_last_failure_timestamp_seconds, values: 1+0x900}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 49h
        exp_samples:
          - {labels: '{alertname="OncolatentScheduleNeverSucceeded"}', value: 1}
          - {labels: '{alertname="OncolatentScheduledRunFailed"}', value: 1}
  - name: a failure in one family and a later success in another
    interval: 5m
    input_series:
      - {series: 'oncolatent_schedule_last_success_timestamp_seconds{family="liver"}', values: 1+0x20}
      - {series: 'oncolatent_schedule_last_failure_timestamp_seconds{family="liver"}', values: 2+0x20}
      - {series: 'oncolatent_schedule_last_success_timestamp_seconds{family="oncolatent"}', values: 3+0x20}
    promql_expr_test:
      - expr: count by (alertname, family) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="OncolatentScheduledRunFailed", family="liver"}', value: 1}
  - name: no monitor
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 1h
        exp_samples:
          - {labels: '{alertname="OncolatentScheduleUnwatched"}', value: 1}
