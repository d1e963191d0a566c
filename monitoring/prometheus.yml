---
# Name each host twice. The static target is known even while the host is down, and the URL lists its services.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: hearth # the rules and the dashboard rely on this name
    scrape_interval: 15s
    static_configs:
      - targets: ["gpu1:9180", "gpu2:9180"]
    http_sd_configs:
      - url: http://gpu1:9180/targets
      - url: http://gpu2:9180/targets
  # A balancer counts the same requests again, so it has a job of its own.
  # - job_name: hearth-balancer
  #   scrape_interval: 15s
  #   static_configs:
  #     - targets: ["front:9181"]
