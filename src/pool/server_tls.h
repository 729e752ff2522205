/* TLS towards one server of a pool. */
#pragma once

#include "pool/pool.h"
#include "tls/certificate_name.h"

/*
 * The host that the file or an SRV record names it by, unless `tls.server_name` says otherwise.
 * NULL if it has only an address. It needs the pool's lock, except on the main loop.
 */
const char *server_tls_host(const struct server *server);

/* What its certificate must be for: that host, else its IP address, else empty. The same lock. */
void server_tls_name(const struct server *server, char name[static CERTIFICATE_NAME_SIZE]);

/* Any thread, without the pool's lock. `*made` is NULL if the pool has no `tls`. 0 or -ENOMEM. */
int server_tls_new(struct server *server, SSL **made);
