#include "pool/lookup.h"

#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "loop/blocking.h"
#include "net/hosts_file.h"
#include "net/resolve.h"

#define MIN_TTL SECOND
#define RETRY_INTERVAL (2 * SECOND)

/* How long a first result waits for A once AAAA has answered, as IPv4 is preferred. */
#define A_WAIT (200 * MILLISECOND)

/* How long a first failure waits for getaddrinfo(), whose threads may all be stuck. */
#define GETADDRINFO_WAIT (2 * SECOND)

/* What all look-ups share. */
struct name_sources {
    struct hosts_file hosts;
    struct dns *dns;
};

/* Allocated on its own, because getaddrinfo() may still be running when the look-up is freed. */
struct getaddrinfo_job {
    struct job job;
    struct lookup *lookup; /* NULL once nobody wants the answer */
    struct endpoint host;
    struct address_list answer;
    int result;
};

static struct loop *loop_of(const struct lookup *lookup) {
    return pool_loop(lookup->pool);
}

bool lookup_has_records(const struct lookup *lookup) {
    return lookup->sets[SET_A].records.length > 0 || lookup->sets[SET_AAAA].records.length > 0;
}

/* Up to a tenth early, by name, so that names which started together drift apart. */
static void refresh_by(struct lookup *lookup, nanos deadline) {
    nanos interval = lookup->pool->set->config->resolve_interval;
    interval -= interval / 10240 * (hash_keyed(lookup->name, strlen(lookup->name)) % 1024);
    loop_advance_timer(loop_of(lookup), &lookup->refresh,
                       MIN(deadline, clock_deadline(loop_now(loop_of(lookup)), interval)));
}

static void refresh_when_due(struct lookup *lookup) {
    refresh_by(lookup, lookup->pool->set->config->resolve_interval ? lookup->expires : NEVER);
}

static void retry_soon(struct lookup *lookup) {
    refresh_by(lookup, loop_now(loop_of(lookup)) + RETRY_INTERVAL);
}

static void announce(struct lookup *lookup) {
    loop_set_timer(loop_of(lookup), &lookup->first_result, NEVER);
    lookup->search.has_records = lookup_has_records(lookup);
    if (lookup->has_result && !lookup->has_changed)
        return;
    lookup->has_result = true;
    lookup->has_changed = false;
    lookup->changed(lookup);
}

static void on_first_result_due(struct timer *timer) {
    announce(container_of(timer, struct lookup, first_result));
}

static void announce_within(struct lookup *lookup, nanos wait) {
    if (lookup->has_result)
        announce(lookup);
    else
        loop_advance_timer(loop_of(lookup), &lookup->first_result,
                           loop_now(loop_of(lookup)) + wait);
}

/* Without memory for the new records, the old ones stay. */
static void replace_records(struct lookup *lookup, struct buffer *held, const struct buffer *new) {
    if (held->length == new->length &&
        memcmp(buffer_text(held), buffer_text(new), new->length) == 0)
        return;
    struct buffer copy = {0};
    if (new->length > 0)
        buffer_append(&copy, new->data, new->length);
    if (copy.failed) {
        retry_soon(lookup);
        return;
    }
    buffer_free(held);
    *held = copy;
    lookup->has_changed = true;
}

static void take_records(struct lookup *lookup, enum dns_set set, const struct buffer *records) {
    replace_records(lookup, &lookup->sets[set].records, records);
    lookup->sets[set].denied_since = NEVER;
    if (records->length > 0) {
        lookup->error = NULL;
        lookup->has_warned = false;
    }
}

static void take_error(struct lookup *lookup, bool is_denied, const char *reason) {
    lookup->has_changed |= !lookup_has_records(lookup) && lookup->error != reason;
    lookup->error = reason;
    lookup->is_denied = is_denied;
}

static void take_denial(struct lookup *lookup, enum dns_set set) {
    struct record_set *denied = &lookup->sets[set];
    if (denied->records.length == 0)
        return;
    const nanos now = loop_now(loop_of(lookup));
    denied->denied_since = MIN(denied->denied_since, now);
    if (now - denied->denied_since >= NXDOMAIN_HOLD)
        take_records(lookup, set, &(struct buffer){0});
}

/* For a source that gives both families at once. */
static void take_addresses(struct lookup *lookup, const struct buffer *records,
                           enum lookup_origin origin) {
    struct buffer families[DNS_SETS] = {0};
    dns_records_for_each (record, records)
        buffer_append(&families[ip_is_v4(&record->ip) ? SET_A : SET_AAAA],
                      &(struct dns_record){.ip = record->ip}, sizeof *record);
    const bool is_whole = !records->failed && !families[SET_A].failed && !families[SET_AAAA].failed;
    for (size_t set = 0; set < DNS_SETS; set++) {
        dns_records_sort(&families[set]);
        if (is_whole)
            take_records(lookup, set, &families[set]);
        buffer_free(&families[set]);
    }
    if (!is_whole) {
        retry_soon(lookup);
        return;
    }
    lookup->origin = origin;
    lookup->expires = NEVER;
    lookup->search.owner[0] = '\0';
    announce(lookup);
}

