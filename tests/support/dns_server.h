/*
 * A scripted DNS server on UDP port 53, for use after dns_start_private(). A zone has lines of
 * "NAME TYPE TTL DATA", where DATA is one of:
 *
 *     db.test A 1 127.0.0.2                     an address
 *     _db._tcp.test SRV 1 10 5 5432 db.test     priority, weight, port and target
 *     _db._tcp.test SRV 1 glue db.test 127.0.0.2
 *     db.test AAAA 0 silent                     or servfail, refused, nxdomain
 *
 * A name that has only other types gets NODATA, and any other NXDOMAIN. The name "*" stands for
 * those without a line, and the type "*" for all.
 */
#pragma once

#include "base/util.h"

struct dns_server *dns_server_start(const char *ip);
printf_like(2, 3) void dns_server_set(struct dns_server *server, const char *zone, ...);

/* How many queries it has had, for "db.test A". */
size_t dns_server_queries(struct dns_server *server, const char *question);

/* Waits for that many more. */
void dns_server_await(struct dns_server *server, const char *question, size_t count);
