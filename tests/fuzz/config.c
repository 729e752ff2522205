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

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    bool loaded;
    const char *fault = loading_fault((const char *)data, size, &loaded);
    assert(!fault);
    compare_halves((const char *)data, size);
    return 0;
}
