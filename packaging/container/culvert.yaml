# The image's settings, from variables. For anything more, mount a folder over /etc/culvert.

metrics: ${CULVERT_METRICS:-off}
log:
  level: ${CULVERT_LOG_LEVEL:-info}
  format: ${CULVERT_LOG_FORMAT:-text}
  access: ${CULVERT_ACCESS_LOG:-off}
shutdown:
  timeout: ${CULVERT_STOP_TIMEOUT:-8s} # podman and Docker kill after 10s

listeners:
  proxy:
    listen: ${list:CULVERT_LISTEN:-:7000}
    to: servers

pools:
  servers:
    servers: ${list:CULVERT_TO}
    balance: ${CULVERT_BALANCE:-round_robin}
    check: ${CULVERT_CHECK:-false}
