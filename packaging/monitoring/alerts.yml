# Alerts for Spillway's servers, scraped under job_name: spillway.
groups:
  - name: spillway
    rules:
      - alert: SpillwayServerDown
        expr: up{job="spillway"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer. See 'spillway status'."

      - alert: SpillwayServerRestarting
        expr: changes(spillway_start_time_seconds[30m]) > 2
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.server }} started {{ $value }} times in 30 minutes. See its log."

      - alert: SpillwayServerAiling
        expr: spillway_ailing == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.server }} is {{ $labels.ailment }}. Check its storage."

      - alert: SpillwayRequestsFailing
        expr: rate(spillway_request_failures_total[5m]) > 0.1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Requests at {{ $labels.server }} meet I/O errors or a lack of room."

      - alert: SpillwayMetadataSlow
        expr: >
          histogram_quantile(0.99, rate(spillway_service_seconds_bucket{class="metadata"}[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "One metadata request in a hundred takes over 0.5 s at {{ $labels.server }}."

      - alert: SpillwayRequestsQueueing
        expr: >
          sum without (class) (rate(spillway_queue_wait_seconds_sum[5m]))
          / sum without (class) (rate(spillway_queue_wait_seconds_count[5m])) > 0.1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Requests wait at {{ $labels.server }}: it is busy, or a job is at its limit."

      - alert: SpillwayMetadataStorm
        expr: sum by (job_id, uid) (rate(spillway_job_metadata_ops_total[5m])) > 50000
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "Job {{ $labels.job_id }} floods the servers with metadata. See 'spillway report'."

      - alert: SpillwayRecordsNotSaved
        expr: increase(spillway_record_save_failures_total[15m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.server }} can't save job records. Check its state_dir."

      - alert: SpillwayImagesMissing
        expr: spillway_missing_images > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.server }} has lacked an image for an hour. See 'rofs list'."
