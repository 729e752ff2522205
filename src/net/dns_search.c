#include "net/dns_search.h"

#include <stdio.h>
#include <string.h>

/* Once the A query has failed or got NXDOMAIN. Some networks drop every AAAA query. */
#define AAAA_WAIT (200 * MILLISECOND)

struct question {
    struct dns_query query;
    struct dns_candidate *candidate;
    int error; /* a timeout until there is a reply */
    const char *reason;
};

struct dns_candidate {
    struct dns_search *search;
    char name[HOST_MAX + 1];
    struct question questions[DNS_SETS];
};

static size_t set_count(const struct dns_search *search) {
    return search->is_srv ? 1 : DNS_SETS;
}

static bool is_owner(const struct dns_candidate *candidate) {
    return strcmp(candidate->name, candidate->search->owner) == 0;
}

static void report_error(struct dns_search *search, enum dns_set set, int error,
                         const char *reason) {
    search->report(search, set, &(struct dns_reply){.error = error, .reason = reason}, false);
}

static void ask(struct dns_search *search, struct dns_candidate *candidate) {
    search->current = candidate;
    for (size_t set = 0; set < set_count(search); set++) {
        struct question *question = &candidate->questions[set];
        question->error = -ETIMEDOUT;
        question->reason = "the DNS server does not answer";
        if (!question->query.exchange && dns_ask(search->dns, &question->query) < 0)
            question->reason = "out of memory";
    }
    /* Without the first query, no reply might ever move the search on. */
    loop_set_timer(search->loop, &search->aaaa_wait,
                   dns_search_awaits(search, SET_A) ? NEVER : loop_now(search->loop) + AAAA_WAIT);
}

static struct dns_candidate *next_candidate(const struct dns_search *search) {
    const bool only_owner =
        search->failure && search->has_records && search->owner[0] && !search->is_owner_gone;
    const struct dns_candidate *end = search->candidates + search->candidate_count;
    for (struct dns_candidate *next = search->current + 1; next < end; next++)
        if (!only_owner || is_owner(next))
            return next;
    return NULL;
}

/* The present candidate gave no records. */
static void pass_over(struct timer *timer) {
    struct dns_search *search = container_of(timer, struct dns_search, aaaa_wait);
    loop_set_timer(search->loop, timer, NEVER);
    const struct question *questions = search->current->questions;
    const struct question *first = &questions[0], *last = &questions[set_count(search) - 1];
    const bool is_denied = dns_is_negative(first->error) && dns_is_negative(last->error);

    if (is_owner(search->current) && search->has_records && !is_denied) {
        /* NODATA beside a failure is not enough to give up a family's addresses. */
        for (size_t set = set_count(search); set-- > 0;)
            report_error(search, set,
                         questions[set].error == -ENODATA ? -EAGAIN : questions[set].error,
                         questions[set].reason);
        search->failed(search);
        return;
    }
    search->is_owner_gone |= is_owner(search->current);
    if (!is_denied && first->error != -ENOENT)
        search->failure = dns_is_negative(first->error) ? last->reason : first->reason;
    struct dns_candidate *next = next_candidate(search);
    if (next) {
        ask(search, next);
        return;
    }
    const bool is_gone = !search->failure || (search->is_owner_gone && search->has_records);
    const char *denial = search->is_srv ? "no such SRV record" : "no such name";
    for (size_t set = 0; set < set_count(search); set++)
        report_error(search, set, is_gone ? -ENOENT : -EAGAIN, is_gone ? denial : search->failure);
    search->failed(search);
}

static void accept_records(struct dns_search *search, enum dns_set set,
                           const struct dns_reply *reply) {
    const struct dns_candidate *candidate = search->current;
    const bool is_new_owner = search->owner[0] != '\0' && !is_owner(candidate);
    strcpy(search->owner, candidate->name);
    search->is_answered = true;
    loop_set_timer(search->loop, &search->aaaa_wait, NEVER);
    search->report(search, set, reply, is_new_owner);

    const enum dns_set other = set == SET_A ? SET_AAAA : SET_A;
    const struct question *question = &candidate->questions[other];
    if (!search->is_srv && !question->query.exchange && question->error < 0)
        report_error(search, other, question->error, question->reason);
}

