# For "promtool test rules". Each case has a series that must fire beside those that must not.
# A check without `exp_alerts` demands silence.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="culvert", instance="a"}', values: 0x5}
      - {series: 'up{job="culvert", instance="restarted"}', values: 1 0 1x3}
      - {series: 'up{job="node", instance="a"}', values: 0x5}
    alert_rule_test:
      - {alertname: CulvertUnreachable, eval_time: 1m}
      - alertname: CulvertUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: culvert, instance: a}
            exp_annotations: {summary: a does not answer scrapes}

  - interval: 1m
    input_series:
      - {series: 'culvert_pool_servers_up{instance="a", pool="db"}', values: 2 0x3}
      - {series: 'culvert_pool_servers_up{instance="a", pool="failed_over"}', values: 1 0 1 1}
    alert_rule_test:
      - {alertname: CulvertPoolHasNoServer, eval_time: 1m}
      - alertname: CulvertPoolHasNoServer
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, pool: db}
            exp_annotations: {summary: No server of db takes clients from a}

  - interval: 1m
    input_series:
      - {series: 'culvert_connections_accepted_total{listener="db"}', values: 0+100x10}
      - {series: 'culvert_connections_closed_total{listener="db", reason="no_server"}', values: 0+4x10}
      - {series: 'culvert_connections_closed_total{listener="db", reason="connect_failed"}', values: 0+4x10}
      - {series: 'culvert_connections_accepted_total{listener="web"}', values: 0+100x10}
      - {series: 'culvert_connections_closed_total{listener="web", reason="no_server"}', values: 0+4x10}
      - {series: 'culvert_connections_closed_total{listener="web", reason="client_reset"}', values: 0+90x10}
      - {series: 'culvert_connections_accepted_total{listener="idle"}', values: 9x10}
      - {series: 'culvert_connections_closed_total{listener="idle", reason="no_server"}', values: 9x10}
    alert_rule_test:
      - {alertname: CulvertClientsNotServed, eval_time: 5m}
      - alertname: CulvertClientsNotServed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, listener: db}
            exp_annotations: {summary: 8% of the clients of db reach no server}

  - interval: 1m
    input_series:
      - {series: 'culvert_pool_failover{instance="a", pool="web"}', values: 0x5}
      - {series: 'culvert_server_down{instance="a", pool="web", server="w1"}', values: 1x5}
      - {series: 'culvert_server_down{instance="a", pool="web", server="w2"}', values: 0x5}
      - {series: 'culvert_pool_failover{instance="a", pool="db"}', values: 1x5}
      - {series: 'culvert_server_down{instance="a", pool="db", server="standby"}', values: 1x5}
    alert_rule_test:
      - {alertname: CulvertServerDown, eval_time: 4m}
      - alertname: CulvertServerDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, pool: web, server: w1}
            exp_annotations: {summary: "web/w1 is down, as seen from a"}

  - interval: 1m
    input_series:
      - {series: 'culvert_server_state_changes_total{pool="web", server="w1"}', values: 0+1x15}
      - {series: 'culvert_server_state_changes_total{pool="web", server="restarted"}', values: 40x7 42x7}
    alert_rule_test:
      - alertname: CulvertServerFlapping
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, pool: web, server: w1}
            exp_annotations: {summary: web/w1 keeps going down and coming back}

  - interval: 1m
    input_series:
      - {series: 'culvert_server_replies_total{pool="db", server="slowed"}', values: 0+1000x80}
      - {series: 'culvert_server_reply_seconds_total{pool="db", server="slowed"}', values: 0+10x59 600+200x20}
      - {series: 'culvert_server_replies_total{pool="db", server="still_fast"}', values: 0+1000x80}
      - {series: 'culvert_server_reply_seconds_total{pool="db", server="still_fast"}', values: 0+1x59 60+20x20}
      - {series: 'culvert_server_replies_total{pool="db", server="long_poll"}', values: 0+10x80}
      - {series: 'culvert_server_reply_seconds_total{pool="db", server="long_poll"}', values: 0+300x80}
      - {series: 'culvert_server_replies_total{pool="db", server="idle"}', values: 5x80}
      - {series: 'culvert_server_reply_seconds_total{pool="db", server="idle"}', values: 9x80}
    alert_rule_test:
      - {alertname: CulvertServerSlow, eval_time: 65m}
      - alertname: CulvertServerSlow
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, pool: db, server: slowed}
            exp_annotations: {summary: db/slowed takes 200ms to reply; run culvertctl why}

  - interval: 1m
    input_series:
      - {series: 'culvert_pool_clients_queued{pool="db"}', values: 12x5}
      - {series: 'culvert_pool_clients_queued{pool="bursts"}', values: 90 90 0 90 90 90}
    alert_rule_test:
      - alertname: CulvertClientsQueued
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, pool: db}
            exp_annotations: {summary: 12 clients wait for a server of db}

  - interval: 1m
    input_series:
      - {series: 'culvert_max_connections{instance="a"}', values: 100x5}
      - {series: 'culvert_connections_active{instance="a", listener="db"}', values: 50x5}
      - {series: 'culvert_connections_active{instance="a", listener="web"}', values: 45x5}
      - {series: 'culvert_max_connections{instance="b"}', values: 100x5}
      - {series: 'culvert_connections_active{instance="b", listener="db"}', values: 85x5}
    alert_rule_test:
      - alertname: CulvertNearConnectionLimit
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a is at 95% of max_connections}

  - interval: 1m
    input_series:
      - {series: 'culvert_loop_busy_seconds_total{instance="a", loop="worker-0"}', values: 0+58x20}
      - {series: 'culvert_loop_busy_seconds_total{instance="a", loop="worker-1"}', values: 0+48x20}
    alert_rule_test:
      - alertname: CulvertLoopBusy
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, loop: worker-0}
            exp_annotations: {summary: worker-0 of a has almost no idle time}

  # The clock starts at 0, so these expire in 6 days and in 8.
  - interval: 1m
    input_series:
      - {series: 'culvert_certificate_expiry_timestamp_seconds{instance="a", file="a.pem"}', values: 518400x15}
      - {series: 'culvert_certificate_expiry_timestamp_seconds{instance="a", file="b.pem"}', values: 691200x15}
    alert_rule_test:
      - alertname: CulvertCertificateExpiring
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, file: a.pem}
            exp_annotations: {summary: a.pem on a has less than 7 days left}

  - interval: 1m
    input_series:
      - {series: 'culvert_certificate_renewal_ok{instance="a"}', values: 0x15}
      - {series: 'culvert_certificate_renewal_ok{instance="key_came_late"}', values: 1x13 0 0}
    alert_rule_test:
      - alertname: CulvertCertificateRefused
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a cannot use a changed certificate or CA file; its log says why}

  - interval: 1m
    input_series:
      - {series: 'culvert_last_reload_ok{instance="a"}', values: 0x5}
      - {series: 'culvert_last_reload_ok{instance="corrected"}', values: 0 0 1x3}
    alert_rule_test:
      - alertname: CulvertReloadFailed
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a refused its new configuration; culvertctl stats says why}

  - interval: 1m
    input_series:
      - {series: 'culvert_config_stale{instance="a"}', values: 1x15}
      - {series: 'culvert_config_stale{instance="being_edited"}', values: 0x5 1x9}
    alert_rule_test:
      - alertname: CulvertConfigNotLoaded
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The configuration on the disk of a is not the one in force}

  - interval: 1m
    input_series:
      - {series: 'culvert_log_dropped_lines_total{instance="a"}', values: 0x20}
      - {series: 'culvert_access_log_dropped_lines_total{instance="a"}', values: 0 7x19}
    alert_rule_test:
      - alertname: CulvertLogLinesDropped
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a drops log lines, since their destination is slow or failing"}
      - {alertname: CulvertLogLinesDropped, eval_time: 20m}
