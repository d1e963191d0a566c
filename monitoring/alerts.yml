---
# Prometheus's rules for hearth.sglang. `critical` is worth a page, and `warning` can wait for the morning.
groups:
  - name: hearth
    rules:
      # It lasts for an hour after the last scrape, so that a reboot during maintenance pages nobody.
      - record: instance:hearth_in_maintenance
        expr: last_over_time(hearth_out_of_service[1h]) == 1

      - alert: HearthHostDown
        expr: up{job=~"hearth|hearth-balancer", service=""} == 0 unless on (instance) instance:hearth_in_maintenance
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The router of {{ $labels.instance }} does not answer.
          description: Check that the machine is up, and run `systemctl status 'hearth-*'` on it.

      - alert: HearthEngineDown
        expr: >-
          up{job="hearth", service!=""} == 0
          and on (instance) up{job="hearth", service=""} == 1
          unless on (instance) instance:hearth_in_maintenance
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The engine of {{ $labels.service }} on {{ $labels.instance }} does not answer.
          description: Run status.yml. restart.yml starts it again, and rollback.yml takes the last change back.

      - alert: HearthAliasDown
        expr: >-
          hearth_alias_wanted
          unless on (instance, alias) hearth_alias_routed == 1
          unless on (instance) instance:hearth_in_maintenance
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No engine serves {{ $labels.alias }} on {{ $labels.instance }}.
          description: Run status.yml, and read `journalctl -u hearth-guard`.

      - alert: HearthRequestsFailing
        expr: >-
          sum by (instance, alias) (increase(hearth_requests_total{caller!="local", code=~"5.."}[5m])) >= 5
          > 0.05 * sum by (instance, alias) (increase(hearth_requests_total{caller!="local"}[5m]))
          unless on (instance) instance:hearth_in_maintenance
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5 % of the requests for {{ or $labels.alias "any model" }} on {{ $labels.instance }} fail.
          description: Run status.yml, and read the engine's journal.

      - alert: HearthGateFailed
        expr: hearth_gate_passed{gate!="speed"} == 0 and hearth_gate_blocking == 1
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} serves, and has failed its {{ $labels.gate }} gate."
          description: Run verify.yml for the cause. This ends when the gate passes, or another release serves.

      - alert: HearthGpuFailed
        expr: hearth_gpu_healthy == 0 unless on (instance) instance:hearth_in_maintenance
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The card {{ $labels.uuid }} of {{ $labels.service }} on {{ $labels.instance }} is missing or faulty.
          description: Run status.yml, and look for Xid lines in `journalctl -k`.

      - alert: HearthBalancerHasNoHost
        expr: hearth_alias_routed{job="hearth-balancer"} == 0 and on (alias) hearth_alias_wanted
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: The balancer {{ $labels.instance }} has no host that is ready for {{ $labels.alias }}.
          description: Run status.yml. If the hosts serve, the balancer cannot reach them.

      - alert: HearthNothingScraped
        expr: absent(up{job="hearth"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Prometheus has no target in the job hearth, so no other alert can fire.
          description: Compare its configuration with monitoring/prometheus.yml.

      # Callers' load alone can fail the speed gate.
      - alert: HearthGateWarning
        expr: hearth_gate_passed{gate="speed"} == 0 or (hearth_gate_passed == 0 and hearth_gate_blocking == 0)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} has failed its {{ $labels.gate }} gate."
          description: Run verify.yml at a quiet moment.

      - alert: HearthSlowFirstByte
        expr: >-
          histogram_quantile(0.9, sum by (instance, alias, le)
          (rate(hearth_first_byte_seconds_bucket{caller!="local", stream="true"}[5m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One stream in ten of {{ $labels.alias }} on {{ $labels.instance }} takes over 10 s to begin.
          description: The dashboard shows whether requests queue, and whose they are.

      - alert: HearthCallerRefused
        expr: sum by (instance, caller) (rate(hearth_requests_total{code="429"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.caller }} keeps getting 429 from {{ $labels.instance }}."
          description: It is at its own max_requests, or the router is at router_max_requests.

      - alert: HearthBalancerLostHost
        expr: hearth_balancer_host_up == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The balancer {{ $labels.instance }} cannot reach {{ $labels.host }}.
          description: If the host is up, check the network between the two, and that they have the same keys.

      - alert: HearthLeftOutOfService
        expr: instance:hearth_in_maintenance
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has been out of service for hours."
          description: Run status.yml for the reason.
