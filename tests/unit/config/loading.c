#include "unit/config/loading.h"

/* Each test is a process of its own. */
static struct config *last;
static struct buffer last_errors, last_print;

static void forget_last(void) {
    config_free(&last);
    buffer_clear(&last_errors);
}

static void load_text(const char *text, size_t length) {
    forget_last();
    last = config_parse("f", text, length, &last_errors);
}

struct flags *parse_arguments(const char *arguments[], struct buffer *errors) {
    int count = 0;
    while (arguments[count])
        count++;
    return flags_parse(count, (void *)arguments, errors);
}

static void load_arguments(const char *arguments[]) {
    forget_last();
    struct flags *flags = parse_arguments(arguments, &last_errors);
    cleanup(inputs_free) struct inputs inputs = {0};
    last = flags ? flags_load_config(flags, &inputs, &last_errors) : NULL;
    free(flags);
}

const struct config *loaded_bytes(const char *text, size_t length) {
    load_text(text, length);
    cr_assert(last, "%.1000s\nwas refused:\n%.1000s", text, buffer_text(&last_errors));
    return last;
}

const struct config *loaded(const char *text) {
    return loaded_bytes(text, strlen(text));
}

const char *refused(const char *text) {
    load_text(text, strlen(text));
    cr_assert_null(last, "this loaded:\n%.1000s", text);
    return buffer_text(&last_errors);
}

const struct config *loaded_arguments(const char *arguments[]) {
    load_arguments(arguments);
    cr_assert(last, "refused:\n%s", buffer_text(&last_errors));
    return last;
}

const char *refused_arguments(const char *arguments[]) {
    load_arguments(arguments);
    cr_assert_null(last, "%s ... loaded", arguments[1]);
    return buffer_text(&last_errors);
}

const char *printed(const struct config *config) {
    buffer_clear(&last_print);
    config_print(config, &last_print);
    return buffer_text(&last_print);
}

const char *spelled(const struct endpoint *endpoint) {
    static char text[ENDPOINT_TEXT_MAX];
    return endpoint_format(endpoint, text);
}

void expect_each_error(const char *const cases[][2]) {
    for (; cases[0][0]; cases++) {
        const char *errors = refused(cases[0][0]);
        cr_expect(strstr(errors, cases[0][1]) && count_occurrences(errors, "\n") == 1,
                  "%s\nshould get one error with: %s\nbut got: %s", cases[0][0], cases[0][1],
                  errors);
    }
}

void enter_scratch(void) {
    cr_assert_eq(chdir(scratch_folder()), 0);
}
