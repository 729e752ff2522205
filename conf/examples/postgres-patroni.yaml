# PostgreSQL under Patroni: port 5000 reaches the primary, and port 5001 the replicas.
# Patroni's REST API answers 200 on /primary or /replica only while a node has that role.

defaults:
  allow: [10.0.0.0/8]
  timeouts:
    idle: 8h # connection pools keep quiet connections open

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
    check: {port: 8008, http: /primary}
    on_down: close # after a switchover, clients must leave the old primary
  replicas:
    servers: *nodes
    check: {port: 8008, http: /replica}
    balance: least_connections
    on_down: close
