# Every key that needs no file, none of them at its default.
threads: {boss: 2, workers: 3}
max_connections: 900
control: /run/c.sock
metrics: ":9390"
log: {level: debug, format: json, access: /var/log/access.log}
shutdown: {delay: 1s, quiet_period: 2s, timeout: 3s}
tuning: {io_ratio: 70, reads_per_turn: 4, max_pending_tasks: 99, rebalance_interval: 1s, io_uring: on, splice: off, offload_connections: 77}
x-slow: &slow {connect: 4s, queue: 5s, handshake: 6s}
defaults:
  deny: [10.9.0.0/16]
  keepalive: 7s
listeners:
  echo: {listen: 7007, mode: echo}
  db:
    listen: ["[::1]:5432", "unix:/run/db.sock", "systemd:db"]
    to: postgres
    timeouts: {<<: *slow, idle: 8m, read_idle: 9m, write_idle: 10m, half_closed: 1h30m}
    on_idle: log
    allow: [10.0.0.0/8, "2001:db8::/32"]
    deny: 10.8.0.1
    accept_proxy: [10.0.0.0/24]
    limits: {connections: 50, per_source: 5, accept_rate: 500/s, bandwidth: 10MiB/s}
    offload: true
    freebind: true
    unix: {mode: 0640, group: root}
  tls:
    listen: ":443"
    protocol: postgres
    tls: {certificate: [/a.pem, "/b/*.pem"], key: /a.key, client_ca: /clients.pem, alpn: [h2, postgresql], min_version: 1.3}
    routes:
      api.example.com: postgres
      "*.example.com": [10.0.1.9:443, 8443]
      sql.example.com:
        servers: srv:_postgresql._tcp.db.internal
        balance: failover
        check: {protocol: postgres, user: probe, password: "null", database: app}
      git.example.com:
        - {to: 10.0.1.7:443, alpn: [acme-tls/1, h2], passthrough: true}
        - postgres
      none.example.com: {servers: [], source: client, tls: {ca: /servers.pem}}
    to:
      servers: 10.0.1.1:22
      check: {send: !!binary AP8K, expect: "\0ok\r\n"}
pools:
  postgres:
    servers:
      - db1.internal:5432
      - {address: "10.0.0.6:5432", name: b, weight: 2, hash_port: 21, max_connections: 200, backup: true, drain: true}
    balance: source_hash
    slow_start: 14s
    retries: 5
    resolve_interval: 11s
    send_proxy: v2
    source: [10.0.0.2, "fd00::/64"]
    on_down: close
    tls: {server_name: db.example, certificate: /c.pem, key: /c.key, verify: false}
    check:
      {interval: 12s, timeout: 13s, fall: 6, rise: 7, port: 8008, http: /up, status: [200, 429],
       host: "db.example:8008", tls: true, ca: /ca.pem}
reload: auto
