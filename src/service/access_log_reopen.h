/* Rotation of the access log. */
#pragma once

#include "service/service.h"

/* Opens the file anew, off the loops, for log rotation. */
void access_log_reopen(struct service *service);
