#include "wire/proxy.h"

#include "fuzz/fuzz.h"

static bool peer_same(const struct peer *a, const struct peer *b) {
    return a->has_ip == b->has_ip && a->port == b->port && ip_equal(&a->ip, &b->ip);
}

static void check_parses_to(const uint8_t *data, size_t size, const struct proxy_header *expected) {
    struct proxy_header header;
    size_t used;
    assert(proxy_parse(data, size - 1, &header, &used) == WIRE_MORE);
    assert(proxy_parse(data, size, &header, &used) == WIRE_DONE && used == size);
    assert(peer_same(&header.source, &expected->source));
    assert(peer_same(&header.destination, &expected->destination));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct proxy_header header;
    size_t used;
    const enum wire_result early = proxy_parse(data, size / 2, &header, &used);
    const enum wire_result result = proxy_parse(data, size, &header, &used);
    assert(early == WIRE_MORE || early == result);
    if (result != WIRE_DONE)
        return 0;

    struct proxy_scan scan = {0};
    assert(used <= size && proxy_scan(&scan, data, used) == WIRE_DONE);
    check_parses_to(data, used, &header);

    uint8_t out[PROXY_ENCODE_MAX];
    check_parses_to(out, proxy_encode_v1(&header, out), &header);
    check_parses_to(out, proxy_encode_v2(&header, out), &header);
    return 0;
}
