#include "config/flags.h"

#include <getopt.h>
#include <string.h>

#include "base/text.h"
#include "config/build.h"
#include "config/files.h"

#define DEFAULT_FILE SYSCONFDIR "/culvert/culvert.yaml"
#define LONG_ONLY 256 /* getopt codes from here up are not letters */

enum flag_id {
    FLAG_CONFIG,
    FLAG_ECHO,
    FLAG_LISTEN,
    FLAG_TO,
    FLAG_HEALTH_CHECK,
    FLAG_CERTIFICATE,
    FLAG_KEY,
    FLAG_REPLACE,
};

/* A flag either names an action, or takes an argument; with a `key`, that sets it in the table. */
struct flag {
    const char *name;
    const char *argument;
    const char *help;
    const char *section;
    const char *key;
    enum flags_action action;
    char letter;
};

static const struct flag table[] = {
    [FLAG_CONFIG] = {"--config", "FILE", "read the settings from FILE", .letter = 'c'},
    [FLAG_ECHO] = {"--echo", "ADDRESS", .help = "send back whatever clients send to ADDRESS"},
    [FLAG_LISTEN] = {"--listen", "ADDRESS", .help = "relay the clients of ADDRESS"},
    [FLAG_TO] = {"--to", "ADDRESS", .help = "to this server; repeat it to balance over several"},
    [FLAG_HEALTH_CHECK] = {"--health-check", "KIND",
                           .help = "check them: tcp, postgres, mysql, redis or /path"},
    [FLAG_CERTIFICATE] = {"--certificate", "FILE",
                          .help = "end their TLS, with this certificate chain"},
    [FLAG_KEY] = {"--key", "FILE", .help = "its key, if that is not in it or beside it as .key"},
    [FLAG_REPLACE] = {"--replace", "PATH=DRAFT",
                      .help = "for --check: take DRAFT's text for that of PATH"},
    {"--idle", "DURATION", "cut connections that are silent this long, or off", "timeouts",
     .key = "idle"},
    {"--boss", "N", "threads that accept; 0 leaves it to the workers", "threads", .key = "boss"},
    {"--workers", "N", "threads that move bytes, or auto", "threads", .key = "workers"},
    {"--control", "PATH", "where to put the control socket", .key = "control"},
    {"--metrics", "ADDRESS", "serve /metrics and /ready there", .key = "metrics"},
    {"--log-level", "LEVEL", "error, warning, info or debug", "log", .key = "level"},
    {"--check", NULL, "report every error in the settings, and exit", .action = ACTION_CHECK},
    {"--print-config", NULL, "print the effective settings, and exit",
     .action = ACTION_PRINT_CONFIG},
    {"--help", NULL, "print this, and exit", .action = ACTION_HELP, .letter = 'h'},
    {"--version", NULL, "print the version, and exit", .action = ACTION_VERSION, .letter = 'V'},
};

struct given {
    const struct flag *flag;
    const char *value;
};

struct flags {
    enum flags_action action;
    size_t count;
    struct given given[];
};

enum flags_action flags_action(const struct flags *flags) {
    return flags->action;
}

void flags_help(struct buffer *out) {
    buffer_puts(out, "Usage: culvertd [-c FILE] [OPTION...]\n"
                     "       culvertd --listen ADDRESS --to ADDRESS... [OPTION...]\n"
                     "       culvertd --echo ADDRESS [OPTION...]\n\n"
                     "A TCP proxy and echo server. Options override the file.\n\n");
    for (const struct flag *flag = table; flag < table + ARRAY_SIZE(table); flag++) {
        const char letter[] = {'-', flag->letter, ',', '\0'};
        buffer_printf(out, "  %3s %s %-*s %s\n", flag->letter ? letter : "", flag->name,
                      19 - (int)strlen(flag->name), flag->argument ?: "", flag->help);
    }
    buffer_puts(out, "\nADDRESS is 7007 (loopback only), :7007 (every address), host:7007,\n"
                     "[::1]:7007 or unix:/path. DURATION has a unit: 250ms, 30s, 1h30m.\n"
                     "Without --listen or --echo, FILE is " DEFAULT_FILE ".\n"
                     "See culvertd(8) and culvert.yaml(5).\n");
}

