#include "control/request.h"

#include <strings.h>

#include "base/endpoint.h"
#include "base/text.h"
#include "base/units.h"

#define BLANKS " \t\r\n"
#define BIT(word) (1u << (word))
#define FILTERS (BIT(WORD_OVER) - 1)

/* What may follow a command in any order: filters, then options. */
enum word {
    WORD_ID,
    WORD_LISTENER,
    WORD_SERVER,
    WORD_CLIENT,
    WORD_SOURCE,
    WORD_WAITING_FOR,
    WORD_IDLE,
    WORD_OVER,
    WORD_FOR,
    WORD_WAIT,
    WORD_DRY_RUN,
    WORD_WIDE,
    WORD_COUNT,
};

static const char *const word_names[WORD_COUNT] = {
    [WORD_ID] = "id",
    [WORD_LISTENER] = "listener",
    [WORD_SERVER] = "server",
    [WORD_CLIENT] = "client",
    [WORD_IDLE] = "idle",
    [WORD_OVER] = "--over",
    [WORD_FOR] = "--for",
    [WORD_WAIT] = "--wait",
    [WORD_DRY_RUN] = "--dry-run",
    [WORD_SOURCE] = "source",
    [WORD_WAITING_FOR] = "waiting_for",
    [WORD_WIDE] = "--wide",
};

const struct command_info command_table[COMMAND_COUNT] = {
    [COMMAND_STATS] = {"stats", "", .summary = "totals, then each listener, loop and server"},
    [COMMAND_CONNECTIONS] = {"connections", "[FILTER...] [--wide]", "list live connections",
                             .words = FILTERS | BIT(WORD_WIDE)},
    [COMMAND_WHY] = {"why", "[FILTER...]", "say what is slow, with the evidence", .words = FILTERS},
    [COMMAND_KILL] = {"kill", "FILTER... [--dry-run]", "reset the connections that match",
                      .words = FILTERS | BIT(WORD_DRY_RUN)},
    [COMMAND_TRACE] = {"trace", "[FILTER...]", "follow connections' events live", .words = FILTERS},
    [COMMAND_SERVERS] = {"servers", "", .summary = "each server's state and last check"},
    [COMMAND_READY] = {"ready", "[POOL]", "exit 0 if clients should be sent here",
                       .subject = SUBJECT_POOL},
    [COMMAND_DRAIN] = {"drain", "SERVER [--over DURATION] [--wait]",
                       "send a server no new connections", .subject = SUBJECT_SERVER,
                       .words = BIT(WORD_OVER) | BIT(WORD_WAIT)},
    [COMMAND_ENABLE] = {"enable", "SERVER", "take a server back into service",
                        .subject = SUBJECT_SERVER},
    [COMMAND_BLOCK] = {"block", "CIDR [--for DURATION]", "refuse new connections from a source",
                       .subject = SUBJECT_SOURCE, .words = BIT(WORD_FOR)},
    [COMMAND_UNBLOCK] = {"unblock", "CIDR", "lift a block", .subject = SUBJECT_SOURCE},
    [COMMAND_BLOCKS] = {"blocks", "", .summary = "list the blocked sources"},
    [COMMAND_RELOAD] = {"reload", "[--dry-run]", "apply the file, all or nothing",
                        .words = BIT(WORD_DRY_RUN)},
    [COMMAND_UPGRADE] = {"upgrade", "", .summary = "become the binary now on disk"},
    [COMMAND_LOG_LEVEL] = {"log-level", "LEVEL", "log at error, warning, info or debug",
                           .subject = SUBJECT_LEVEL},
    [COMMAND_METRICS] = {"metrics", "", .summary = "print the Prometheus metrics"},
    [COMMAND_TOP] = {"top", "", .summary = "watch the daemon live"},
    [COMMAND_HELP] = {"help", "", .summary = "list the commands"},
};

