#include "support/proxied.h"

struct proxied proxied_start_with(const struct culvertd_options *options, const char *settings,
                                  const char *keys) {
    const struct server server = server_listen(LOOPBACK);
    struct culvertd *daemon =
        culvertd_start_with(options, "%s\nlisteners: {front: {listen: 0, to: '%s', %s}}", settings,
                            server.address, keys);
    return (struct proxied){daemon, culvertd_address(daemon, "front"), server};
}

struct proxied proxied_start(const char *settings, const char *keys) {
    return proxied_start_with(&(struct culvertd_options){0}, settings, keys);
}

struct link proxied_link(const struct proxied *proxied) {
    return link_open(proxied->address, &proxied->server);
}