static int report_unknown(const char *word, struct buffer *errors) {
    const char *names[ARRAY_SIZE(table)];
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        names[i] = table[i].name;
    char name[64] = "";
    memcpy(name, word, MIN(strcspn(word, "="), sizeof name - 1));
    const char *nearest = text_nearest(name, names, ARRAY_SIZE(names));
    if (nearest)
        return invalid(errors, "unknown option \"%s\"; did you mean %s?", name, nearest);
    if (word[0] == '-')
        return invalid(errors, "unknown option \"%s\"; see --help", name);
    return invalid(
        errors, "unexpected argument \"%.200s\"; a file goes after -c, and see --help for the rest",
        word);
}

static size_t count_given(const struct flags *flags, enum flag_id id) {
    size_t count = 0;
    for (size_t i = 0; i < flags->count; i++)
        count += flags->given[i].flag == &table[id];
    return count;
}

/* The flag's last argument, or NULL. */
static const char *last_given(const struct flags *flags, enum flag_id id) {
    for (size_t i = flags->count; i-- > 0;)
        if (flags->given[i].flag == &table[id])
            return flags->given[i].value;
    return NULL;
}

static int check_replace(const struct flags *flags, struct buffer *errors) {
    const char *argument = last_given(flags, FLAG_REPLACE);
    if (!argument)
        return 0;
    const char *equals = strchr(argument, '=');
    if (flags->action == ACTION_RUN)
        return invalid(errors, "--replace is for --check and --print-config");
    if (!equals || equals == argument || !equals[1] || count_given(flags, FLAG_REPLACE) > 1)
        return invalid(errors,
                       "--replace takes one PATH=DRAFT, as in conf.d/db.yaml=/tmp/new.yaml");
    if (access(equals + 1, R_OK) < 0)
        return invalid(errors, "cannot read the draft %.200s: %s", equals + 1, strerror(errno));
    return 0;
}

static int parse_options(struct flags *flags, int argc, char *const argv[], struct buffer *errors) {
    struct option options[ARRAY_SIZE(table) + 1] = {0};
    for (int i = 0; i < (int)ARRAY_SIZE(table); i++)
        options[i] = (struct option){table[i].name + 2, table[i].argument != NULL, NULL,
                                     table[i].letter ?: LONG_ONLY + i};
    optind = 0; /* starts getopt afresh */
    for (int at = 1; at < argc; at = optind) {
        /* "+" keeps argv in order, since an upgrade executes it again. */
        const int code = getopt_long(argc, argv, "+:c:hV", options, NULL);
        const bool misused = code == '?' || code == ':';
        size_t id = 0;
        while (options[id].name && options[id].val != (misused ? optopt : code))
            id++;

        /* Abbreviations are refused: any new option could make one ambiguous. */
        const char *word = argv[at];
        if (!options[id].name || (word[1] == '-' && strcspn(word, "=") != strlen(table[id].name)) ||
            (word[1] != '-' && word[2] && !table[id].argument))
            return report_unknown(word, errors);
        const struct flag *flag = &table[id];
        if (misused ||
            (flag->argument && (!*optarg || (optind > at + 1 && strncmp(optarg, "--", 2) == 0))))
            return invalid(errors, "%s takes %s%s", flag->name,
                           flag->argument ? "an argument: " : "no argument", flag->argument ?: "");
        flags->action = MAX(flags->action, flag->action);
        flags->given[flags->count++] = (struct given){flag, optarg};
    }

    const bool listen = count_given(flags, FLAG_LISTEN) > 0, to = count_given(flags, FLAG_TO) > 0;
    if (flags->action >= ACTION_HELP)
        return 0;
    if (count_given(flags, FLAG_CONFIG) > 1)
        return invalid(errors, "--config takes one file; name the others with \"include\" in it");
    const bool certificate = count_given(flags, FLAG_CERTIFICATE) > 0;
    if (certificate && !listen && !to && count_given(flags, FLAG_ECHO) == 0)
        return invalid(errors, "--certificate is for --listen and --echo; in a file, give a "
                               "listener tls: {certificate: FILE}");
    if (!certificate && count_given(flags, FLAG_KEY) > 0)
        return invalid(errors, "--key needs --certificate FILE");
    if (listen && !to)
        return invalid(errors, "--listen needs --to ADDRESS, the server to relay to");
    if (to && !listen)
        return invalid(errors, "--to needs --listen ADDRESS, where clients connect");
    const char *check = last_given(flags, FLAG_HEALTH_CHECK);
    if (check && !to)
        return invalid(errors, "--health-check is for --to; in a file, give a pool \"check\"");
    if (check && strncasecmp(check, "http", strlen("http")) == 0)
        return invalid(errors, "--health-check takes only the path for HTTP, as in /health");
    return check_replace(flags, errors);
}