/* Starts an error that quotes the user's text. */
static void complain(struct buffer *errors, const char *what, const char *name, const char *text) {
    buffer_printf(errors, "%s %s%s\"", what, name, *name ? " " : "");
    text_escape(errors, text, strlen(text));
    buffer_puts(errors, "\"");
}

/* Ends an error with the command's synopsis. */
static int fail_with_usage(const struct command_info *command, struct buffer *errors) {
    return invalid(errors, "; usage: %s%s%s%s", command->name, *command->arguments ? " " : "",
                   command->arguments,
                   command->words & FILTERS ? ", where FILTER is " REQUEST_FILTERS(" ") : "");
}

static int parse_command(struct request *request, const char *text, struct buffer *errors) {
    const char *names[COMMAND_COUNT];
    for (request->command = 0; request->command < COMMAND_COUNT; request->command++) {
        names[request->command] = command_table[request->command].name;
        if (strcasecmp(text, names[request->command]) == 0)
            return 0;
    }
    complain(errors, "unknown", "command", text);
    const char *nearest = text_nearest(text, names, COMMAND_COUNT);
    return nearest ? invalid(errors, "; did you mean \"%s\"?", nearest)
                   : invalid(errors, "; \"help\" lists the commands");
}

/* Returns the word, if it is one that the command takes, or -EINVAL. */
static int find_word(const struct command_info *command, const char *name, struct buffer *errors) {
    const char *names[WORD_COUNT];
    size_t count = 0;
    for (int word = 0; word < WORD_COUNT; word++) {
        if (!(command->words & BIT(word)))
            continue;
        if (strcasecmp(name, word_names[word]) == 0)
            return word;
        names[count++] = word_names[word];
    }
    const char *kind = *name == '-' ? "option" : command->words & FILTERS ? "filter" : "";
    complain(errors, *kind ? "unknown" : "unexpected", kind, name);
    const char *nearest = count > 0 ? text_nearest(name, names, count) : NULL;
    return nearest ? invalid(errors, "; did you mean \"%s\"?", nearest)
                   : fail_with_usage(command, errors);
}

/* An address with its port, a port alone, or an address or range alone. */
static int parse_source(const char *text, struct filter *filter, struct buffer *errors) {
    filter->has_source = cidr_parse(text, &filter->source, NULL) == 0;
    if (filter->has_source)
        return 0;
    struct endpoint endpoint;
    if (endpoint_parse(text, &endpoint, NULL) < 0 || endpoint.port == 0 || endpoint.last_port ||
        (endpoint.kind != ENDPOINT_ADDRESS && endpoint.kind != ENDPOINT_ANY))
        return invalid(errors, "expected 10.0.0.1:41234, 41234, 10.0.0.1 or 10.0.0.0/24");
    filter->has_source = endpoint.kind == ENDPOINT_ADDRESS && !endpoint.bare_port;
    filter->source = (struct cidr){address_peer(&endpoint.address).ip, CIDR_ALL_BITS};
    filter->source_port = endpoint.port;
    return 0;
}

static int parse_value(struct request *request, enum word word, const char *value,
                       struct buffer *errors) {
    switch (word) {
    case WORD_ID:
        if (number_parse(value, &request->filter.id, NULL) < 0 || request->filter.id == 0)
            return invalid(errors, "expected a number from \"connections\"");
        return 0;
    case WORD_LISTENER:
        request->filter.listener = value;
        return 0;
    case WORD_SERVER:
        request->filter.server = value;
        return 0;
    case WORD_CLIENT:
        request->filter.has_client = true;
        return cidr_parse(value, &request->filter.client, errors);
    case WORD_SOURCE:
        return parse_source(value, &request->filter, errors);
    case WORD_WAITING_FOR:
        request->filter.waiting_for = value;
        return strcmp(value, "client") == 0 || strcmp(value, "server") == 0
                   ? 0
                   : invalid(errors, "expected client or server");
    case WORD_IDLE:
        return duration_parse(value, &request->filter.idle, errors);
    case WORD_OVER:
    case WORD_FOR:
        if (duration_parse(value, &request->duration, errors) < 0)
            return -EINVAL;
        /* Zero would be read as "for ever" by some and as "at once" by others. */
        return request->duration ? 0
                                 : invalid(errors, "expected a duration above zero, such as 30s");
    default:
        return invalid(errors, "it takes no value");
    }
}

