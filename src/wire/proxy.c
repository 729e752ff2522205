/* Tells the two versions of the PROXY protocol apart by their signatures. */
#include "wire/proxy_version.h"

/* The values of proxy_scan.version. An upgrade carries them over, so they never change. */
enum {
    SCAN_UNSTARTED = 0,
    SCAN_V1 = 1,
    SCAN_V2 = 2,
    SCAN_NEITHER = 3,
};

static const struct signature {
    const char *bytes;
    size_t length;
} signatures[] = {
    [SCAN_V1] = {PROXY_V1_SIGNATURE, sizeof PROXY_V1_SIGNATURE - 1},
    [SCAN_V2] = {PROXY_V2_SIGNATURE, sizeof PROXY_V2_SIGNATURE - 1},
};

enum wire_result proxy_scan(struct proxy_scan *scan, const uint8_t *data, size_t length) {
    if (scan->version == SCAN_UNSTARTED) {
        if (length == 0)
            return WIRE_MORE;
        scan->version = data[0] == PROXY_V1_SIGNATURE[0] ? SCAN_V1 : SCAN_V2;
    }
    if (scan->version >= SCAN_NEITHER)
        return WIRE_INVALID;

    const struct signature *signature = &signatures[scan->version];
    for (size_t i = 0; scan->matched < signature->length; i++, scan->matched++) {
        if (i == length)
            return WIRE_MORE;
        if (data[i] != (uint8_t)signature->bytes[scan->matched]) {
            scan->version = SCAN_NEITHER;
            return WIRE_INVALID;
        }
    }
    return WIRE_DONE;
}

enum wire_result proxy_parse(const uint8_t *data, size_t length, struct proxy_header *header,
                             size_t *used) {
    struct proxy_scan scan = {0};
    const enum wire_result result = proxy_scan(&scan, data, length);
    if (result != WIRE_DONE)
        return result;

    *header = (struct proxy_header){0};
    if (scan.version == SCAN_V1)
        return proxy_parse_v1(data, length, header, used);
    return proxy_parse_v2(data, length, header, used);
}
