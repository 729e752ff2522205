# The client's half of a tunnel: programs on this host speak plain Redis to port 6379, and it
# crosses the network in TLS. The other half is stunnel-server.yaml.

listeners:
  redis:
    listen: 6379 # loopback only, since whoever connects here gets to use the certificate
    to:
      servers: redis.example.com:6380
      tls:
        ca: /etc/culvert/tunnel-ca.pem
        server_name: redis.example.com # needed only if `servers` has another name, or an address
        certificate: /etc/culvert/certs/app.example.com.pem # the chain and the key
    timeouts:
      idle: 12h
