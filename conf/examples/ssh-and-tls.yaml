# SSH and several TLS services on port 443. TLS is routed by its server name and never decrypted.
# Whatever is not TLS goes to sshd, and so does a client that waits for the server to speak first.

listeners:
  front:
    listen: ":443"
    routes:
      git.example.com: 10.0.3.10:443
      "*.apps.example.com": apps
      "*": 127.0.0.1:8443 # any other name, or none
    to:
      servers: 127.0.0.1:22
      # Each client gets its own address in this range. sshd (PerSourcePenalties) and fail2ban block
      # by address, so from 127.0.0.1 one client's failed logins would lock out everyone.
      source: 127.64.0.0/10
    timeouts:
      handshake: 2s # how long a silent SSH client waits
    limits:
      per_source: 200

pools:
  apps:
    servers: [10.0.3.21:443, 10.0.3.22:443]
    check: true
