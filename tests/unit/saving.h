/* For tests that save an upgrade state in memory and read it again. */
#pragma once

#include "base/state.h"

/* What a writer without a file holds. It is valid until the next write. */
struct state_record written_by(struct state_writer *writer);

/* Ends the state, and starts a reader on it. */
void read_back(struct state_writer *writer, struct state_reader *reader);
