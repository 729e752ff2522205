#include "unit/saving.h"

#include <criterion/criterion.h>

struct state_record written_by(struct state_writer *writer) {
    cr_assert_eq(state_flush(writer), 0);
    return (struct state_record){writer->out.data, writer->out.length};
}

void read_back(struct state_writer *writer, struct state_reader *reader) {
    state_put_bytes(writer, STATE_END, NULL, 0);
    cr_assert_eq(state_reader_init(reader, written_by(writer)), 0);
}
