#include "base/sink.h"
#include "pool/lookup.h"
#include "state/codec.h"
#include "state/format.h"
#include "state/state.h"

/* By name, so that a later release may add counters and drop them. Zeros are left out. */
static json_t *save_totals(const struct totals *totals) {
    json_t *object = json_object();
    for (size_t i = 0; i < NAMED_COUNTERS; i++)
        if (totals->values[i] > 0)
            json_put(&object, counter_table[i].name, json_count(totals->values[i]));
    for (size_t i = 0; i < HISTOGRAM_COUNT; i++) {
        json_t *values = json_array();
        for (size_t j = 0; j < HISTOGRAM_BUCKETS + 2; j++)
            json_push(&values, json_count(totals->values[histogram_table[i].first + j]));
        json_put(&object, histogram_table[i].name, values);
    }
    return object;
}

/* Printed for the rehearsal and kept, so that it adds nothing to the pause. NULL: no memory. */
static const char *text_of(struct snapshot *snapshot) {
    if (!snapshot->text.data)
        config_print(snapshot->config, &snapshot->text);
    if (snapshot->text.failed)
        buffer_free(&snapshot->text);
    return snapshot->text.data;
}

/* An account's mark, less `first_mark`, is its place in `accounts`. */
static json_t *save_snapshot(struct snapshot *snapshot, uint64_t first_mark, json_t **accounts) {
    json_t *places = json_array();
    for (size_t i = 0; i < snapshot->config->listener_count; i++) {
        struct account *account = snapshot->listeners[i].account;
        if (account->mark < first_mark) {
            const struct totals totals = account_totals(account);
            account->mark = ++snapshot->service->last_account_mark;
            json_push(accounts,
                      json_pack("{so sI}", "counters", save_totals(&totals), "accepts_paid_until",
                                (json_int_t)account->accepts_paid_until));
        }
        json_push(&places, json_count(account->mark - first_mark));
    }
    return json_pack("{ss so}", "config", text_of(snapshot), "accounts", places);
}

static void put_snapshots(json_t **header, struct service *service) {
    const uint64_t first_mark = service->last_account_mark + 1;
    json_t *snapshots = json_array();
    json_t *accounts = json_array();
    uint32_t count = 0;
    struct snapshot *snapshot;
    TAILQ_FOREACH_REVERSE (snapshot, &service->snapshots, snapshot_list, link) {
        snapshot->number = count++;
        json_push(&snapshots, save_snapshot(snapshot, first_mark, &accounts));
    }
    json_put(header, "snapshots", snapshots);
    json_put(header, "accounts", accounts);
}

static json_t *save_lookup(const struct lookup *lookup) {
    json_t *addresses = json_array();
    char text[ADDRESS_TEXT_MAX];
    for (size_t i = 0; i < lookup->answer.count; i++)
        json_push(&addresses, json_string(address_format(&lookup->answer.items[i], text)));
    return json_pack("{ss ss so sb}", "pool", lookup->pool->name, "name", lookup->label,
                     "addresses", addresses, "drained", lookup->drained);
}

/* An array, since there may be many thousands and the connections wait meanwhile. */
static json_t *save_server(struct server *server) {
    const struct server_counts counts = server_counts(server);
    return json_pack("[s o s i b b i I o I I]", server->pool->name, json_exact(server->label),
                     server->lookup ? server->lookup->label : "", (int)server->health,
                     server->checked, server->drained, (int)server->contrary_results,
                     (json_int_t)server->changed_at, json_text(server->last_check),
                     (json_int_t)counts.connections, (json_int_t)counts.failures);
}

static void put_pools(json_t **header, const struct pools *pools) {
    json_t *names = json_array();
    json_t *servers = json_array();
    uint32_t count = 0;
    hash_for_each (pool, pools->by_name) {
        hash_for_each (lookup, pool->lookups)
            json_push(&names, save_lookup(lookup));
        hash_for_each (server, pool->servers) {
            server->number = count++;
            json_push(&servers, save_server(server));
        }
    }
    json_put(header, "names", names);
    json_put(header, "servers", servers);
}

static json_t *save_sockets(const struct bindings *bindings, struct buffer *descriptors) {
    json_t *sockets = json_array();
    hash_for_each (binding, bindings->by_key) {
        json_push(&sockets, json_pack("{si so ss ss sb sb}", "fd", binding->fd, "key",
                                      json_exact(binding->key), "source", binding->source, "owner",
                                      binding->owner, "inherited", binding->is_inherited,
                                      "announced", binding->is_announced));
        buffer_append(descriptors, &binding->fd, sizeof binding->fd);
    }
    return sockets;
}

/* Closing an epoll set of thousands is a third of the pause, so the next image does it later. */
static json_t *save_spent(const struct workers *workers, struct buffer *descriptors) {
    json_t *spent = json_array();
    for (size_t i = 0; i < workers->count; i++) {
        const int fd = loop_epoll_fd(workers->each[i].loop);
        json_push(&spent, json_integer(fd));
        buffer_append(descriptors, &fd, sizeof fd);
    }
    return spent;
}

static json_t *save_blocks(const struct blocklist *list) {
    json_t *blocks = json_array();
    char text[ADDRESS_TEXT_MAX];
    hash_for_each (entry, list->entries)
        json_push(&blocks, json_pack("[s I]", cidr_format(&entry->block.source, text),
                                     (json_int_t)entry->block.expires));
    return blocks;
}

static json_t *save_logs(const struct service *service, struct buffer *descriptors) {
    const struct sink *access = service->access_sink;
    const int fd = access ? sink_fd(access) : -1;
    if (access)
        buffer_append(descriptors, &fd, sizeof fd);
    return json_pack("{ss so si so}", "level", log_level_names[log_get_level()], "dropped",
                     json_count(sink_dropped(log_sink())), "access_fd", fd, "access_dropped",
                     json_count(access ? sink_dropped(access) : 0));
}

static json_t *save_history(const struct service *service) {
    json_t *io = json_object();
    for (enum pump_counter id = 0; id < PUMP_COUNTERS; id++)
        json_put(&io, pump_counter_names[id], json_count(workers_count(&service->workers, id)));
    json_t *history = json_pack("{sI so so}", "started", (json_int_t)service->started, "retired",
                                save_totals(&service->retired), "io", io);
    json_put(&history, "last_id", json_count(service->workers.last_id));
    json_put(&history, "reloads", json_count(service->reloads));
    json_put(&history, "upgrades", json_count(service->upgrades));
    if (service->last_reload_failed)
        json_put(&history, "reload_error", json_paragraph(service->reload_error ?: ""));
    return history;
}

static void write_frame(struct buffer *out, const json_t *header) {
    cleanup_buffer struct buffer text = {0};
    json_write(&text, header);
    struct codec codec = {.out = out};
    buffer_puts(out, STATE_MAGIC);
    codec_number(&codec, STATE_VERSION, 4);
    codec_bytes(&codec, text.data, &text.length);
    out->failed |= text.failed;
}

void state_save_header(struct service *service, json_t *upgrade, struct buffer *out,
                       struct buffer *descriptors) {
    cleanup_json json_t *header = json_pack("{sO}", "upgrade", upgrade);
    json_put(&header, "history", save_history(service));
    json_put(&header, "logs", save_logs(service, descriptors));
    json_put(&header, "sockets", save_sockets(&service->bindings, descriptors));
    json_put(&header, "spent", save_spent(&service->workers, descriptors));
    json_put(&header, "blocks", save_blocks(&service->workers.blocklist));
    put_snapshots(&header, service);
    put_pools(&header, &service->pools);
    write_frame(out, header);
}
