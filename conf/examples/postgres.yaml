# A PostgreSQL primary and its streaming replica, switched by hand. New clients wait, for up to 30s.
# A hot standby passes the check too, so it stays drained until it has been promoted:
#   1. culvertctl drain db1 --wait
#   2. on db1: pg_ctl stop -m fast
#   3. on db2: pg_ctl promote
#   4. move `drain: true` from db2 to db1 below, then: culvertctl reload

listeners:
  postgres:
    listen: ":5432"
    allow: [10.0.0.0/8] # pg_hba.conf sees only this host's address
    timeouts:
      idle: off # connection pools, LISTEN and long queries are quiet for hours
    to:
      servers:
        - {name: db1, address: "10.0.5.1:5432"}
        - {name: db2, address: "10.0.5.2:5432", drain: true}
      balance: failover
      check: {protocol: postgres, interval: 1s}
