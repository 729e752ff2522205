# A MariaDB or MySQL primary and its replica, switched by hand. New clients wait, for up to 30s.
# A replica passes the check too, so it stays drained until it has been promoted:
#   1. culvertctl drain db1 --wait
#   2. on db1: SET GLOBAL read_only = ON
#   3. on db2, once it has caught up: STOP SLAVE; RESET SLAVE ALL; SET GLOBAL read_only = OFF
#   4. move `drain: true` from db2 to db1 below, then: culvertctl reload

listeners:
  mariadb:
    listen: ":3306"
    allow: [10.0.0.0/8] # the server's grants see only this host's address
    timeouts:
      idle: off # the server's own wait_timeout ends idle sessions
    to:
      servers:
        - {name: db1, address: "10.0.6.1:3306"}
        - {name: db2, address: "10.0.6.2:3306", drain: true}
      balance: failover
      check: mysql # logs in as `culvert`: create that user to keep the server's log quiet
