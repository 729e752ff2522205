#include "support/proxied.h"

#include "support/harness.h"
#include "support/offloaded.h"

struct proxied proxied_start_in(const struct rig *rig, bool offload,
                                const struct culvertd_options *options, const char *settings,
                                const char *keys) {
    if (offload)
        skip_unless_offload_is_possible();
    if (offload && !strstr(settings, "tuning:"))
        settings = format("tuning: {" SMALL_TABLE "}\n%s", settings);
    const struct server server = rig_listen(rig);
    struct culvertd *daemon =
        rig_start_daemon(rig, options, "%s\nlisteners: {front: {listen: '%s', to: '%s', %s%s}}",
                         settings, rig_address(rig->clients.proxy_ip, 0), server.address,
                         offload ? "offload: true, " : "", keys);
    if (offload)
        offload_await_available(daemon);
    return (struct proxied){daemon, culvertd_address(daemon, "front"), server, rig, offload};
}

struct proxied proxied_start_with(const struct culvertd_options *options, const char *settings,
                                  const char *keys) {
    const enum offload_case offload = harness_data_path().offload;
    if (offload == OFFLOAD_PLAIN)
        return proxied_start_in(rig_create((struct rig_options){0}), true, options, settings, keys);
    if (offload == OFFLOAD_LOSSY)
        return proxied_start_in(
            rig_create((struct rig_options){.ipv6 = true, .links = LINKS_LOSSY}), true, options,
            settings, keys);

    const struct server server = server_listen(LOOPBACK);
    struct culvertd *daemon =
        culvertd_start_with(options, "%s\nlisteners: {front: {listen: 0, to: '%s', %s}}", settings,
                            server.address, keys);
    return (struct proxied){
        .daemon = daemon, .address = culvertd_address(daemon, "front"), .server = server};
}

struct proxied proxied_start(const char *settings, const char *keys) {
    return proxied_start_with(&(struct culvertd_options){0}, settings, keys);
}

struct link proxied_link(const struct proxied *proxied) {
    const struct link link = link_open(proxied->address, &proxied->server);
    if (proxied->offload)
        offload_hand_over(proxied->daemon, link);
    return link;
}