struct flags *flags_parse(int argc, char *const argv[], struct buffer *errors) {
    char text[REASON_MAX];
    struct buffer reason = BUFFER_OVER(text);
    struct flags *flags = calloc(1, sizeof *flags + (size_t)argc * sizeof(struct given));
    if (flags && parse_options(flags, argc, argv, &reason) == 0)
        return flags;
    config_error(errors, NULL, "%s", flags ? buffer_text(&reason) : "out of memory");
    free(flags);
    return NULL;
}

/* Turns flags into nodes, which may be NULL once memory has run out. */
struct node_builder {
    struct loader *loader;
    const struct flags *flags;
    struct source sources[ARRAY_SIZE(table)];
};

static const struct node *new_text(struct node_builder *builder, const struct flag *flag,
                                   size_t position, const char *text) {
    struct node *node = arena_new(&builder->loader->scratch, 1, sizeof *node);
    if (node)
        *node = (struct node){
            .origin.line = (unsigned)position, /* keeps errors apart, and in order */
            .source = &builder->sources[flag - table],
            .kind = NODE_SCALAR,
            .text = text,
            .length = strlen(text),
        };
    return node;
}

static const struct node *new_word(struct node_builder *builder, const char *word) {
    return new_text(builder, &table[FLAG_LISTEN], 0, word);
}

static const struct node *new_collection(struct node_builder *builder, enum node_kind kind,
                                         struct buffer *children) {
    const struct node like = {.source = &builder->sources[FLAG_LISTEN]};
    const struct node *node = node_new(builder->loader, &like, kind, children);
    buffer_free(children);
    return node;
}

/* Every argument of one flag. A lone one is not a list, so that --to can name a pool. */
static const struct node *new_values(struct node_builder *builder, enum flag_id id) {
    const struct flags *flags = builder->flags;
    struct buffer items = {0};
    for (size_t i = 0; i < flags->count; i++)
        if (flags->given[i].flag == &table[id])
            children_add_item(&items, new_text(builder, &table[id], i, flags->given[i].value));
    const struct node *list = new_collection(builder, NODE_LIST, &items);
    return list && list->length == 1 ? list->items[0] : list;
}

static const struct node *new_tls(struct node_builder *builder) {
    struct buffer keys = {0};
    children_add_pair(&keys, new_word(builder, "certificate"),
                      new_values(builder, FLAG_CERTIFICATE));
    children_add_pair(&keys, new_word(builder, "key"), new_values(builder, FLAG_KEY));
    return new_collection(builder, NODE_MAP, &keys);
}

static const struct node *new_target(struct node_builder *builder) {
    const char *kind = last_given(builder->flags, FLAG_HEALTH_CHECK);
    if (!kind)
        return new_values(builder, FLAG_TO);
    const struct node *value = new_text(builder, &table[FLAG_HEALTH_CHECK], 0, kind);
    struct buffer keys = {0};
    children_add_pair(&keys, new_word(builder, "servers"), new_values(builder, FLAG_TO));
    children_add_pair(&keys, new_word(builder, "check"),
                      value && kind[0] == '/' ? node_wrap(builder->loader, "http", value) : value);
    return new_collection(builder, NODE_MAP, &keys);
}

