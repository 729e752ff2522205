#include "wire/http.h"

#include <ctype.h>
#include <string.h>

#include "fuzz/fuzz.h"

/* The verdict and the name must not depend on how the stream arrives. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char name[HOST_MAX + 1], same_name[HOST_MAX + 1] = "";
    struct http_progress whole = {0}, pieces = {0};
    const enum wire_result result = http_parse(&whole, data, size, name);
    enum wire_result in_pieces = WIRE_MORE;
    for (size_t length = 0; length < size && in_pieces == WIRE_MORE;) {
        length = MIN(size, length + 1 + data[size - 1] % 8);
        in_pieces = http_parse(&pieces, data, length, same_name);
    }
    assert(in_pieces == result && strcmp(name, same_name) == 0);
    assert(http_has_begun(&whole) == http_has_begun(&pieces));
    assert(result == WIRE_DONE ? http_has_begun(&whole) : name[0] == '\0');
    for (const char *c = name; *c; c++)
        assert(isgraph((uint8_t)*c) && !isupper((uint8_t)*c));
    return 0;
}
