/* The file behind the access log. `destination` is what `log.access` names. */
#pragma once

#include "service/service.h"

/* These two may block. One returns the descriptor, the other 0 and makes no file; or -errno. */
int access_log_open(const char *destination);
int access_log_try(const char *destination);

/* Opens the file anew, off the loops, for log rotation. */
void access_log_reopen(struct service *service);
