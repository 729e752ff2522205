/* The upgrade record. The table and the hooks stay in the kernel, so forwarding does not pause. */
#include <string.h>

#include "offload/offload.h"

#define OBJECT struct offload
static const struct state_field offload_fields[] = {
    STATE_NUMBER(1, table.parameters.layout),
    STATE_NUMBER(2, table.parameters.capacity),
    STATE_NUMBER(3, table.parameters.bucket_count),
    STATE_NUMBER(4, table.parameters.seed),
    STATE_NUMBER(5, table.first_free),
    STATE_FD(6, table.maps[MAP_RECORDS]),
    STATE_FD(7, table.maps[MAP_BUCKETS]),
    STATE_FD(8, table.maps[MAP_EVENTS]),
    STATE_FD(9, table.maps[MAP_LOCKS]),
    STATE_FD(10, links),
    STATE_FD(11, loader.fd),
    STATE_NUMBER(12, loader.pid),
    {0},
};
#undef OBJECT

enum {
    TAG_HANDED_OVER = 20,
    TAG_FIRST_KEPT = 32, /* by enum kept_reason */
};

void offload_save(struct offload *offload, struct state_writer *writer) {
    const size_t record = state_begin(writer, STATE_OFFLOAD);
    if (offload->status == OFFLOAD_READY) {
        offload->table.first_free = table_next_free(&offload->table);
        state_put_fields(writer, offload_fields, offload);
    }
    state_put_number(writer, TAG_HANDED_OVER, offload->handed_over);
    for (enum kept_reason reason = KEPT_NOT + 1; reason < KEPT_REASONS; reason++)
        state_put_number(writer, TAG_FIRST_KEPT + reason, offload->kept[reason]);
    state_end(writer, record);
}

int offload_restore(struct offload *offload, const struct state_reader *reader) {
    const struct state_record record = state_first(reader, STATE_OFFLOAD);
    offload->handed_over = state_number(state_find(record, TAG_HANDED_OVER));
    for (enum kept_reason reason = KEPT_NOT + 1; reason < KEPT_REASONS; reason++)
        offload->kept[reason] = state_number(state_find(record, TAG_FIRST_KEPT + reason));
    const int result = state_get_fields(record, offload_fields, offload);
    if (result < 0 || offload->links < 0)
        return result;
    const struct offload_parameters *saved = &offload->table.parameters;
    const struct offload_parameters known = table_parameters(saved->capacity, saved->seed);
    if (saved->capacity == 0 || memcmp(saved, &known, sizeof known) != 0)
        return -EBADMSG;
    if (reader->is_rehearsal)
        return 0;
    offload->status = OFFLOAD_READY;
    return table_open(&offload->table) ?: offload_watch_inherited(offload);
}
