#include "control/request.h"

#include <string.h>

#include "base/text.h"
#include "fuzz/fuzz.h"

static void check_word(const char *word, const char *line, size_t size) {
    assert(!word || (word > line && word < line + size && *word && !strpbrk(word, " \t\r\n")));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    cleanup_free char *line = strndup((const char *)data, size);
    cleanup_buffer struct buffer error = {0};
    struct request request;
    if (request_parse(line, &request, &error) < 0) {
        assert(error.length > 0 && text_printable_length(error.data, error.length) == error.length);
        return 0;
    }

    const struct filter *filter = &request.filter;
    assert(error.length == 0 && request.command < COMMAND_COUNT);
    assert(request.command != COMMAND_KILL || filter->id || filter->listener || filter->server ||
           filter->has_client || filter->idle);
    assert((command_table[request.command].subject == SUBJECT_SERVER) == (request.server != NULL));
    assert(request.duration >= 0 && filter->idle >= 0 && request.level <= LEVEL_DEBUG);
    check_word(request.server, line, size);
    check_word(filter->listener, line, size);
    check_word(filter->server, line, size);
    return 0;
}
