# One address that follows the Redis primary through a failover. Sentinel or an operator promotes.
# An old primary that comes back as a primary gets no client while the new one is up.
# If Redis needs a password, add `password` to the check, and `user` for an ACL user.

listeners:
  redis:
    listen: ":6379"
    allow: [10.0.0.0/8]
    timeouts:
      idle: off # subscribers may be silent for days
    to:
      servers: [10.0.2.1:6379, 10.0.2.2:6379, 10.0.2.3:6379]
      balance: failover
      check:
        protocol: redis-primary
        interval: 250ms
        fall: 2
        timeout: 2s # a command that blocks Redis for two of these resets every client
