#include "wire/hello.h"

#include <ctype.h>
#include <string.h>

#include "fuzz/fuzz.h"
#include "unit/wire/records.h"

/* The longest message that stays within the parser's limit in records of one byte. */
#define MESSAGE_MAX (HELLO_PARSE_MAX / (RECORD_HEAD + 1))

static enum wire_result check_stream(const uint8_t *data, size_t size,
                                     char name[static HOST_MAX + 1]) {
    struct hello_progress progress = {0};
    enum wire_result in_pieces = WIRE_MORE;
    for (size_t third = 1; third <= 3 && in_pieces == WIRE_MORE; third++)
        in_pieces = hello_parse(&progress, data, size * third / 3, name);
    const enum wire_result result = hello_parse(&(struct hello_progress){0}, data, size, name);
    assert(in_pieces == result);
    assert(result == WIRE_DONE ? hello_is_tls(data, size) : name[0] == '\0');
    for (const char *c = name; *c; c++)
        assert(isgraph((uint8_t)*c) && !isupper((uint8_t)*c) && strcmp(c, ".") != 0);
    struct hello_alpn alpn;
    if (result == WIRE_DONE && hello_read_alpn(data, size, &alpn) == WIRE_DONE)
        assert(!hello_offers(&alpn, ""));
    return result;
}

static enum wire_result check_message(const uint8_t *data, size_t size, size_t record_size,
                                      char name[static HOST_MAX + 1]) {
    cleanup_buffer struct buffer stream = {0};
    records_append(&stream, data, size, record_size);
    return check_stream((const uint8_t *)stream.data, stream.length, name);
}

/* The input is tried as a stream, then as a message in records of two sizes, which must agree. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char name[HOST_MAX + 1];
    check_stream(data, size, name);
    if (size == 0 || size > MESSAGE_MAX)
        return 0;

    char same_name[HOST_MAX + 1];
    const enum wire_result result = check_message(data, size, RECORD_MAX, name);
    assert(check_message(data, size, 1 + data[size - 1], same_name) == result);
    assert(strcmp(name, same_name) == 0);
    return 0;
}
