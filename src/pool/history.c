#include "pool/history.h"

#include <string.h>

const char *const server_state_names[] = {
    [SERVER_CHECKING] = "checking", [SERVER_UP] = "up",           [SERVER_FAILING] = "failing",
    [SERVER_DOWN] = "down",         [SERVER_DRAINED] = "drained",
};

void history_add(struct history *history, struct state_change change) {
    history->count = MIN(history->count + 1, HISTORY_MAX);
    memmove(&history->changes[1], &history->changes[0], (history->count - 1) * sizeof change);
    history->changes[0] = change;
}

#define OBJECT struct state_change
static const struct state_field change_fields[] = {
    STATE_TIME(1, at),
    STATE_ENUM(2, state, SERVER_DRAINED),
    {0},
};
#undef OBJECT

void history_save(const struct history *history, struct state_writer *writer, uint8_t tag) {
    for (size_t i = history->count; i-- > 0;) {
        const size_t record = state_begin(writer, tag);
        state_put_fields(writer, change_fields, &history->changes[i]);
        state_end(writer, record);
    }
}

int history_restore(struct history *history, struct state_record record, uint8_t tag) {
    history->count = 0;
    state_for_each (saved, record, tag) {
        struct state_change change = {0};
        if (state_get_fields(saved, change_fields, &change) < 0)
            return -EBADMSG;
        history_add(history, change);
    }
    return 0;
}
