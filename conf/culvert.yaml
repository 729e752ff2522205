# Every key is in culvert.yaml(5). Try a change with `culvertd --check`, and apply it with
# `culvertctl reload`.
#
# A bare port listens on loopback only; ":7008" listens on every address.

threads:
  boss: 1        # accepts for the workers; 0 is the better choice on one CPU
  workers: auto  # one for each CPU

listeners:
  echo:
    listen: 7007
    mode: echo

  proxy:
    listen: 7008
    to: 127.0.0.1:7007
