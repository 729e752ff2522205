# The server's half of a tunnel for a service that has no TLS, here Redis. The other half is
# stunnel-client.yaml. Each verifies the other, and either may be stunnel instead.

listeners:
  redis-tunnel:
    listen: ":6380"
    tls:
      certificate: /etc/culvert/certs/redis.example.com.pem # the chain and the key
      client_ca: /etc/culvert/tunnel-ca.pem # your own: whatever it has signed gets in
    to: 127.0.0.1:6379
    timeouts:
      idle: 12h
