/*
 * DNS queries through c-ares, on one loop, to the servers in resolv.conf. Any number may be
 * outstanding, over at most one UDP and one TCP socket for each server, open only while in use.
 */
#pragma once

#include "loop/loop.h"
#include "wire/dns_reply.h"

/* Embedded in its owner, who sets the first three members and zeroes the rest. */
struct dns_query {
    const char *name; /* asked for as it is, without search domains */
    ns_type type;
    void (*done)(struct dns_query *query, const struct dns_reply *reply);

    struct dns_exchange *exchange; /* NULL unless it is outstanding */
    bool was_answered;             /* the last time that it was asked */
};

/* From resolv.conf. */
struct dns_search_list {
    struct buffer domains; /* each with its NUL */
    unsigned ndots;
    unsigned version; /* goes up when the file changes */
};

/* Opens nothing. Returns NULL when out of memory. */
struct dns *dns_new(struct loop *loop);

/*
 * Reads resolv.conf if it is new or has changed; outstanding queries then go to the new servers.
 * Returns NULL only if it has never been read. A query's `done` must not call this.
 */
const struct dns_search_list *dns_configure(struct dns *dns);

/* After dns_configure(). If it returns 0, `done` is called later, unless the query is cancelled. */
int dns_ask(struct dns *dns, struct dns_query *query);
void dns_cancel(struct dns_query *query);
