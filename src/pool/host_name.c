#include "pool/host_name.h"

/* A name with no answer yet keeps its server down, so it is looked up again this soon. */
#define RETRY_INTERVAL (2 * SECOND)

/* It is allocated on its own, because getaddrinfo() may still be running when the name is freed. */
struct lookup {
    struct job job;
    struct host_name *name; /* NULL once nobody wants the answer */
    struct endpoint host;
    struct address_list answer;
    struct buffer error;
    int result;
};

static void resolve(struct job *job) {
    struct lookup *lookup = container_of(job, struct lookup, job);
    lookup->result = resolve_host(&lookup->host, &lookup->answer, &lookup->error);
}

static void take_answer(struct host_name *name, struct address_list *answer) {
    buffer_free(&name->error);
    if (name->answer.count == answer->count &&
        memcmp(name->answer.items, answer->items, answer->count * sizeof answer->items[0]) == 0)
        return;
    free(name->answer.items);
    name->answer = (struct address_list){take_pointer(answer->items), answer->count};
    char first[ADDRESS_TEXT_MAX];
    log_info("pool %s: %s is now %s%s", name->pool->name, name->host.name,
             address_format(&name->answer.items[0], first),
             name->answer.count > 1 ? " and more" : "");
    pool_refresh_soon(name->pool);
}

static void take_failure(struct host_name *name, const char *error) {
    const bool is_first = name->error.length == 0;
    buffer_clear(&name->error);
    buffer_puts(&name->error, error);
    if (is_first && name->answer.count > 0)
        log_warning("pool %s: cannot resolve %s (%s); keeping its last answer", name->pool->name,
                    name->host.name, error);
    else if (is_first)
        pool_refresh_soon(name->pool);
}

static void on_resolved(struct job *job) {
    cleanup_free struct lookup *lookup = container_of(job, struct lookup, job);
    struct host_name *name = lookup->name;
    if (name && name->listed) {
        name->has_result = true;
        if (lookup->result < 0)
            take_failure(name, buffer_text(&lookup->error));
        else
            take_answer(name, &lookup->answer);
    }
    if (name) {
        name->lookup = NULL;
        host_name_schedule(name);
    }
    free(lookup->answer.items);
    buffer_free(&lookup->error);
}

static void start_lookup(struct timer *timer) {
    struct host_name *name = container_of(timer, struct host_name, timer);
    struct pools *pools = name->pool->pools;
    if (!name->listed || (name->has_result && name->pool->is_removed))
        return;
    cleanup_free struct lookup *lookup = malloc(sizeof *lookup);
    if (lookup) {
        *lookup = (struct lookup){
            .job = {.work = resolve, .done = on_resolved}, .name = name, .host = name->host};
        if (blocking_submit(pools->resolver, &lookup->job, pools->loop) == 0) {
            name->lookup = take_pointer(lookup);
            return;
        }
    }
    loop_set_timer(pools->loop, timer, loop_now(pools->loop) + RETRY_INTERVAL);
}

void host_name_schedule(struct host_name *name) {
    if (name->lookup || !name->listed)
        return;
    struct loop *loop = name->pool->pools->loop;
    const nanos now = loop_now(loop);
    nanos due = clock_deadline(now, name->pool->set->config->resolve_interval);
    if (name->answer.count == 0)
        due = MIN(due, name->has_result ? now + RETRY_INTERVAL : now);
    loop_advance_timer(loop, &name->timer, due);
}

int host_name_add_members(struct server_set *set, const struct endpoint *host,
                          struct member member) {
    member.host_name = host_name_get(set->pool, host);
    if (!member.host_name)
        return -ENOMEM;
    const struct address_list *answer = &member.host_name->answer;
    bool has_address = false;
    for (size_t i = 0; i < answer->count; i++) {
        if (!source_reaches(&set->config->source, answer->items[i].any.sa_family))
            continue;
        if (server_set_add(set, &answer->items[i], member) < 0)
            return -ENOMEM;
        has_address = true;
    }
    return has_address ? 0 : server_set_add(set, NULL, member);
}

struct host_name *host_name_get(struct pool *pool, const struct endpoint *host) {
    char label[ENDPOINT_TEXT_MAX];
    endpoint_format(host, label);
    struct host_name *name;
    HASH_FIND_STR(pool->host_names, label, name);
    if (name || !(name = calloc(1, sizeof *name)))
        return name;
    name->pool = pool;
    name->host = *host;
    name->timer.fire = start_lookup;
    strcpy(name->label, label);
    HASH_ADD_STR(pool->host_names, label, name);
    if (!hash_added(name))
        free(take_pointer(name));
    return name;
}

void host_name_free(struct host_name *name) {
    HASH_DEL(name->pool->host_names, name);
    loop_set_timer(name->pool->pools->loop, &name->timer, NEVER);
    if (name->lookup)
        name->lookup->name = NULL;
    free(name->answer.items);
    buffer_free(&name->error);
    free(name);
}
