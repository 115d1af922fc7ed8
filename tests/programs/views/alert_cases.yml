# For `promtool test rules`: which of the shipped alerts fire for which jobs.
rule_files: [../../../examples/prometheus-alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'leakscan_running{instance="leaking"}', values: 1x20 }
      - { series: 'leakscan_growing{instance="leaking"}', values: 1x20 }
      - { series: 'leakscan_growth_bytes_per_second{instance="leaking"}', values: 2048x20 }
      - { series: 'leakscan_seconds_to_limit{instance="leaking"}', values: 4000-60x20 }
      - { series: 'leakscan_complete{instance="leaking"}', values: 0x20 }
      - { series: 'leakscan_last_record_timestamp_seconds{instance="leaking"}', values: 0+60x20 }

      - { series: 'leakscan_running{instance="ended"}', values: 0x20 }
      - { series: 'leakscan_growing{instance="ended"}', values: 1x20 }
      - { series: 'leakscan_growth_bytes_per_second{instance="ended"}', values: 2048x20 }
      - { series: 'leakscan_seconds_to_limit{instance="ended"}', values: 5x20 }
      - { series: 'leakscan_complete{instance="ended"}', values: 1x20 }
      - { series: 'leakscan_last_record_timestamp_seconds{instance="ended"}', values: 0x20 }

      - { series: 'leakscan_running{instance="large"}', values: 1x20 }
      - { series: 'leakscan_limit_used_ratio{instance="large"}', values: 0.95x20 }
      - { series: 'leakscan_verdict{instance="large", verdict="stable"}', values: 1x20 }

      - { series: 'leakscan_running{instance="sudden"}', values: 1x20 }
      - { series: 'leakscan_limit_used_ratio{instance="sudden"}', values: 0.95x20 }
      - { series: 'leakscan_verdict{instance="sudden", verdict="stable"}', values: 1x5 0x14 }

      - { series: 'leakscan_complete{instance="silent"}', values: 0x20 }
      - { series: 'leakscan_last_record_timestamp_seconds{instance="silent"}', values: 0x20 }
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS)
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="LeakscanGrowing", instance="leaking"}', value: 1 }
      - expr: count by (alertname, instance) (ALERTS)
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="LeakscanGrowing", instance="leaking"}', value: 1 }
          - { labels: '{alertname="LeakscanNearLimit", instance="leaking"}', value: 1 }
          - { labels: '{alertname="LeakscanAlmostFull", instance="sudden"}', value: 1 }
          - { labels: '{alertname="LeakscanNotRecording", instance="silent"}', value: 1 }
