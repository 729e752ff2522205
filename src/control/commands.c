/* Runs each command. Those that visit connections are in connection_list.c and drain.c. */
#include "base/record.h"
#include "control/control.h"
#include "control/readiness.h"
#include "service/reload.h"

static void command_report(struct client *client) {
    const enum report_format format =
        client->request.command == COMMAND_STATS ? REPORT_STATS : REPORT_METRICS_IN_JSON;
    if (report_start(&client->report, client->control->service, format, &client->reply) < 0)
        client->reply.failed = true;
    client_send(client);
}

static void command_ready(struct client *client) {
    const enum readiness readiness =
        readiness_check(client->control->service, client->request.pool);
    if (readiness == READY_NO_SUCH_POOL)
        client_fail(client, "there is no pool \"%s\"; `servers` lists them", client->request.pool);
    else
        client_reply(client, json_pack("{sb ss*}", "ready", readiness == READY, "reason",
                                       readiness == READY ? NULL : readiness_text(readiness)));
}

/* Were all listed in the reply to each change, a run of changes would take quadratic time. */
#define BLOCKS_LISTED_ON_CHANGE 100

static void command_blocks(struct client *client) {
    size_t most =
        client->request.command == COMMAND_BLOCKS ? BLOCKLIST_MAX : BLOCKS_LISTED_ON_CHANGE;
    const struct blocklist *list = &client->control->service->workers.blocklist;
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

static void command_block(struct client *client) {
    struct blocklist *list = &client->control->service->workers.blocklist;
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
        command_blocks(client);
    }
}

struct requested_reload {
    struct reload reload;
    struct client *client;
};

static void on_reloaded(struct reload *reload, int result, const char *lines) {
    cleanup_free struct requested_reload *requested =
        container_of(reload, struct requested_reload, reload);
    if (result == 0)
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
        .reload = {.service = client->control->service,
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
        [COMMAND_STATS] = command_report,     [COMMAND_CONNECTIONS] = command_connections,
        [COMMAND_WHY] = command_why,          [COMMAND_TRACE] = command_trace,
        [COMMAND_KILL] = command_connections, [COMMAND_SERVERS] = command_servers,
        [COMMAND_DRAIN] = command_drain,      [COMMAND_ENABLE] = command_drain,
        [COMMAND_BLOCK] = command_block,      [COMMAND_UNBLOCK] = command_block,
        [COMMAND_BLOCKS] = command_blocks,    [COMMAND_RELOAD] = command_reload,
        [COMMAND_UPGRADE] = command_upgrade,  [COMMAND_LOG_LEVEL] = command_log_level,
        [COMMAND_METRICS] = command_report,   [COMMAND_TOP] = command_top,
        [COMMAND_HELP] = command_help,        [COMMAND_READY] = command_ready,
    };
    commands[client->request.command](client);
}
