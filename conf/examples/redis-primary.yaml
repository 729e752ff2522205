# One address that follows the Redis primary through a failover.
# With a password, send "AUTH secret\r\nINFO replication\r\n".

listeners:
  redis:
    listen: ":6379"
    allow: [10.0.0.0/8]
    timeouts:
      idle: off # subscribers may be silent for days
    to:
      servers: [10.0.2.1:6379, 10.0.2.2:6379, 10.0.2.3:6379]
      check:
        send: "INFO replication\r\n"
        expect: "role:master"
        interval: 1s
        fall: 2
      on_down: close # a demoted primary refuses writes, so make its clients reconnect
