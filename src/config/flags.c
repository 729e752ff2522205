#include "config/flags.h"

#include <string.h>

#include "base/text.h"
#include "config/build.h"
#include "config/files.h"

#define DEFAULT_FILE SYSCONFDIR "/culvert/culvert.yaml"

enum flag_id {
    FLAG_CONFIG,
    FLAG_ECHO,
    FLAG_LISTEN,
    FLAG_TO,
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

void flags_free(struct flags *flags) {
    free(flags);
}

enum flags_action flags_action(const struct flags *flags) {
    return flags->action;
}

void flags_help(struct buffer *out) {
    buffer_puts(out, "Usage: culvertd [-c FILE] [OPTION...]\n"
                     "       culvertd --listen ADDRESS --to ADDRESS... [OPTION...]\n"
                     "       culvertd --echo ADDRESS [OPTION...]\n\n"
                     "A TCP proxy and echo server. Options beat the file.\n\n");
    for (const struct flag *flag = table; flag < table + ARRAY_SIZE(table); flag++) {
        const char letter[] = {'-', flag->letter, ',', '\0'};
        buffer_printf(out, "  %3s %s %-*s %s\n", flag->letter ? letter : "", flag->name,
                      18 - (int)strlen(flag->name), flag->argument ?: "", flag->help);
    }
    buffer_puts(out, "\nADDRESS is 7007 (loopback only), :7007 (every address), host:7007,\n"
                     "[::1]:7007 or unix:/path. DURATION has a unit: 250ms, 30s, 1h30m.\n"
                     "Without --listen or --echo, FILE is " DEFAULT_FILE ".\n"
                     "See culvertd(8) and culvert.yaml(5).\n");
}

/* Finds "--name", "--name=VALUE", "-c" or "-cVALUE". */
static struct given match(const char *word) {
    for (const struct flag *flag = table; flag < table + ARRAY_SIZE(table); flag++) {
        const size_t length = strlen(flag->name);
        if (strncmp(word, flag->name, length) == 0 && strchr("=", word[length]))
            return (struct given){flag, word[length] ? word + length + 1 : NULL};
        if (flag->letter && word[0] == '-' && word[1] == flag->letter && !(word[2] && flag->action))
            return (struct given){flag, word[2] ? word + 2 : NULL};
    }
    return (struct given){0};
}

static void report_unknown(const char *word, struct buffer *errors) {
    const char *names[ARRAY_SIZE(table)];
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        names[i] = table[i].name;
    char name[64] = "";
    memcpy(name, word, MIN(strcspn(word, "="), sizeof name - 1));
    const char *nearest = text_nearest(name, names, ARRAY_SIZE(names));
    if (nearest)
        config_error(errors, NULL, "unknown option \"%s\"; did you mean %s?", name, nearest);
    else if (word[0] == '-')
        config_error(errors, NULL, "unknown option \"%s\"; see --help", name);
    else
        config_error(errors, NULL,
                     "unexpected argument \"%.200s\"; a file goes after -c, and see "
                     "--help for the rest",
                     word);
}

/* Takes one option off the front of `*words`, which ends at `end`. */
static bool take_option(struct flags *flags, char *const **words, char *const *end,
                        struct buffer *errors) {
    const char *word = *(*words)++;
    struct given given = match(word);
    if (!given.flag) {
        report_unknown(word, errors);
        return false;
    }
    const struct flag *flag = given.flag;
    if (flag->argument && !given.value && *words < end && strncmp(**words, "--", 2) != 0)
        given.value = *(*words)++;
    if (flag->argument ? !given.value || given.value[0] == '\0' : given.value != NULL) {
        config_error(errors, NULL, "%s takes %s%s", flag->name,
                     flag->argument ? "an argument: " : "no argument", flag->argument ?: "");
        return false;
    }
    flags->action = MAX(flags->action, flag->action);
    flags->given[flags->count++] = given;
    return true;
}

static size_t count_given(const struct flags *flags, enum flag_id id) {
    size_t count = 0;
    for (size_t i = 0; i < flags->count; i++)
        count += flags->given[i].flag == &table[id];
    return count;
}

static const char *check_together(const struct flags *flags) {
    const bool listen = count_given(flags, FLAG_LISTEN) > 0, to = count_given(flags, FLAG_TO) > 0;
    if (flags->action >= ACTION_HELP)
        return NULL;
    if (count_given(flags, FLAG_CONFIG) > 1)
        return "--config takes one file; name the others with \"include\" in it";
    if (listen == to)
        return NULL;
    return listen ? "--listen needs --to ADDRESS, the server to relay to"
                  : "--to needs --listen ADDRESS, where clients connect";
}

struct flags *flags_parse(int argc, char *const argv[], struct buffer *errors) {
    cleanup_free struct flags *flags =
        calloc(1, sizeof *flags + (size_t)argc * sizeof(struct given));
    if (!flags) {
        config_error(errors, NULL, "out of memory");
        return NULL;
    }
    for (char *const *words = argv + 1; words < argv + argc;)
        if (!take_option(flags, &words, argv + argc, errors))
            return NULL;
    const char *complaint = check_together(flags);
    if (complaint) {
        config_error(errors, NULL, "%s", complaint);
        return NULL;
    }
    return take_pointer(flags);
}

/* The flags on their way into nodes. Once memory runs out, those may be NULL. */
struct translation {
    struct loader *loader;
    const struct flags *flags;
    struct source sources[ARRAY_SIZE(table)];
};

static const struct node *new_text(struct translation *translation, const struct flag *flag,
                                   size_t position, const char *text) {
    struct node *node = arena_new(&translation->loader->scratch, 1, sizeof *node);
    if (node)
        *node = (struct node){
            .origin.line = (unsigned)position, /* keeps errors apart, and in order */
            .source = &translation->sources[flag - table],
            .kind = NODE_SCALAR,
            .text = text,
            .length = strlen(text),
        };
    return node;
}

static const struct node *new_word(struct translation *translation, const char *word) {
    return new_text(translation, &table[FLAG_LISTEN], 0, word);
}

static const struct node *new_collection(struct translation *translation, enum node_kind kind,
                                         struct buffer *children) {
    const struct node like = {.source = &translation->sources[FLAG_LISTEN]};
    const struct node *node = node_new(translation->loader, &like, kind, children);
    buffer_free(children);
    return node;
}

/* Every argument of one flag. A lone one is not a list, so that --to can name a pool. */
static const struct node *new_values(struct translation *translation, enum flag_id id) {
    const struct flags *flags = translation->flags;
    struct buffer items = {0};
    for (size_t i = 0; i < flags->count; i++)
        if (flags->given[i].flag == &table[id])
            children_add_item(&items, new_text(translation, &table[id], i, flags->given[i].value));
    const struct node *list = new_collection(translation, NODE_LIST, &items);
    return list && list->length == 1 ? list->items[0] : list;
}

static void add_listener(struct translation *translation, enum flag_id id, struct buffer *pairs) {
    const char *mode = id == FLAG_ECHO ? "echo" : "proxy";
    if (count_given(translation->flags, id) == 0)
        return;
    struct buffer keys = {0};
    children_add_pair(&keys, new_word(translation, "listen"), new_values(translation, id));
    children_add_pair(&keys, new_word(translation, "mode"), new_word(translation, mode));
    if (id == FLAG_LISTEN)
        children_add_pair(&keys, new_word(translation, "to"), new_values(translation, FLAG_TO));
    children_add_pair(pairs, new_word(translation, mode),
                      new_collection(translation, NODE_MAP, &keys));
}

/* The listeners that the flags ask for, as if they stood in one more included file. */
static const struct node *new_document(struct translation *translation) {
    struct buffer listeners = {0}, root = {0};
    add_listener(translation, FLAG_ECHO, &listeners);
    add_listener(translation, FLAG_LISTEN, &listeners);
    children_add_pair(&root, new_word(translation, "listeners"),
                      new_collection(translation, NODE_MAP, &listeners));
    return new_collection(translation, NODE_MAP, &root);
}

static void add_overrides(struct translation *translation, struct buffer *overrides) {
    for (size_t i = 0; i < translation->flags->count; i++) {
        const struct given *given = &translation->flags->given[i];
        if (given->flag->key) {
            const struct override override = {given->flag->section, given->flag->key,
                                              new_text(translation, given->flag, i, given->value)};
            buffer_append(overrides, &override, sizeof override);
        }
    }
}

static const char *file_to_read(const struct flags *flags) {
    for (size_t i = 0; i < flags->count; i++)
        if (flags->given[i].flag == &table[FLAG_CONFIG])
            return flags->given[i].value;
    return count_given(flags, FLAG_ECHO) + count_given(flags, FLAG_LISTEN) > 0 ? NULL
                                                                               : DEFAULT_FILE;
}

static void load(struct loader *loader, const struct flags *flags) {
    cleanup_buffer struct buffer documents = {0};
    cleanup_buffer struct buffer overrides = {0};
    const char *file = file_to_read(flags);
    if (file && !files_read(loader, file, &documents))
        return;

    struct translation translation = {.loader = loader, .flags = flags};
    const char *directory = files_working_directory(loader);
    for (size_t i = 0; i < ARRAY_SIZE(table); i++)
        translation.sources[i] = (struct source){.flag = table[i].name, .directory = directory};
    children_add_item(&documents, new_document(&translation));
    add_overrides(&translation, &overrides);

    loader->out_of_memory |= overrides.failed || loader->scratch.failed;
    if (!loader->out_of_memory)
        build_config(loader, &documents, (const void *)overrides.data,
                     overrides.length / sizeof(struct override));
}

struct config *flags_load_config(const struct flags *flags, struct buffer *errors) {
    struct loader loader;
    if (loader_init(&loader))
        load(&loader, flags);
    return loader_finish(&loader, errors);
}
