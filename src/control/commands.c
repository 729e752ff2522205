#include "control/commands.h"

#include <errno.h>

#include "base/record.h"
#include "service/reload.h"

static struct service *service_of(const struct client *client) {
    return client->control->service;
}

static void command_stats(struct client *client) {
    client_send_report(client, REPORT_STATS);
}

static void command_metrics(struct client *client) {
    client_send_report(client, REPORT_METRICS_IN_JSON);
}

static void command_servers(struct client *client) {
    cleanup(stats_free) struct stats stats = {0};
    client->reply.failed = stats_gather_servers(&stats, service_of(client), NULL) < 0;
    if (!client->reply.failed)
        stats_write_servers(&stats, &client->reply);
    client_send(client);
}

/* Were all listed in the reply to each change, a run of changes would take quadratic time. */
#define BLOCKS_LISTED_ON_CHANGE 100

static void reply_with_blocks(struct client *client, size_t most) {
    const struct blocklist *list = &service_of(client)->workers.blocklist;
    const struct blocklist_entry *entry = list->entries;
    if (list->count > most) {
        entry = ELMT_FROM_HH(entry->hh.tbl, entry->hh.tbl->tail);
        while (--most > 0)
            entry = entry->hh.prev;
    }
    buffer_puts(&client->reply, "{\"blocks\":[");
    for (; entry; entry = entry->hh.next) {
        const struct block *block = &entry->block;
        char source[ADDRESS_TEXT_MAX];
        struct record row = record_begin(&client->reply, FORMAT_JSON);
        record_text(&row, "source", cidr_format(&block->source, source));
        record_seconds(&row, "expires_seconds",
                       block->expires == NEVER ? -1
                                               : MAX(block->expires - loop_now(list->loop), 0));
        record_end(&row);
        buffer_puts(&client->reply, entry->hh.next ? "," : "");
    }
    buffer_printf(&client->reply, "],\"total\":%zu}", (size_t)list->count);
    client_send(client);
}

static void command_blocks(struct client *client) {
    reply_with_blocks(client, BLOCKLIST_MAX);
}

static void command_block(struct client *client) {
    struct blocklist *list = &service_of(client)->workers.blocklist;
    const struct request *request = &client->request;
    const bool adds = request->command == COMMAND_BLOCK;
    const struct block block = {request->source,
                                clock_deadline(loop_now(list->loop), request->duration)};
    const int result = adds ? blocklist_add(list, &block) : blocklist_remove(list, &block.source);
    char source[ADDRESS_TEXT_MAX];
    cidr_format(&block.source, source);
    if (result == -ENOENT) {
        client_fail(client, "%s is not blocked; `blocks` lists what is", source);
    } else if (result == -E2BIG) {
        client_fail(client, "there are %d blocks already; use wider ranges, or `deny` in the file",
                    BLOCKLIST_MAX);
    } else if (result < 0) {
        client_reply(client, NULL);
    } else {
        log_info("%s %s", adds ? "blocked" : "unblocked", source);
        reply_with_blocks(client, BLOCKS_LISTED_ON_CHANGE);
    }
}

struct requested_reload {
    struct reload reload;
    struct client *client;
};

static void on_reloaded(struct reload *reload, bool ok, const char *lines) {
    cleanup_free struct requested_reload *requested =
        container_of(reload, struct requested_reload, reload);
    if (ok)
        client_reply(requested->client,
                     json_pack("{sb sb so}", "ok", true, "dry_run", reload->is_dry_run, "changes",
                               json_lines(lines)));
    else
        client_fail_with_lines(requested->client, lines);
}

static void command_reload(struct client *client) {
    struct requested_reload *requested = malloc(sizeof *requested);
    if (!requested) {
        client_reply(client, NULL);
        return;
    }
    *requested = (struct requested_reload){
        .reload = {.service = service_of(client),
                   .flags = client->control->flags,
                   .is_dry_run = client->request.dry_run,
                   .done = on_reloaded},
        .client = client,
    };
    reload_start(&requested->reload);
}

static void command_upgrade(struct client *client) {
    client->control->upgrade(client->control, client);
}

static void command_log_level(struct client *client) {
    log_set_level(client->request.level);
    client_reply(client, json_pack("{ss}", "level", log_level_names[client->request.level]));
}

static void command_top(struct client *client) {
    client_fail(client, "top is a screen that culvertctl draws; run `culvertctl top`");
}

static void command_help(struct client *client) {
    json_t *commands = json_array();
    for (const struct command_info *info = command_table; info < command_table + COMMAND_COUNT;
         info++)
        json_push(&commands, json_pack("{ss ss ss}", "name", info->name, "arguments",
                                       info->arguments, "summary", info->summary));
    client_reply(client, json_pack("{so}", "commands", commands));
}

void commands_run(struct client *client) {
    static void (*const commands[COMMAND_COUNT])(struct client *) = {
        [COMMAND_STATS] = command_stats,      [COMMAND_CONNECTIONS] = command_connections,
        [COMMAND_KILL] = command_connections, [COMMAND_SERVERS] = command_servers,
        [COMMAND_DRAIN] = command_drain,      [COMMAND_ENABLE] = command_drain,
        [COMMAND_BLOCK] = command_block,      [COMMAND_UNBLOCK] = command_block,
        [COMMAND_BLOCKS] = command_blocks,    [COMMAND_RELOAD] = command_reload,
        [COMMAND_UPGRADE] = command_upgrade,  [COMMAND_LOG_LEVEL] = command_log_level,
        [COMMAND_METRICS] = command_metrics,  [COMMAND_TOP] = command_top,
        [COMMAND_HELP] = command_help,
    };
    commands[client->request.command](client);
}
