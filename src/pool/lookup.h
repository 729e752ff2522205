/*
 * Keeps one name resolved: asks the hosts file and then DNS, holds the last answer through
 * failures, and asks again as its TTL and the pool's `resolve_interval` say. Main loop only.
 *
 * A host that neither has ever answered is also tried with getaddrinfo() on the blocking threads,
 * for the other sources in nsswitch.conf.
 */
#pragma once

#include "net/dns_search.h"
#include "pool/pool.h"

/* A name may be missing for a moment while its zone or its container is replaced. */
#define NXDOMAIN_HOLD (30 * SECOND)

enum lookup_kind {
    LOOKUP_HOST,
    LOOKUP_SRV,
    LOOKUP_SRV_TARGET,
};

/* Where the records came from. An upgrade saves these numbers. */
enum lookup_origin {
    ORIGIN_NONE = 0,
    ORIGIN_GETADDRINFO = 1,
    ORIGIN_GLUE = 2,
    ORIGIN_HOSTS_OR_DNS = 3,
};

struct record_set {
    struct buffer records; /* struct dns_record */
    nanos denied_since;    /* the first NXDOMAIN since they were last seen, or NEVER */
};

struct lookup {
    struct pool *pool;
    enum lookup_kind kind;
    char name[HOST_MAX + 1];
    void (*changed)(struct lookup *lookup); /* it must not free this look-up */

    bool has_result;
    struct record_set sets[DNS_SETS];
    struct buffer glue; /* of an SRV name */
    const char *error;  /* a constant; NULL if the last attempt gave records */
    bool is_denied;     /* that error is NXDOMAIN, not a failure */

    enum lookup_origin origin;
    nanos expires; /* by the TTL, or NEVER */
    bool has_changed;
    bool has_warned;
    struct dns_search search;
    struct getaddrinfo_job *job;
    struct timer refresh;
    struct timer first_result;
};

void lookup_init(struct lookup *lookup, struct pool *pool, enum lookup_kind kind, const char *name,
                 void (*changed)(struct lookup *lookup));
void lookup_free(struct lookup *lookup);

/* Asks at once if there are no records or `resolve_interval` is off, and otherwise when due. */
void lookup_start(struct lookup *lookup);
void lookup_stop(struct lookup *lookup);

bool lookup_has_records(const struct lookup *lookup);

/* A target's addresses from its SRV reply, or none. They serve until it has an answer of its own.
 */
void lookup_offer_glue(struct lookup *lookup, const struct buffer *records);

/* For an upgrade: adds to the records, without a call to `changed`. */
int lookup_add_record(struct lookup *lookup, const struct dns_record *record);
