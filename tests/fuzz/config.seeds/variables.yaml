reload: ${UNSET:-auto}
x-port: &port ${PORT}
listeners:
  a: {listen: [${PORT}, ":1${PORT}"], to: ${list:LIST}, deny: ${list:EMPTY}}
  b:
    listen: ${UNSET:-[::1]:${PORT:-${file:port}}}
    to: {servers: *port, check: {send: 'AUTH ${SECRET}\r\n', expect: "$${${SECRET}"}}
