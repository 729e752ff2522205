# A bare port listens on loopback only; write ":7008" for every address.
# culvert.yaml(5) describes every key, and "culvertd --check" checks this file.
listeners:
  echo:
    listen: 7007
    mode: echo
  proxy:
    listen: 7008
    to: 127.0.0.1:7007
