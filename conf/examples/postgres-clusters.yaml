# Several PostgreSQL clusters on one port, chosen by the host name that the client was given:
#
#     psql -h orders.db.example.com
#
# Point the names at this host. TLS is passed through, so each server needs ssl = on, and logins work
# as they do without a proxy. There is no `to`, so a client with a mistyped name or without TLS gets
# an error, and never another cluster.

listeners:
  postgres:
    listen: ":5432"
    protocol: postgres
    routes:
      orders.db.example.com: orders
      reports.db.example.com: reports
    timeouts:
      idle: 24h # connection pools keep quiet sessions open

pools:
  orders:
    servers: [10.0.0.5:5432]
    check: postgres
  reports:
    servers: [10.0.0.6:5432]
    check: postgres
