#pragma once

#include "service/service.h"

/* Appends the metrics in Prometheus's text format. */
void metrics_write(struct service *service, struct buffer *out);