static void warn_once(struct lookup *lookup) {
    if (lookup->has_warned || !lookup_has_records(lookup))
        return;
    log_warning("pool %s: cannot resolve %s (%s); keeping its last answer", lookup->pool->name,
                lookup->name, lookup->error);
    lookup->has_warned = true;
}

static void call_getaddrinfo(struct job *job) {
    struct getaddrinfo_job *call = container_of(job, struct getaddrinfo_job, job);
    call->result = resolve_host(&call->host, &call->answer, NULL);
}

static void on_getaddrinfo_done(struct job *job) {
    cleanup_free struct getaddrinfo_job *call = container_of(job, struct getaddrinfo_job, job);
    cleanup_free struct address *addresses = call->answer.items;
    struct lookup *lookup = call->lookup;
    if (!lookup)
        return;
    lookup->job = NULL;
    if (lookup->origin == ORIGIN_HOSTS_OR_DNS)
        return;
    if (call->result == 0) {
        cleanup_buffer struct buffer records = {0};
        for (size_t i = 0; i < call->answer.count; i++)
            buffer_append(&records, &(struct dns_record){.ip = address_peer(&addresses[i]).ip},
                          sizeof(struct dns_record));
        /* Takes back the retry that the failure in DNS asked for. */
        loop_set_timer(loop_of(lookup), &lookup->refresh, NEVER);
        take_addresses(lookup, &records, ORIGIN_GETADDRINFO);
        refresh_when_due(lookup);
        return;
    }
    if (lookup->origin == ORIGIN_GETADDRINFO) {
        const bool is_denied = call->result == -ENOENT;
        for (size_t set = 0; set < DNS_SETS && is_denied; set++)
            take_denial(lookup, set);
        take_error(lookup, is_denied, is_denied ? "no such name" : "the system's resolver failed");
        warn_once(lookup);
        retry_soon(lookup);
    }
    announce(lookup);
}

static void ask_getaddrinfo(struct lookup *lookup) {
    if (lookup->job)
        return;
    struct pools *pools = lookup->pool->pools;
    cleanup_free struct getaddrinfo_job *call = malloc(sizeof *call);
    if (call) {
        *call = (struct getaddrinfo_job){
            .job = {.work = call_getaddrinfo, .done = on_getaddrinfo_done}, .lookup = lookup};
        strcpy(call->host.name, lookup->name);
    }
    if (call && blocking_submit(pools->resolver, &call->job, pools->loop) == 0)
        lookup->job = take_pointer(call);
    else
        retry_soon(lookup);
}

/* DNS need not know such a name, so its denials and failures mean nothing. */
static bool has_other_origin(const struct lookup *lookup) {
    return lookup->origin == ORIGIN_GETADDRINFO || lookup->origin == ORIGIN_GLUE;
}

static void on_dns_report(struct dns_search *search, enum dns_set set,
                          const struct dns_reply *reply, bool is_new_owner) {
    struct lookup *lookup = container_of(search, struct lookup, search);
    if (reply->error < 0 && has_other_origin(lookup))
        return;
    if (reply->error == 0) {
        if (is_new_owner)
            take_records(lookup, set == SET_A ? SET_AAAA : SET_A, &(struct buffer){0});
        take_records(lookup, set, &reply->records);
        replace_records(lookup, &lookup->glue, &reply->glue);
        lookup->origin = ORIGIN_HOSTS_OR_DNS;
        lookup->expires = MIN(lookup->expires, loop_now(search->loop) + MAX(reply->ttl, MIN_TTL));
        refresh_when_due(lookup);
    } else if (reply->error == -ENODATA) {
        take_records(lookup, set, &(struct buffer){0});
    } else if (reply->error == -ENOENT) {
        take_denial(lookup, set);
    } else if (set == SET_A) {
        retry_soon(lookup); /* not for AAAA, which fails for good on some networks */
    }

    if (reply->error < 0 && !search->is_answered) /* on_dns_failed() follows */
        take_error(lookup, reply->error == -ENOENT, reply->reason);
    else if (dns_search_awaits(search, SET_A))
        announce_within(lookup, A_WAIT);
    else
        announce(lookup);
}

