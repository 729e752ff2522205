/*
 * Searches DNS for a name, again and again: tries each candidate that the search domains make of it
 * until one has records. A and AAAA are asked together and reported apart.
 *
 * It remembers the owner, the candidate that the present records came from. A failure never leads
 * past the owner, so it cannot let another domain's records or NXDOMAIN take their place.
 */
#pragma once

#include "net/dns.h"

/* A search has one set of records for each type that it asks for. */
enum dns_set {
    SET_A = 0,
    SET_SRV = 0,
    SET_AAAA = 1,
    DNS_SETS = 2
};

/* Embedded in its owner, who sets the members up to `has_records` and zeroes the rest. */
struct dns_search {
    struct loop *loop;
    const char *name;
    bool is_srv;
    bool is_absolute; /* no search domain applies */
    /*
     * Says what is now known of one set. Its error is 0 for new records, -ENODATA if only the other
     * type exists, -ENOENT if the name does not, or a failure. With `is_new_owner`, the other set's
     * records belong to another name.
     */
    void (*report)(struct dns_search *search, enum dns_set set, const struct dns_reply *reply,
                   bool is_new_owner);
    /* No candidate had records. Follows a report for each set. */
    void (*failed)(struct dns_search *search);
    bool has_records; /* from any source */

    char owner[HOST_MAX + 1]; /* "" if the records are not from DNS */

    struct dns *dns;
    unsigned list_version;
    struct dns_candidate *candidates;
    size_t candidate_count;
    struct dns_candidate *current;
    bool is_answered;
    bool is_owner_gone;
    const char *failure; /* of a candidate that was passed over */
    struct timer aaaa_wait;
};

/* Begins anew. Queries that are still outstanding are not sent again, and their replies count. */
int dns_search_start(struct dns_search *search, struct dns *dns);

/* Cancels its queries, and frees all but `owner`. The callbacks must call neither function. */
void dns_search_stop(struct dns_search *search);

bool dns_search_awaits(const struct dns_search *search, enum dns_set set);
