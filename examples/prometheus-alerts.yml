# Alert rules for the metrics of `leakscan watch --metrics`. Add this file to `rule_files` in prometheus.yml.
groups:
  - name: leakscan
    rules:
      # The verdict already rests on a trend, so there is no `for`. Add one to sit out caches that fill early.
      - alert: LeakscanGrowing
        expr: leakscan_growth_bytes_per_second and leakscan_growing == 1 and leakscan_running == 1
        labels:
          severity: warning
        annotations:
          summary: "The job at {{ $labels.instance }} grows by {{ $value | humanize1024 }}B a second."
          description: "For the line, see leakscan_line_growth_bytes_per_second, or run leakscan report."

      - alert: LeakscanNearLimit
        expr: leakscan_seconds_to_limit < 3600 and leakscan_running == 1
        labels:
          severity: critical
        annotations:
          summary: "The job at {{ $labels.instance }} reaches its memory limit in about {{ $value | humanizeDuration }}."

      # A sudden rise can reach the limit before it shows a trend.
      - alert: LeakscanAlmostFull
        expr: >-
          leakscan_limit_used_ratio > 0.9 and leakscan_running == 1
          unless ignoring (verdict) leakscan_verdict{verdict="stable"} == 1
        labels:
          severity: critical
        annotations:
          summary: "The job at {{ $labels.instance }} holds {{ $value | humanizePercentage }} of its memory limit."

      # A trace gets a record at least every two minutes.
      - alert: LeakscanNotRecording
        expr: >-
          time() - leakscan_last_record_timestamp_seconds > 600
          and leakscan_complete == 0
        labels:
          severity: warning
        annotations:
          summary: "The job at {{ $labels.instance }} has recorded nothing for {{ $value | humanizeDuration }}."
          description: "Its other metrics are that old. The job or its collector was suspended or killed."
