# Alert rules for Prometheus. In prometheus.yml, with the daemon's `metrics` address as the target:
#
#   rule_files: [/usr/share/culvert/alerts.yml]
#   scrape_configs:
#     - job_name: culvert
#       static_configs: [{targets: ["proxy1:9100"]}]
#
# "critical" means that clients are being turned away. To change a threshold, use a copy.
groups:
  - name: culvert
    rules:
      # The only rule that depends on the job's name.
      - alert: CulvertUnreachable
        expr: up{job=~".*culvert.*"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes"

      - alert: CulvertPoolHasNoServer
        expr: culvert_pool_servers_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No server of {{ $labels.pool }} takes clients from {{ $labels.instance }}"

      - alert: CulvertClientsNotServed
        expr: |
          sum without (reason) (rate(
            culvert_connections_closed_total{reason=~"connect_failed|no_server|no_resources"}[5m]))
          / rate(culvert_connections_accepted_total[5m]) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the clients of {{ $labels.listener }} reach no server"

      # A failover pool's standbys fail a check for the primary by design.
      - alert: CulvertServerDown
        expr: culvert_server_down == 1 unless ignoring (server) culvert_pool_failover == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.server }} is down, as seen from {{ $labels.instance }}"

      - alert: CulvertServerFlapping
        expr: increase(culvert_server_state_changes_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.server }} keeps going down and coming back"

      # Against the server's own past, since a long poll or a report is slow by design.
      - alert: CulvertServerSlow
        expr: |
          rate(culvert_server_reply_seconds_total[5m]) / rate(culvert_server_replies_total[5m]) > 0.05
          > 4 * rate(culvert_server_reply_seconds_total[1h] offset 15m)
            / rate(culvert_server_replies_total[1h] offset 15m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pool }}/{{ $labels.server }} takes {{ $value | humanizeDuration }} to reply; run culvertctl why"

      - alert: CulvertClientsQueued
        expr: culvert_pool_clients_queued > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} clients wait for a server of {{ $labels.pool }}"

      - alert: CulvertNearConnectionLimit
        expr: sum without (listener) (culvert_connections_active) / culvert_max_connections > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of max_connections"

      - alert: CulvertLoopBusy
        expr: rate(culvert_loop_busy_seconds_total[5m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.loop }} of {{ $labels.instance }} has almost no idle time"

      - alert: CulvertCertificateExpiring
        expr: culvert_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} on {{ $labels.instance }} has less than 7 days left"

      - alert: CulvertCertificateRefused
        expr: culvert_certificate_renewal_ok == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use a changed certificate or CA file; its log says why"

      - alert: CulvertReloadFailed
        expr: culvert_last_reload_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration; culvertctl stats says why"

      # The next restart would apply a change that nobody expects any more, or fail on it.
      - alert: CulvertConfigNotLoaded
        expr: culvert_config_stale == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The configuration on the disk of {{ $labels.instance }} is not the one in force"

      - alert: CulvertLogLinesDropped
        expr: |
          increase(culvert_log_dropped_lines_total[10m])
          + increase(culvert_access_log_dropped_lines_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops log lines, since their destination is slow or failing"
