/* The control commands and their grammar, shared by the daemon and culvertctl. */
#pragma once

#include <string.h>

#include "base/buffer.h"
#include "base/cidr.h"
#include "base/clock.h"
#include "base/log.h"

/* The longest request line, and so the longest word in one. */
#define REQUEST_MAX 1024

#define REQUEST_FILTERS(line_break)                                                                \
    "id=N, listener=NAME, server=SERVER, client=CIDR, source=ADDRESS:PORT," line_break             \
    "waiting_for=SIDE or idle=DURATION"

enum command {
    COMMAND_STATS,
    COMMAND_CONNECTIONS,
    COMMAND_WHY,
    COMMAND_KILL,
    COMMAND_TRACE,
    COMMAND_SERVERS,
    COMMAND_READY,
    COMMAND_DRAIN,
    COMMAND_ENABLE,
    COMMAND_BLOCK,
    COMMAND_UNBLOCK,
    COMMAND_BLOCKS,
    COMMAND_RELOAD,
    COMMAND_UPGRADE,
    COMMAND_LOG_LEVEL,
    COMMAND_METRICS,
    COMMAND_TOP,
    COMMAND_HELP,
    COMMAND_COUNT,
};

/* The one plain argument that a command needs. */
enum command_subject {
    SUBJECT_NONE,
    SUBJECT_SERVER,
    SUBJECT_SOURCE,
    SUBJECT_LEVEL,
    SUBJECT_POOL, /* may be left out */
};

struct command_info {
    const char *name;
    const char *arguments; /* as `help` shows them */
    const char *summary;
    enum command_subject subject;
    unsigned words; /* the filters and options that it takes, for the parser */
};

extern const struct command_info command_table[COMMAND_COUNT];

/* A connection matches if it meets every part that is set. */
struct filter {
    uint64_t id; /* ids start at 1 */
    const char *listener;
    const char *server;
    bool has_client;
    struct cidr client;
    bool has_source;
    struct cidr source;
    uint16_t source_port;
    const char *waiting_for; /* "client" or "server" */
    nanos idle;
    bool narrows; /* it may leave some connection out */
};

/* Its strings point into the line that it was parsed from. */
struct request {
    enum command command;
    struct filter filter; /* connections, kill */
    const char *server;   /* drain, enable */
    const char *pool;     /* ready */
    struct cidr source;   /* block, unblock */
    nanos duration;       /* --over, --for */
    enum log_level level; /* log-level */
    bool dry_run;
    bool wait;
    bool wide;
};

/* Splits `line` in place. Returns 0, or -EINVAL after appending one line, with no newline. */
int request_parse(char *line, struct request *request, struct buffer *errors);

/*
 * What `drain --wait` still waits for on one server, or -ECANCELED if that is back in service.
 * culvertctl applies it to `servers` itself, so that it can show progress and outlast an upgrade.
 */
static inline int64_t drain_connections_left(const char *state, uint64_t active) {
    if (strcmp(state, "draining") == 0)
        return (int64_t)active;
    return strcmp(state, "drained") == 0 ? 0 : -ECANCELED;
}
