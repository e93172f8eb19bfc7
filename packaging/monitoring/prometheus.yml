# What Prometheus needs to watch Spillway. 'spillway status --json' has each server's metrics_url.
global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: spillway
    # A copy of the servers' metrics_token file. Without it, there are no series by job.
    authorization:
      credentials_file: spillway.token
    static_configs:
      - targets: ["fwd01:7102", "bb01:7202", "img01:3262"]