static void on_reply(struct dns_query *query, const struct dns_reply *reply) {
    struct question *question = container_of(query, struct question, query);
    struct dns_candidate *candidate = question->candidate;
    struct dns_search *search = candidate->search;
    const enum dns_set set = question - candidate->questions;
    question->error = reply->error;
    question->reason = reply->reason;

    if (candidate != search->current) {
        if (reply->error == 0 && is_owner(candidate))
            search->report(search, set, reply, false);
    } else if (reply->error == 0) {
        accept_records(search, set, reply);
    } else if (search->is_answered) {
        search->report(search, set, reply, false);
    } else if (!dns_search_awaits(search, SET_A) && !dns_search_awaits(search, SET_AAAA)) {
        pass_over(&search->aaaa_wait);
    } else if (set == SET_A && reply->error != -ENODATA) {
        loop_set_timer(search->loop, &search->aaaa_wait, loop_now(search->loop) + AAAA_WAIT);
    }
}

static void add_candidate(struct dns_search *search, const char *domain) {
    struct dns_candidate *candidate = &search->candidates[search->candidate_count];
    if (snprintf(candidate->name, sizeof candidate->name, "%s%s%s", search->name, domain ? "." : "",
                 domain ?: "") > HOST_MAX)
        return;
    candidate->search = search;
    const ns_type types[] = {search->is_srv ? ns_t_srv : ns_t_a, ns_t_aaaa};
    for (size_t set = 0; set < DNS_SETS; set++)
        candidate->questions[set] = (struct question){
            .query = {.name = candidate->name, .type = types[set], .done = on_reply},
            .candidate = candidate};
    search->candidate_count++;
}

/* As in resolv.conf(5): the name itself comes first if it has `ndots` dots, and otherwise last. */
static int list_candidates(struct dns_search *search, const struct dns_search_list *list) {
    const bool is_absolute = search->is_absolute || search->name[strlen(search->name) - 1] == '.';
    const char *domains = buffer_text(&list->domains);
    const char *end = is_absolute ? domains : domains + list->domains.length;
    size_t count = 1, dots = 0;
    for (const char *domain = domains; domain < end; domain += strlen(domain) + 1)
        count++;
    for (const char *letter = search->name; *letter; letter++)
        dots += *letter == '.';
    if (!(search->candidates = calloc(count, sizeof search->candidates[0])))
        return -ENOMEM;
    if (dots >= list->ndots)
        add_candidate(search, NULL);
    for (const char *domain = domains; domain < end; domain += strlen(domain) + 1)
        add_candidate(search, domain);
    if (dots < list->ndots)
        add_candidate(search, NULL);
    search->list_version = list->version;
    return 0;
}

int dns_search_start(struct dns_search *search, struct dns *dns) {
    const struct dns_search_list *list = dns_configure(dns);
    if (!list)
        return -EIO;
    if (search->list_version != list->version)
        dns_search_stop(search);
    if (!search->candidates && list_candidates(search, list) < 0)
        return -ENOMEM;
    search->dns = dns;
    search->aaaa_wait.fire = pass_over;
    search->is_answered = search->is_owner_gone = false;
    search->failure = NULL;
    ask(search, search->candidates);
    return 0;
}

void dns_search_stop(struct dns_search *search) {
    for (size_t i = 0; i < search->candidate_count; i++)
        for (size_t set = 0; set < DNS_SETS; set++)
            dns_cancel(&search->candidates[i].questions[set].query);
    loop_set_timer(search->loop, &search->aaaa_wait, NEVER);
    free(take_pointer(search->candidates));
    search->candidate_count = 0;
    search->current = NULL;
}

bool dns_search_awaits(const struct dns_search *search, enum dns_set set) {
    return search->current && search->current->questions[set].query.exchange;
}
