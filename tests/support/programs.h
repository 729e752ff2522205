/* Real servers from Debian, on loopback. Each returns once it listens, and keeps its files in the
 * scratch folder. */
#pragma once

#include "support/process.h"

struct program {
    struct process *process;
    const char *address;
    int port;
};

/* Each takes the rest of the one block that listens: HAProxy's `bind` line after the address, and
 * nginx's stream `listen` directive after the address. */
struct program haproxy_start(const char *rest);
struct program nginx_stream_start(const char *rest);

struct program nginx_files_start(void); /* serves the scratch folder over HTTP */
struct program mosquitto_start(void);   /* an MQTT broker that lets anyone in */

/* A self-signed certificate for a subjectAltName such as "DNS:a.test", with its key. Returns the
 * one file that holds both. */
const char *certificate_make(const char *name, const char *alternative_names);

/* Answers every GET over TLS with status 200. */
struct program tls_server_start(const char *certificate);
