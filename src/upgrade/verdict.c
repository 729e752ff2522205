#include "upgrade/verdict.h"

#define OBJECT struct verdict
static const struct state_field verdict_fields[] = {
    STATE_ENUM(4, threads.workers, 1 << 16), STATE_ENUM(5, threads.bosses, 1 << 16),
    STATE_ENUM(6, descriptors, 1 << 20),     STATE_FLAG(7, has_auto_workers),
    STATE_NUMBER(8, config_digest),          {0},
};
#undef OBJECT

enum {
    TAG_VERSION = 1,
    TAG_CONFIG = 2,
    TAG_ACCESS_LOG = 3
};

void verdict_write(const struct verdict *verdict, struct state_writer *writer) {
    const size_t record = state_begin(writer, STATE_VERDICT);
    state_put_text(writer, TAG_VERSION, verdict->version);
    state_put_text(writer, TAG_CONFIG, verdict->config);
    state_put_text(writer, TAG_ACCESS_LOG, verdict->access_log);
    state_put_fields(writer, verdict_fields, verdict);
    state_end(writer, record);
    state_put_bytes(writer, STATE_END, NULL, 0);
}

int verdict_read(struct verdict *verdict, struct state_record bytes) {
    *verdict = (struct verdict){0};
    if (state_reader_init(&verdict->reader, bytes) < 0)
        return -EBADMSG;
    const struct state_record record = state_first(&verdict->reader, STATE_VERDICT);
    verdict->version = state_text(state_find(record, TAG_VERSION));
    verdict->config = state_text(state_find(record, TAG_CONFIG));
    verdict->access_log = state_text(state_find(record, TAG_ACCESS_LOG));
    const int result = state_get_fields(record, verdict_fields, verdict);
    return result == 0 && verdict->version && verdict->config && verdict->threads.workers > 0
               ? 0
               : -EBADMSG;
}