static void on_dns_failed(struct dns_search *search) {
    struct lookup *lookup = container_of(search, struct lookup, search);
    if (has_other_origin(lookup)) {
        refresh_when_due(lookup);
        return;
    }
    warn_once(lookup);
    retry_soon(lookup);
    if (lookup->kind == LOOKUP_HOST && lookup->origin == ORIGIN_NONE)
        ask_getaddrinfo(lookup);
    announce_within(lookup, lookup->job ? GETADDRINFO_WAIT : 0);
}

/* Made at the first look-up, so that a takeover needs nothing for it. */
static struct name_sources *sources_of(struct pools *pools) {
    if (!pools->name_sources && !(pools->name_sources = calloc(1, sizeof *pools->name_sources)))
        return NULL;
    struct name_sources *sources = pools->name_sources;
    if (!sources->dns)
        sources->dns = dns_new(pools->loop);
    return sources->dns ? sources : NULL;
}

static int ask_sources(struct lookup *lookup) {
    struct name_sources *sources = sources_of(lookup->pool->pools);
    if (!sources)
        return -ENOMEM;
    cleanup_buffer struct buffer records = {0};
    const int result = lookup->kind == LOOKUP_SRV
                           ? -ENOENT
                           : hosts_file_find(&sources->hosts, lookup->name, &records);
    if (result == 0) {
        dns_search_stop(&lookup->search);
        take_addresses(lookup, &records, ORIGIN_HOSTS_OR_DNS);
        refresh_when_due(lookup);
    }
    if (result != -ENOENT)
        return result;
    /* DNS is asked as well, and takes over if it answers: it may only have been down at first. */
    if (lookup->origin == ORIGIN_GETADDRINFO)
        ask_getaddrinfo(lookup);
    return dns_search_start(&lookup->search, sources->dns);
}

static void on_refresh_due(struct timer *timer) {
    struct lookup *lookup = container_of(timer, struct lookup, refresh);
    if (lookup->has_result && lookup->pool->is_removed)
        return;
    lookup->expires = NEVER;
    lookup->search.has_records = lookup_has_records(lookup);
    const int result = ask_sources(lookup);
    if (result == 0)
        return;
    take_error(lookup, false,
               result == -ENOMEM ? "out of memory" : "cannot read /etc/hosts or /etc/resolv.conf");
    warn_once(lookup);
    retry_soon(lookup);
    announce(lookup);
}

void lookup_init(struct lookup *lookup, struct pool *pool, enum lookup_kind kind, const char *name,
                 void (*changed)(struct lookup *lookup)) {
    *lookup = (struct lookup){.pool = pool,
                              .kind = kind,
                              .changed = changed,
                              .sets = {{.denied_since = NEVER}, {.denied_since = NEVER}},
                              .expires = NEVER,
                              .search = {.loop = pool->pools->loop,
                                         .name = lookup->name,
                                         .is_srv = kind == LOOKUP_SRV,
                                         .is_absolute = kind == LOOKUP_SRV_TARGET,
                                         .report = on_dns_report,
                                         .failed = on_dns_failed},
                              .refresh.fire = on_refresh_due,
                              .first_result.fire = on_first_result_due};
    snprintf(lookup->name, sizeof lookup->name, "%s", name);
}

void lookup_start(struct lookup *lookup) {
    const bool can_wait = lookup->has_result && lookup_has_records(lookup) &&
                          lookup->origin != ORIGIN_GLUE &&
                          lookup->pool->set->config->resolve_interval != 0;
    refresh_by(lookup, can_wait ? lookup->expires : loop_now(loop_of(lookup)));
}

void lookup_stop(struct lookup *lookup) {
    dns_search_stop(&lookup->search);
    loop_set_timer(loop_of(lookup), &lookup->refresh, NEVER);
    loop_set_timer(loop_of(lookup), &lookup->first_result, NEVER);
    if (lookup->job)
        take_pointer(lookup->job)->lookup = NULL;
}

void lookup_free(struct lookup *lookup) {
    lookup_stop(lookup);
    for (size_t set = 0; set < DNS_SETS; set++)
        buffer_free(&lookup->sets[set].records);
    buffer_free(&lookup->glue);
}

void lookup_offer_glue(struct lookup *lookup, const struct buffer *records) {
    if (lookup->origin == ORIGIN_HOSTS_OR_DNS)
        return;
    if (records->length > 0)
        take_addresses(lookup, records, ORIGIN_GLUE);
    else
        lookup->origin = ORIGIN_NONE;
}

int lookup_add_record(struct lookup *lookup, const struct dns_record *record) {
    const bool is_first_set = lookup->kind == LOOKUP_SRV || ip_is_v4(&record->ip);
    struct buffer *records = &lookup->sets[is_first_set ? SET_A : SET_AAAA].records;
    buffer_append(records, record, sizeof *record);
    lookup->has_result = true;
    return records->failed ? -ENOMEM : 0;
}
