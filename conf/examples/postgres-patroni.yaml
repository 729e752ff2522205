# PostgreSQL under Patroni: port 5000 reaches the primary, and port 5001 the replicas.
# Patroni's REST API answers 200 on /primary or /replica only while a node has that role.
# `check: postgres` would not do here, since it passes in either role.

defaults:
  allow: [10.0.0.0/8]
  timeouts:
    idle: off # connection pools, LISTEN and long queries are quiet for hours

listeners:
  writes:
    listen: ":5000"
    to: primary
  reads:
    listen: ":5001"
    to: replicas

pools:
  primary:
    servers: &nodes [10.0.0.11:5432, 10.0.0.12:5432, 10.0.0.13:5432]
    check: {port: 8008, http: /primary, interval: 1s}
    balance: failover # never two primaries at once, and new clients wait while there is none
  replicas:
    servers: *nodes
    check: {port: 8008, http: /replica}
    balance: least_connections
    slow_start: 30s # a replica that returns has no connections and a cold cache
    on_down: close
