#include "connection/pipeline.h"

/*
 * Address rules run as soon as the client is known, so that one who is shut out cannot use up the
 * listener's limits. For a client behind a proxy, that is after its header.
 */
#define HANDLERS(ROW)                                                                              \
    ROW(peer_rules_handler)                                                                        \
    ROW(connection_limit_handler)                                                                  \
    ROW(proxy_header_handler)                                                                      \
    ROW(client_rules_handler)                                                                      \
    ROW(accept_rate_handler)                                                                       \
    ROW(postgres_handler)                                                                          \
    ROW(postgres_cancel_handler)                                                                   \
    ROW(route_handler)                                                                             \
    ROW(tls_accept_handler)                                                                        \
    ROW(route_host_handler)                                                                        \
    ROW(tls_connect_handler)                                                                       \
    ROW(dial_handler)                                                                              \
    ROW(postgres_session_handler)                                                                  \
    ROW(relay_handler)

#define DECLARATION(name) extern const struct handler name;
#define ADDRESS(name) &(name),

HANDLERS(DECLARATION)

const struct handler *const handler_table[] = {HANDLERS(ADDRESS)};
const size_t handler_count = ARRAY_SIZE(handler_table);

_Static_assert(ARRAY_SIZE(handler_table) <= sizeof((struct connection *)NULL)->holders * 8,
               "each handler needs a bit in `holders`");
