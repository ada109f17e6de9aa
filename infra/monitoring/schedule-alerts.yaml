# Prometheus rules for a daily schedule, from `oncolatent monitor`. For a less frequent schedule, raise the two-day threshold.
groups:
  - name: oncolatent-schedule
    rules:
      - alert: OncolatentScheduleStopped
        # A run that finds the release unchanged is a success too.
        expr: time() - (max by (family) (oncolatent_schedule_last_success_timestamp_seconds) > 0) > 2 * 86400 + 12 * 3600
        labels: {severity: critical}
        annotations:
          summary: "No scheduled run of {{ $labels.family }} has succeeded for {{ $value | humanizeDuration }}. A new release would be missed."
      - alert: OncolatentScheduleNeverSucceeded
        expr: max by (family) (max_over_time(oncolatent_schedule_last_success_timestamp_seconds[1h])) == 0
        for: 2d
        labels: {severity: critical}
        annotations:
          summary: "No scheduled run of {{ $labels.family }} has ever succeeded. Is there a schedule, and do its pods start?"
      - alert: OncolatentScheduledRunFailed
        expr: |
          max by (family) (oncolatent_schedule_last_failure_timestamp_seconds)
            > max by (family) (oncolatent_schedule_last_success_timestamp_seconds)
        # A retried step clears the run's failed status.
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The last scheduled run of {{ $labels.family }} failed. Its `error` tag in MLflow says why."
      - alert: OncolatentScheduleUnwatched
        expr: absent(oncolatent_schedule_last_success_timestamp_seconds)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The schedule's monitor is down, or cannot read MLflow.
