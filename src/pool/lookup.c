#include "pool/lookup.h"

/* A name with no answer yet keeps its server down, so it is asked for again this soon. */
#define RETRY_INTERVAL (2 * SECOND)

/* Apart from its look-up, because a hung resolver can outlast that. */
struct question {
    struct job job;
    struct lookup *lookup; /* NULL once nobody wants the answer */
    struct endpoint host;
    struct address_list answer;
    const char *error;
};

static void resolve(struct job *job) {
    struct question *question = container_of(job, struct question, job);
    question->error = resolve_host(&question->host, &question->answer);
}

static bool is_same_answer(const struct address_list *a, const struct address_list *b) {
    return a->count == b->count && memcmp(a->items, b->items, a->count * sizeof a->items[0]) == 0;
}

/* These two return whether the roster has to change. */

static bool take_answer(struct lookup *lookup, struct address_list *answer) {
    lookup->error = NULL;
    if (is_same_answer(&lookup->answer, answer))
        return false;
    free(lookup->answer.items);
    lookup->answer = (struct address_list){take_pointer(answer->items), answer->count};
    char first[ADDRESS_TEXT_MAX];
    log_info("pool %s: %s is now %s%s", lookup->pool->name, lookup->host.name,
             address_format(&lookup->answer.items[0], first),
             lookup->answer.count > 1 ? " and more" : "");
    return true;
}

static bool take_failure(struct lookup *lookup, const char *error) {
    const bool is_news = !lookup->error;
    lookup->error = error;
    if (is_news && lookup->answer.count > 0)
        log_warning("pool %s: cannot resolve %s (%s); keeping its last answer", lookup->pool->name,
                    lookup->host.name, error);
    return is_news && lookup->answer.count == 0;
}

static void on_answer(struct job *job) {
    struct question *question = container_of(job, struct question, job);
    struct lookup *lookup = question->lookup;
    if (lookup && lookup->listed) {
        lookup->asked = true;
        if (question->error ? take_failure(lookup, question->error)
                            : take_answer(lookup, &question->answer))
            pool_refresh_soon(lookup->pool);
    }
    if (lookup) {
        lookup->question = NULL;
        lookup_schedule(lookup);
    }
    free(question->answer.items);
    free(question);
}

static void ask(struct timer *timer) {
    struct lookup *lookup = container_of(timer, struct lookup, timer);
    struct pools *pools = lookup->pool->pools;
    if (!lookup->listed || (lookup->asked && pool_is_removed(lookup->pool)))
        return;
    cleanup_free struct question *question = malloc(sizeof *question);
    if (question) {
        *question = (struct question){
            .job = {.work = resolve, .done = on_answer}, .lookup = lookup, .host = lookup->host};
        if (blocking_submit(pools->resolver, &question->job, pools->loop) == 0) {
            lookup->question = take_pointer(question);
            return;
        }
    }
    loop_set_timer(pools->loop, timer, loop_now(pools->loop) + RETRY_INTERVAL);
}

void lookup_schedule(struct lookup *lookup) {
    if (lookup->question || !lookup->listed)
        return;
    struct loop *loop = lookup->pool->pools->loop;
    const nanos now = loop_now(loop);
    nanos due = clock_deadline(now, lookup->pool->roster->settings.config->resolve_interval);
    if (lookup->answer.count == 0)
        due = MIN(due, lookup->asked ? now + RETRY_INTERVAL : now);
    loop_advance_timer(loop, &lookup->timer, due);
}

struct lookup *lookup_new(struct pool *pool, const struct endpoint *host) {
    struct lookup *lookup = calloc(1, sizeof *lookup);
    if (!lookup)
        return NULL;
    lookup->pool = pool;
    lookup->host = *host;
    lookup->timer.fire = ask;
    endpoint_format(host, lookup->label);
    return lookup;
}

void lookup_free(struct lookup *lookup) {
    loop_set_timer(lookup->pool->pools->loop, &lookup->timer, NEVER);
    if (lookup->question)
        lookup->question->lookup = NULL;
    free(lookup->answer.items);
    free(lookup);
}
