# Passive FTP before two servers. The proxy's address is 192.0.2.10. Each server must use the same
# data ports, and name the proxy in its PASV replies. In /etc/vsftpd.conf:
#
#   listen=YES
#   listen_ipv6=NO
#   pasv_min_port=30000
#   pasv_max_port=30099
#   pasv_address=192.0.2.10
#
# Active FTP (PORT) does not work through a proxy. The servers see every client as the proxy, so
# they cannot tell a client's data connection from a stranger's; a "source" range restores that.

defaults:
  balance: source_hash # a client's control and data connections go to the same server
  check: {port: 21}    # a data port is open only for a transfer

listeners:
  ftp:
    listen: ":21"
    to: [10.0.1.2:21, 10.0.1.3:21]
    timeouts:
      idle: 12h # the control connection is silent during a transfer
  ftp-data:
    listen: ":30000-30099"
    to:
      servers: [10.0.1.2:30000-30099, 10.0.1.3:30000-30099]
      retries: 0 # on the other server, that port is another client's
