#include "wire/postgres.h"

#include "fuzz/fuzz.h"

/* An opening is known at its last byte, no sooner, and whatever follows it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    enum postgres_opening opening, same_opening;
    size_t used, same_used;
    const enum wire_result result = postgres_parse(data, size, &opening, &used);
    assert(result != WIRE_MORE || size < POSTGRES_OPENING_MAX);
    if (result != WIRE_DONE)
        return 0;
    assert(used > 0 && used <= size && used <= POSTGRES_OPENING_MAX);
    assert(postgres_parse(data, used - 1, &same_opening, &same_used) == WIRE_MORE);
    assert(postgres_parse(data, used, &same_opening, &same_used) == WIRE_DONE);
    assert(same_opening == opening && same_used == used);
    return 0;
}
