/* Serves /metrics and /ready, through libmicrohttpd on the main loop. */
#pragma once

#include "service/service.h"

struct http;

/* It lasts as long as the process. It holds no descriptor while it has no client. */
struct http *http_new(struct service *service);

void http_accept(struct http *http, struct acceptor *acceptor);
