/* What the writer and the reader of the state's frame agree on. */
#pragma once

#define STATE_MAGIC "culvert-state\n"
#define STATE_MAGIC_LENGTH (sizeof STATE_MAGIC - 1)

/* Each record starts with one of these bytes. A state that was cut short lacks the last. */
enum record_kind {
    RECORD_END = 0,
    RECORD_CONNECTION = 1,
    RECORD_CLIENT = 2,
};
