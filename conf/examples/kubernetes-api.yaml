# One endpoint for three Kubernetes API servers. TLS passes through, so client certificates work.
# The check does not verify the servers' certificates unless `ca` names the cluster's CA.

listeners:
  kube-api:
    listen: ":6443"
    timeouts:
      idle: 4h # watches and `kubectl exec` can be quiet for long
    to:
      servers: [10.0.1.1:6443, 10.0.1.2:6443, 10.0.1.3:6443]
      balance: least_connections
      slow_start: 30s # or a server that returns would get every new client
      check: {http: /readyz, tls: true}
