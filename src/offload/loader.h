/*
 * The one process that has CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN. It loads the program for one
 * daemon, which is at the other end of its standard input, and keeps it attached to each interface.
 * It reads nothing from the network, and ends when that daemon hangs up.
 */
#pragma once

/* Returns the exit status. */
int loader_run(void);