static void add_listener(struct node_builder *builder, enum flag_id id, struct buffer *pairs) {
    const char *mode = id == FLAG_ECHO ? "echo" : "proxy";
    if (count_given(builder->flags, id) == 0)
        return;
    struct buffer keys = {0};
    children_add_pair(&keys, new_word(builder, "listen"), new_values(builder, id));
    children_add_pair(&keys, new_word(builder, "mode"), new_word(builder, mode));
    if (id == FLAG_LISTEN)
        children_add_pair(&keys, new_word(builder, "to"), new_target(builder));
    if (count_given(builder->flags, FLAG_CERTIFICATE) > 0)
        children_add_pair(&keys, new_word(builder, "tls"), new_tls(builder));
    children_add_pair(pairs, new_word(builder, mode), new_collection(builder, NODE_MAP, &keys));
}

const char *flags_file(const struct flags *flags) {
    const bool has_listener = count_given(flags, FLAG_ECHO) + count_given(flags, FLAG_LISTEN) > 0;
    return last_given(flags, FLAG_CONFIG) ?: has_listener ? NULL : DEFAULT_FILE;
}

static int read_files(struct loader *loader, const struct flags *flags, struct buffer *documents) {
    const char *file = flags_file(flags);
    const char *replace = last_given(flags, FLAG_REPLACE);
    struct inputs *inputs = loader->inputs;
    if (replace) {
        inputs->replaced = arena_copy(&loader->scratch, replace, strcspn(replace, "="));
        inputs->draft = strchr(replace, '=') + 1;
    }
    const int result = file ? files_read(loader, file, documents) : 0;
    const char *replaced = take_pointer(inputs->replaced);
    if (result < 0 || !replaced || inputs->has_read_draft)
        return result;
    return loader_error(loader, &(struct origin){0},
                        "--replace: %.400s is not the main file (see -c), and no \"include\" or "
                        "${file:} names it, so its draft cannot be checked",
                        replaced);
}

void flags_read_files(const struct flags *flags, struct inputs *inputs) {
    cleanup_buffer struct buffer documents = {0};
    struct loader loader;
    if (loader_init(&loader, inputs) == 0)
        read_files(&loader, flags, &documents);
    cleanup_buffer struct buffer errors = {0};
    struct config *empty = loader_finish(&loader, &errors);
    config_free(&empty);
}

struct config *flags_load_config(const struct flags *flags, struct inputs *inputs,
                                 struct buffer *errors) {
    cleanup_buffer struct buffer documents = {0};
    cleanup_buffer struct buffer overrides = {0};
    struct loader loader;
    if (loader_init(&loader, inputs) < 0 || read_files(&loader, flags, &documents) < 0)
        return loader_finish(&loader, errors);

    struct node_builder builder = {.loader = &loader, .flags = flags};
    const char *directory = files_working_directory(&loader);
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        builder.sources[i] = (struct source){.flag = table[i].name, .directory = directory};

    /* The listeners that the flags ask for count as one more included file. */
    struct buffer listeners = {0}, root = {0};
    add_listener(&builder, FLAG_ECHO, &listeners);
    add_listener(&builder, FLAG_LISTEN, &listeners);
    children_add_pair(&root, new_word(&builder, "listeners"),
                      new_collection(&builder, NODE_MAP, &listeners));
    children_add_item(&documents, new_collection(&builder, NODE_MAP, &root));

    for (size_t i = 0; i < flags->count; i++) {
        const struct flag *flag = flags->given[i].flag;
        if (flag->key) {
            const struct override override = {flag->section, flag->key,
                                              new_text(&builder, flag, i, flags->given[i].value)};
            buffer_append(&overrides, &override, sizeof override);
        }
    }

    loader.out_of_memory |= overrides.failed || loader.scratch.failed;
    if (!loader.out_of_memory)
        build_config(&loader, &documents, (const void *)overrides.data,
                     overrides.length / sizeof(struct override));
    return loader_finish(&loader, errors);
}