static int refuse_value(const char *name, const char *value, const char *reason,
                        struct buffer *errors) {
    complain(errors, "bad", name, value);
    return invalid(errors, ": %s", reason);
}

static int parse_subject(struct request *request, const char *text, struct buffer *errors) {
    char reason[256] = "";
    switch (command_table[request->command].subject) {
    case SUBJECT_SOURCE:
        if (cidr_parse(text, &request->source, &BUFFER_OVER(reason)) < 0)
            return refuse_value("source", text, reason, errors);
        return 0;
    case SUBJECT_LEVEL:
        for (request->level = 0; log_level_names[request->level]; request->level++)
            if (strcasecmp(text, log_level_names[request->level]) == 0)
                return 0;
        return refuse_value("level", text, "expected error, warning, info or debug", errors);
    case SUBJECT_POOL:
        request->pool = text;
        return 0;
    default:
        request->server = text;
        return 0;
    }
}

/*
 * Takes "name", "name=value", or "--name" with its value in the next word. `rest` is strtok_r's
 * place in the line, and `seen` has a bit for each enum word.
 */
static int parse_word(struct request *request, char *text, char **rest, unsigned *seen,
                      struct buffer *errors) {
    const struct command_info *command = &command_table[request->command];
    char *value = text;
    const int word = find_word(command, strsep(&value, "="), errors);
    if (word < 0)
        return word;
    const char *name = word_names[word];
    if (*seen & BIT(word))
        return invalid(errors, "%s is given twice", name);
    *seen |= BIT(word);

    if (!value && (word == WORD_WAIT || word == WORD_DRY_RUN || word == WORD_WIDE))
        return 0;
    if (!value && *name == '-')
        value = strtok_r(NULL, BLANKS, rest);
    if (!value || !*value) {
        buffer_printf(errors, "%s lacks a value", name);
        return fail_with_usage(command, errors);
    }
    char reason[256] = "";
    if (parse_value(request, word, value, &BUFFER_OVER(reason)) < 0)
        return refuse_value(name, value, reason, errors);
    return 0;
}

int request_parse(char *line, struct request *request, struct buffer *errors) {
    *request = (struct request){0};
    if (strlen(line) > REQUEST_MAX)
        return invalid(errors, "the request is longer than %d bytes", REQUEST_MAX);
    char *rest, *text = strtok_r(line, BLANKS, &rest);
    if (!text)
        return invalid(errors, "no command given; \"help\" lists the commands");
    if (parse_command(request, text, errors) < 0)
        return -EINVAL;

    const struct command_info *command = &command_table[request->command];
    bool needs_subject = command->subject != SUBJECT_NONE;
    unsigned seen = 0;
    while ((text = strtok_r(NULL, BLANKS, &rest))) {
        const bool is_subject = needs_subject && *text != '-';
        const int result = is_subject ? parse_subject(request, text, errors)
                                      : parse_word(request, text, &rest, &seen, errors);
        if (result < 0)
            return result;
        needs_subject &= !is_subject;
    }
    request->wait = seen & BIT(WORD_WAIT);
    request->wide = seen & BIT(WORD_WIDE);
    request->dry_run = seen & BIT(WORD_DRY_RUN);

    /* idle=off matches every connection; any other filter narrows. */
    request->filter.narrows = (seen & FILTERS & ~BIT(WORD_IDLE)) || request->filter.idle > 0;
    if (needs_subject && command->subject != SUBJECT_POOL)
        buffer_printf(errors, "%s needs an argument", command->name);
    else if (request->command == COMMAND_KILL && !request->filter.narrows)
        buffer_puts(errors, "kill needs a filter that narrows it down");
    else
        return 0;
    return fail_with_usage(command, errors);
}
