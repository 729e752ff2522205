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
    free(name->targets);
    name->targets = calloc(answer->count, sizeof *name->targets);
    name->target_count = name->targets ? answer->count : 0;
    for (size_t i = 0; i < name->target_count; i++)
        name->targets[i].address = answer->items[i];
    pool_follow_name(name);
}

static void take_failure(struct host_name *name, const char *error) {
    const bool is_first = name->error.length == 0;
    buffer_clear(&name->error);
    buffer_puts(&name->error, error);
    if (is_first && name->target_count > 0)
        log_warning("pool %s: cannot resolve %s (%s); keeping its last answer", name->pool->name,
                    name->host.name, error);
    else if (is_first)
        pool_follow_name(name);
}

static void on_resolved(struct job *job) {
    cleanup_free struct lookup *lookup = container_of(job, struct lookup, job);
    struct host_name *name = lookup->name;
    if (name && name->source) {
        name->has_result = true;
        if (lookup->result < 0)
            take_failure(name, buffer_text(&lookup->error));
        else
            take_answer(name, &lookup->answer);
    }
    if (name) {
        name->lookup = NULL;
        host_name_start(name);
    }
    free(lookup->answer.items);
    buffer_free(&lookup->error);
}

static void start_lookup(struct timer *timer) {
    struct host_name *name = container_of(timer, struct host_name, timer);
    struct pools *pools = name->pool->pools;
    if (!name->source || (name->has_result && name->pool->is_removed))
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

void host_name_start(struct host_name *name) {
    if (name->lookup || !name->source)
        return;
    struct loop *loop = name->pool->pools->loop;
    const nanos now = loop_now(loop);
    nanos due = clock_deadline(now, name->pool->set->config->resolve_interval);
    if (name->target_count == 0)
        due = MIN(due, name->has_result ? now + RETRY_INTERVAL : now);
    loop_advance_timer(loop, &name->timer, due);
}

void host_name_stop(struct host_name *name) {
    loop_set_timer(name->pool->pools->loop, &name->timer, NEVER);
}

struct host_name *host_name_get(struct pool *pool, const struct endpoint *host) {
    char label[ENDPOINT_TEXT_MAX];
    endpoint_format(host, label);
    struct host_name *name;
    HASH_FIND_STR(pool->host_names, label, name);
    if (name)
        name->users++;
    if (name || !(name = calloc(1, sizeof *name)))
        return name;
    name->pool = pool;
    name->users = 1;
    name->host = *host;
    name->timer.fire = start_lookup;
    strcpy(name->label, label);
    HASH_ADD_STR(pool->host_names, label, name);
    if (!hash_added(name))
        free(take_pointer(name));
    return name;
}

void host_name_put(struct host_name *name) {
    if (--name->users > 0)
        return;
    HASH_DEL(name->pool->host_names, name);
    loop_set_timer(name->pool->pools->loop, &name->timer, NEVER);
    if (name->lookup)
        name->lookup->name = NULL;
    free(name->targets);
    buffer_free(&name->error);
    free(name);
}

enum {
    TAG_POOL = 1,
    TAG_LABEL = 2,
    TAG_ADDRESS = 3,
    TAG_DRAINED = 4
};

void host_name_save(const struct host_name *name, struct state_writer *writer) {
    const size_t record = state_begin(writer, STATE_HOST_NAME);
    char text[ADDRESS_TEXT_MAX];
    state_put_text(writer, TAG_POOL, name->pool->name);
    state_put_text(writer, TAG_LABEL, name->label);
    state_put_number(writer, TAG_DRAINED, name->drained);
    for (size_t i = 0; i < name->target_count; i++)
        state_put_text(writer, TAG_ADDRESS, address_format(&name->targets[i].address, text));
    state_end(writer, record);
}

static int restore(struct pools *pools, struct state_record record) {
    struct pool *pool = pools_find(pools, state_text(state_find(record, TAG_POOL)) ?: "");
    const char *label = state_text(state_find(record, TAG_LABEL));
    if (!pool || !label)
        return -EBADMSG;
    struct host_name *name;
    HASH_FIND_STR(pool->host_names, label, name);
    if (!name)
        return 0;
    size_t count = 0;
    state_for_each (address, record, TAG_ADDRESS)
        count++;
    if (name->targets || !(name->targets = calloc(count + 1, sizeof *name->targets)))
        return -ENOMEM;
    name->drained = state_number(state_find(record, TAG_DRAINED));
    state_for_each (address, record, TAG_ADDRESS) {
        struct endpoint endpoint;
        if (endpoint_parse(state_text(address) ?: "", &endpoint, NULL) < 0 ||
            endpoint.kind != ENDPOINT_ADDRESS)
            return -EBADMSG;
        name->targets[name->target_count++].address = endpoint.address;
    }
    return pool_follow_name(name);
}

int host_names_restore(struct pools *pools, struct state_reader *reader) {
    int result = 0;
    state_for_each_record (record, reader, STATE_HOST_NAME)
        result = result ?: restore(pools, record);
    return result;
}
