#include "config/build.h"
#include "config/print.h"
#include "fuzz/fuzz.h"
#include "unit/config/properties.h"

/* An input of two halves, with a form feed between them, is compared as well. */
static void compare_halves(const char *text, size_t size) {
    const char *middle = memchr(text, '\f', size);
    if (!middle)
        return;
    const size_t first = (size_t)(middle - text);
    cleanup_buffer struct buffer lines = {0};
    cleanup_config struct config *before = config_parse("before", text, first, &lines);
    cleanup_config struct config *after =
        config_parse("after", middle + 1, size - first - 1, &lines);
    if (before && after)
        config_diff(before, after, &lines);
    assert(is_printable_lines(&lines));
}

/* Without inputs, the loader opens no file, and ${file:} is an error. */
static struct config *load_as_user_file(const char *text, size_t size, struct buffer *errors) {
    static const struct source source = {.file = "input", .is_user_file = true};
    cleanup_buffer struct buffer documents = {0};
    struct loader loader;
    const struct node *root =
        loader_init(&loader, NULL) == 0 ? document_parse(&loader, &source, text, size) : NULL;
    children_add_item(&documents, root);
    if (root)
        build_config(&loader, &documents, NULL, 0);
    return loader_finish(&loader, errors);
}

/* What --print-config makes of variables loads again. */
static void expand_variables(const char *text, size_t size) {
    char *variables[] = {(char[]){"PORT=80"}, (char[]){"LIST=a:1, b:2"}, (char[]){"EMPTY="},
                         (char[]){"SECRET=\x7f${PORT}\\n: [\x7f"}, NULL};
    char **own = environ;
    environ = variables;
    cleanup_buffer struct buffer errors = {0};
    cleanup_buffer struct buffer printed = {0};
    cleanup_config struct config *config = load_as_user_file(text, size, &errors);
    assert(is_printable_lines(&errors));
    if (config) {
        print_user_file(config, &printed);
        cleanup_config struct config *copy =
            load_as_user_file(printed.data, printed.length, &errors);
        assert(is_printable_lines(&printed) && copy);
    }
    environ = own;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool loaded;
    const char *fault = loading_fault((const char *)data, size, &loaded);
    assert(!fault);
    compare_halves((const char *)data, size);
    expand_variables((const char *)data, size);
    return 0;
}
