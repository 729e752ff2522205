# MQTT over TLS on port 8883, before a broker that speaks plain MQTT on loopback. Devices stay
# connected while the certificate is renewed and while culvert is upgraded.

listeners:
  mqtt:
    listen: ":8883"
    tls:
      certificate: /etc/culvert/certs/mqtt.example.com.pem # the chain and the key
      # client_ca: /etc/culvert/devices-ca.pem             # admit only devices that it has signed
    to: 127.0.0.1:1883
    timeouts:
      idle: 28h # the broker judges silence: it allows 1.5 keep-alive periods, of up to 18 hours
