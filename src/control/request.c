#include "control/request.h"

#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/units.h"

#define BLANKS " \t\r\n"
#define BIT(word) (1u << (word))
#define FILTERS                                                                                    \
    (BIT(WORD_ID) | BIT(WORD_LISTENER) | BIT(WORD_SERVER) | BIT(WORD_CLIENT) | BIT(WORD_IDLE))

/* What may follow a command in any order: filters, then options. */
enum word {
    WORD_ID,
    WORD_LISTENER,
    WORD_SERVER,
    WORD_CLIENT,
    WORD_IDLE,
    WORD_OVER,
    WORD_FOR,
    WORD_WAIT,
    WORD_DRY_RUN,
    WORD_COUNT,
};

static const char *const word_names[WORD_COUNT] = {
    [WORD_ID] = "id",         [WORD_LISTENER] = "listener", [WORD_SERVER] = "server",
    [WORD_CLIENT] = "client", [WORD_IDLE] = "idle",         [WORD_OVER] = "--over",
    [WORD_FOR] = "--for",     [WORD_WAIT] = "--wait",       [WORD_DRY_RUN] = "--dry-run",
};

const struct command_info command_table[COMMAND_COUNT] = {
    [COMMAND_STATS] = {"stats", "", .summary = "totals, then each listener, loop and server"},
    [COMMAND_CONNECTIONS] = {"connections", "[FILTER...]", "list live connections",
                             .words = FILTERS},
    [COMMAND_KILL] = {"kill", "FILTER... [--dry-run]", "reset the connections that match",
                      .words = FILTERS | BIT(WORD_DRY_RUN)},
    [COMMAND_SERVERS] = {"servers", "", .summary = "each server's state and last check"},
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

struct parser {
    char *rest; /* strtok_r's place in the line */
    struct request *request;
    const struct command_info *command;
    struct buffer *error;
    unsigned seen; /* a bit for each enum word */
    bool has_subject;
};

static char *next_word(struct parser *parser) {
    return strtok_r(NULL, BLANKS, &parser->rest);
}

/* Starts an error that quotes the user's text. */
static void complain(struct parser *parser, const char *what, const char *text) {
    buffer_printf(parser->error, "%s \"", what);
    text_escape(parser->error, text, strlen(text));
    buffer_puts(parser->error, "\"");
}

/* Ends an error with the command's synopsis. */
static bool fail_with_usage(struct parser *parser) {
    const struct command_info *command = parser->command;
    buffer_printf(parser->error, "; usage: %s%s%s", command->name, *command->arguments ? " " : "",
                  command->arguments);
    if (command->words & FILTERS)
        buffer_puts(parser->error, ", where FILTER is " REQUEST_FILTERS);
    return false;
}

static bool suggest(struct parser *parser, const char *text, const char *const *names,
                    size_t count) {
    const char *nearest = text_nearest(text, names, count);
    if (nearest)
        buffer_printf(parser->error, "; did you mean \"%s\"?", nearest);
    return nearest != NULL;
}

static bool parse_command(struct parser *parser, const char *text) {
    const char *names[COMMAND_COUNT];
    for (enum command command = 0; command < COMMAND_COUNT; command++) {
        names[command] = command_table[command].name;
        if (strcasecmp(text, names[command]) == 0) {
            parser->request->command = command;
            parser->command = &command_table[command];
            return true;
        }
    }
    complain(parser, "unknown command", text);
    if (!suggest(parser, text, names, COMMAND_COUNT))
        buffer_puts(parser->error, "; \"help\" lists the commands");
    return false;
}

static int parse_level(const char *text, enum log_level *level, struct buffer *errors) {
    for (*level = 0; log_level_names[*level]; ++*level)
        if (strcasecmp(text, log_level_names[*level]) == 0)
            return 0;
    return invalid(errors, "expected error, warning, info or debug");
}

static int parse_id(const char *text, uint64_t *id, struct buffer *errors) {
    return number_parse(text, id, NULL) < 0 || *id == 0
               ? invalid(errors, "expected a number from \"connections\"")
               : 0;
}

/* Zero would be read as "for ever" by some and as "at once" by others. */
static int parse_span(const char *text, nanos *span, struct buffer *errors) {
    const int result = duration_parse(text, span, errors);
    return result == 0 && *span == 0
               ? invalid(errors, "expected a duration above zero, such as 30s")
               : result;
}

static int parse_value(struct request *request, enum word word, const char *value,
                       struct buffer *errors) {
    switch (word) {
    case WORD_ID:
        return parse_id(value, &request->filter.id, errors);
    case WORD_LISTENER:
        request->filter.listener = value;
        return 0;
    case WORD_SERVER:
        request->filter.server = value;
        return 0;
    case WORD_CLIENT:
        request->filter.has_client = true;
        return cidr_parse(value, &request->filter.client, errors);
    case WORD_IDLE:
        return duration_parse(value, &request->filter.idle, errors);
    case WORD_OVER:
    case WORD_FOR:
        return parse_span(value, &request->duration, errors);
    default:
        return invalid(errors, "it takes no value");
    }
}

static bool refuse_value(struct parser *parser, const char *name, const char *value,
                         const struct buffer *reason) {
    buffer_printf(parser->error, "bad %s", name);
    complain(parser, "", value);
    buffer_printf(parser->error, ": %s", buffer_text(reason));
    return false;
}

static bool parse_subject(struct parser *parser, const char *text) {
    struct request *request = parser->request;
    parser->has_subject = true;
    struct buffer *reason = &BUFFER_OVER((char[256]){0});
    if (parser->command->subject == SUBJECT_SOURCE)
        return cidr_parse(text, &request->source, reason) == 0 ||
               refuse_value(parser, "source", text, reason);
    if (parser->command->subject == SUBJECT_LEVEL)
        return parse_level(text, &request->level, reason) == 0 ||
               refuse_value(parser, "level", text, reason);
    request->server = text;
    return true;
}

/* Looks among the words that the command takes. */
static bool find_word(struct parser *parser, const char *name, enum word *word) {
    const char *names[WORD_COUNT];
    size_t count = 0;
    for (*word = 0; *word < WORD_COUNT; ++*word) {
        if (!(parser->command->words & BIT(*word)))
            continue;
        if (strcasecmp(name, word_names[*word]) == 0)
            return true;
        names[count++] = word_names[*word];
    }
    const bool is_filter = *name != '-' && (parser->command->words & FILTERS);
    complain(parser,
             *name == '-' ? "unknown option"
             : is_filter  ? "unknown filter"
                          : "unexpected",
             name);
    if (count > 0 && suggest(parser, name, names, count))
        return false;
    return fail_with_usage(parser);
}

/* Takes "name", "name=value", or "--name" with its value in the next word. */
static bool parse_word(struct parser *parser, char *text) {
    char *value = text;
    const char *name = strsep(&value, "=");
    enum word word;
    if (!find_word(parser, name, &word))
        return false;
    name = word_names[word];
    if (parser->seen & BIT(word)) {
        buffer_printf(parser->error, "%s is given twice", name);
        return false;
    }
    parser->seen |= BIT(word);

    if (!value && (word == WORD_WAIT || word == WORD_DRY_RUN))
        return true;
    if (!value && *name == '-')
        value = next_word(parser);
    if (!value || !*value) {
        buffer_printf(parser->error, "%s lacks a value", name);
        return fail_with_usage(parser);
    }
    struct buffer *reason = &BUFFER_OVER((char[256]){0});
    return parse_value(parser->request, word, value, reason) == 0 ||
           refuse_value(parser, name, value, reason);
}

static bool filter_is_empty(const struct filter *filter) {
    return !filter->id && !filter->listener && !filter->server && !filter->has_client &&
           !filter->idle;
}

static bool check_complete(struct parser *parser) {
    if (parser->command->subject != SUBJECT_NONE && !parser->has_subject)
        buffer_printf(parser->error, "%s needs an argument", parser->command->name);
    else if (parser->request->command == COMMAND_KILL && filter_is_empty(&parser->request->filter))
        buffer_puts(parser->error, "kill needs a filter that narrows it down");
    else
        return true;
    return fail_with_usage(parser);
}

bool request_parse(char *line, struct request *request, struct buffer *error) {
    struct parser parser = {.request = request, .error = error};
    *request = (struct request){0};
    if (strlen(line) > REQUEST_MAX) {
        buffer_printf(error, "the request is longer than %d bytes", REQUEST_MAX);
        return false;
    }
    char *text = strtok_r(line, BLANKS, &parser.rest);
    if (!text) {
        buffer_puts(error, "no command given; \"help\" lists the commands");
        return false;
    }
    if (!parse_command(&parser, text))
        return false;

    while ((text = next_word(&parser))) {
        const bool is_subject =
            parser.command->subject != SUBJECT_NONE && !parser.has_subject && *text != '-';
        if (!(is_subject ? parse_subject(&parser, text) : parse_word(&parser, text)))
            return false;
    }
    request->wait = parser.seen & BIT(WORD_WAIT);
    request->dry_run = parser.seen & BIT(WORD_DRY_RUN);
    return check_complete(&parser);
}
