/* Opens a log's destination: "stderr", "stdout", "syslog" or an absolute path. It may block. */
#pragma once

/* Returns a descriptor for a sink, or -errno. The syslog daemon need not be running. */
int log_file_open(const char *destination);

/* Whether it could be opened, without creating a file. Returns 0 or -errno. */
int log_file_check(const char *destination);
