/* A server resets while its last bytes are stuck behind a client that does not read. */
#pragma once

#include <stddef.h>

/* Starts the listener too. Returns the client's end, and in `due` the bytes that it must get. */
int reset_behind_a_stalled_client(size_t *due);
void expect_reset_after(int client, size_t due);
