/* The PROXY protocol's binary header: 16 fixed bytes, an address block, then optional TLVs. */
#include <string.h>

#include "wire/proxy_version.h"

/* Offsets in the fixed part. */
enum {
    AT_COMMAND = sizeof PROXY_V2_SIGNATURE - 1,
    AT_PROTOCOL, /* the family in the high four bits, the transport in the low four */
    AT_LENGTH,
    FIXED_LENGTH = AT_LENGTH + 2,
};

/* Each holds the version in its high four bits. */
enum {
    COMMAND_LOCAL = 0x20,
    COMMAND_PROXY = 0x21,
};

enum family {
    FAMILY_UNSPEC,
    FAMILY_INET,
    FAMILY_INET6,
    FAMILY_UNIX,
};

enum transport {
    TRANSPORT_UNSPEC,
    TRANSPORT_STREAM,
    TRANSPORT_DGRAM,
};

enum {
    TLV_HEADER_LENGTH = 3,
    TLV_TYPE_CRC32C = 0x03,
    CRC32C_LENGTH = 4,
};

static const struct block_layout {
    size_t length;
    size_t ip_length;
} block_layouts[] = {
    [FAMILY_UNSPEC] = {0, 0},
    [FAMILY_INET] = {12, 4},
    [FAMILY_INET6] = {36, 16},
    [FAMILY_UNIX] = {216, 0},
};

/* RFC 4960, appendix B. Bit by bit is enough: it runs once, over what is usually 100 bytes. */
static uint32_t crc32c_update(uint32_t crc, const uint8_t *data, size_t length) {
    for (size_t i = 0; i < length; i++) {
        crc ^= data[i];
        for (int bit = 0; bit < 8; bit++)
            crc = crc >> 1 ^ (crc & 1 ? 0x82f63b78 : 0);
    }
    return crc;
}

/* The sum at offset `at` covers the whole header, with zeros in its own place. */
static bool checksum_matches(const uint8_t *data, size_t length, size_t at) {
    static const uint8_t zeros[CRC32C_LENGTH];
    uint32_t crc = crc32c_update(UINT32_MAX, data, at);
    crc = crc32c_update(crc, zeros, CRC32C_LENGTH);
    crc = crc32c_update(crc, data + at + CRC32C_LENGTH, length - at - CRC32C_LENGTH);
    return ~crc == ((uint32_t)wire_get_u16(data + at) << 16 | wire_get_u16(data + at + 2));
}

/* The TLVs from offset `at` must fill the header exactly. All but the checksum are skipped. */
static bool tlvs_are_valid(const uint8_t *data, size_t length, size_t at) {
    size_t checksum_at = 0;
    while (at + TLV_HEADER_LENGTH <= length) {
        const size_t value_length = wire_get_u16(data + at + 1);
        if (data[at] == TLV_TYPE_CRC32C) {
            if (checksum_at != 0 || value_length != CRC32C_LENGTH)
                return false;
            checksum_at = at + TLV_HEADER_LENGTH;
        }
        at += TLV_HEADER_LENGTH + value_length;
    }
    return at == length && (checksum_at == 0 || checksum_matches(data, length, checksum_at));
}

static struct peer read_peer(const uint8_t *ip, size_t ip_length, const uint8_t *port) {
    struct peer peer = {.port = wire_get_u16(port), .has_ip = true};
    if (ip_length == sizeof peer.ip.bytes)
        memcpy(peer.ip.bytes, ip, ip_length);
    else
        peer.ip = ip_from_v4(ip);
    return peer;
}

/* Reads a whole header of `length` bytes whose command is PROXY. */
static bool read_proxied(const uint8_t *data, size_t length, struct proxy_header *header) {
    const enum family family = data[AT_PROTOCOL] >> 4;
    const enum transport transport = data[AT_PROTOCOL] & 0x0f;
    if (family > FAMILY_UNIX || transport > TRANSPORT_DGRAM)
        return false;
    /* The block's length is unknown here, and so is where TLVs would start. */
    if (family == FAMILY_UNSPEC || transport == TRANSPORT_UNSPEC)
        return true;

    const struct block_layout *layout = &block_layouts[family];
    if (!tlvs_are_valid(data, length, FIXED_LENGTH + layout->length))
        return false;
    /* A receiver must treat a valid protocol that it does not carry, such as UDP, as UNSPEC. */
    if (family == FAMILY_UNIX || transport == TRANSPORT_DGRAM)
        return true;

    const uint8_t *ips = data + FIXED_LENGTH;
    const uint8_t *ports = ips + 2 * layout->ip_length;
    header->source = read_peer(ips, layout->ip_length, ports);
    header->destination = read_peer(ips + layout->ip_length, layout->ip_length, ports + 2);
    return true;
}

enum wire_result proxy_parse_v2(const uint8_t *data, size_t length, struct proxy_header *header,
                                size_t *used) {
    if (length <= AT_COMMAND)
        return WIRE_MORE;
    if (data[AT_COMMAND] != COMMAND_LOCAL && data[AT_COMMAND] != COMMAND_PROXY)
        return WIRE_INVALID;
    if (length < FIXED_LENGTH)
        return WIRE_MORE;
    *used = FIXED_LENGTH + (size_t)wire_get_u16(data + AT_LENGTH);
    if (length < *used)
        return WIRE_MORE;
    /* All that follows LOCAL is discarded unread, its family too. */
    if (data[AT_COMMAND] == COMMAND_LOCAL)
        return WIRE_DONE;
    return read_proxied(data, *used, header) ? WIRE_DONE : WIRE_INVALID;
}

/* The writers return the end of what they wrote. */
static uint8_t *write_u16(uint8_t *out, uint16_t value) {
    out[0] = (uint8_t)(value >> 8);
    out[1] = (uint8_t)value;
    return out + 2;
}

/* IPv4 is the tail of its mapped form. */
static uint8_t *write_ip(uint8_t *out, const struct ip *ip, size_t ip_length) {
    return mempcpy(out, ip->bytes + sizeof ip->bytes - ip_length, ip_length);
}

static uint8_t *write_fixed(uint8_t *out, uint8_t command, enum family family,
                            enum transport transport) {
    out = mempcpy(out, PROXY_V2_SIGNATURE, AT_COMMAND);
    *out++ = command;
    *out++ = (uint8_t)(family << 4 | transport);
    return write_u16(out, (uint16_t)block_layouts[family].length);
}

size_t proxy_encode_v2(const struct proxy_header *header, uint8_t out[static PROXY_ENCODE_MAX]) {
    const sa_family_t shared = proxy_header_family(header);
    if (shared == AF_UNSPEC)
        return (size_t)(write_fixed(out, COMMAND_LOCAL, FAMILY_UNSPEC, TRANSPORT_UNSPEC) - out);

    const enum family family = shared == AF_INET ? FAMILY_INET : FAMILY_INET6;
    uint8_t *end = write_fixed(out, COMMAND_PROXY, family, TRANSPORT_STREAM);
    end = write_ip(end, &header->source.ip, block_layouts[family].ip_length);
    end = write_ip(end, &header->destination.ip, block_layouts[family].ip_length);
    end = write_u16(end, header->source.port);
    end = write_u16(end, header->destination.port);
    return (size_t)(end - out);
}
