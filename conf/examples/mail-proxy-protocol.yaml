# Mail servers that still see each client's address, through the PROXY protocol. They must expect it:
#   Postfix  smtpd_upstream_proxy_protocol = haproxy
#   Dovecot  haproxy = yes on the inet_listener, and this host in haproxy_trusted_networks

x-mail: &mail
  send_proxy: v2
  balance: source_hash # a client keeps meeting the same server

listeners:
  smtp:
    listen: ":25"
    limits:
      per_source: 50
    to:
      <<: *mail
      servers: [10.0.4.1:25, 10.0.4.2:25]
      check: {expect: "220 ", interval: 30s} # the server speaks first
  imaps:
    listen: ":993"
    limits:
      per_source: 1000 # an office shares one address, and each mail program opens several
    to:
      <<: *mail
      servers: [10.0.4.1:993, 10.0.4.2:993]
      check: {tls: true, interval: 30s}
