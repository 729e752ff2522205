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

static int refuse_unknown(const char *word, struct buffer *errors) {
    const char *names[ARRAY_SIZE(long_options) - 1];
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        names[i] = long_options[i].name;
    const char *nearest = text_nearest(word + strspn(word, "-"), names, ARRAY_SIZE(names));
    if (nearest)
        return invalid(errors, "unknown option \"%s\"; did you mean \"--%s\"?", word, nearest);
    return invalid(errors, "unknown option \"%s\"; see culvertctl --help", word);
}

int options_parse(int argc, char *const argv[], struct options *options, struct buffer *errors) {
    optind = 0; /* starts getopt afresh */
    for (int at = 1, option;
         (option = getopt_long(argc, argv, "-:s:t:jhV", long_options, NULL)) >= 0; at = optind) {
        if (option == 's') {
            options->socket_path = optarg;
        } else if (option == 't') {
            options->has_timeout = true;
            char reason[256];
            if (duration_parse(optarg, &options->timeout, &BUFFER_OVER(reason)) < 0)
                return invalid(errors, "bad --timeout \"%s\": %s", optarg, reason);
        } else if (option == 'j') {
            options->json = true;
        } else if (option == 'h') {
            options->help = true;
        } else if (option == 'V') {
            options->version = true;
        } else if (option == ':') {
            return invalid(errors, "%s lacks a value", argv[at]);
        } else if (option == PLAIN_WORD || (options->request.length > 0 && optopt == 0)) {
            /* After the command, a long option that is not ours may be the command's. */
            add_word(&options->request, argv[at]);
        } else {
            return refuse_unknown(argv[at], errors);
        }
    }
    for (; optind < argc; optind++)
        add_word(&options->request, argv[optind]);
    return 0;
}
