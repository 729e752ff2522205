#pragma once

/* Keeps keys out of core dumps, for this process and all that it execs. Any thread. */
void core_dumps_omit_memory(void);
