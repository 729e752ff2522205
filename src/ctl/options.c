#include "ctl/options.h"

#include <getopt.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"

#define PLAIN_WORD 1 /* what getopt returns for a word that is no option */

static const struct option long_options[] = {
    {"socket", required_argument, NULL, 's'}, {"timeout", required_argument, NULL, 't'},
    {"json", no_argument, NULL, 'j'},         {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},      {0},
};

/* A newline would end the request early, and the daemon would act on half of it. */
static void add_word(struct buffer *request, const char *word) {
    if (request->length > 0)
        buffer_puts(request, " ");
    for (; *word; word++)
        buffer_append(request, *word == '\n' ? " " : word, 1);
}

static void explain_unknown(const char *word, struct buffer *error) {
    const char *names[ARRAY_SIZE(long_options) - 1];
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        names[i] = long_options[i].name;
    const char *nearest = text_nearest(word + strspn(word, "-"), names, ARRAY_SIZE(names));
    buffer_printf(error, "unknown option \"%s\"; ", word);
    if (nearest)
        buffer_printf(error, "did you mean \"--%s\"?", nearest);
    else
        buffer_puts(error, "see culvertctl --help");
}

static bool take_option(int option, const char *word, struct options *options,
                        struct buffer *error) {
    char reason[256];
    switch (option) {
    case 's':
        options->socket_path = optarg;
        return true;
    case 't':
        options->has_timeout = true;
        if (duration_parse(optarg, &options->timeout, &BUFFER_OVER(reason)) == 0)
            return true;
        buffer_printf(error, "bad --timeout \"%s\": %s", optarg, reason);
        return false;
    case 'j':
        return options->json = true;
    case 'h':
        return options->help = true;
    case 'V':
        return options->version = true;
    case ':':
        buffer_printf(error, "%s lacks a value", word);
        return false;
    default:
        /* After the command, a long option that is not ours may be the command's. */
        if (option != PLAIN_WORD && (options->request.length == 0 || optopt != 0)) {
            explain_unknown(word, error);
            return false;
        }
        add_word(&options->request, word);
        return true;
    }
}

bool options_parse(int argc, char *const argv[], struct options *options, struct buffer *error) {
    optind = 0; /* starts getopt afresh */
    for (int at = 1, option;
         (option = getopt_long(argc, argv, "-:s:t:jhV", long_options, NULL)) >= 0; at = optind)
        if (!take_option(option, argv[at], options, error))
            return false;
    for (; optind < argc; optind++)
        add_word(&options->request, argv[optind]);
    return true;
}
