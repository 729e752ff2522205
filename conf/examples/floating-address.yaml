# Two machines share the address 192.0.2.10, which keepalived gives to one of them at a time. Both
# run this file, and keepalived.conf from the same folder.

listeners:
  mqtt:
    listen: 192.0.2.10:1883
    freebind: true # so that the standby can listen before it has the address
    to: brokers

pools:
  brokers:
    servers: [10.0.1.2:1883, 10.0.1.3:1883]
    # A machine that no longer reaches any server gives the address up. This notices within 2 s.
    check: {interval: 500ms, timeout: 500ms, fall: 2}
