/* The PROXY protocol: the text header, the binary one, and the signatures that tell them apart. */
#include "wire/proxy.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"

#define PROXY_V1_SIGNATURE "PROXY "
#define PROXY_V2_SIGNATURE "\r\n\r\n\0\r\nQUIT\n"

/* The one family that can carry both ends: AF_INET, AF_INET6, or AF_UNSPEC if either has no IP. */
static sa_family_t header_family(const struct proxy_header *header) {
    if (!header->source.has_ip || !header->destination.has_ip)
        return AF_UNSPEC;
    return ip_is_v4(&header->source.ip) && ip_is_v4(&header->destination.ip) ? AF_INET : AF_INET6;
}

/* Version 1 is one line: "PROXY TCP4 SOURCE DESTINATION PORT PORT\r\n". */
#define LINE_LENGTH_MAX 107 /* with its CRLF */
#define CRLF_LENGTH 2

static const struct line_kind {
    const char *start;
    sa_family_t family;
} line_kinds[] = {
    {PROXY_V1_SIGNATURE "TCP4 ", AF_INET},
    {PROXY_V1_SIGNATURE "TCP6 ", AF_INET6},
    {PROXY_V1_SIGNATURE "UNKNOWN", AF_UNSPEC},
};

/*
 * Finds the CRLF. After UNKNOWN anything may stand before it. In other lines a control character
 * is refused at once, so that a sender of a bare LF does not have to wait for a timeout.
 */
static enum wire_result line_measure(const struct line_kind *kind, const uint8_t *data,
                                     size_t length, size_t *line_length) {
    for (size_t i = 1; i < MIN(length, LINE_LENGTH_MAX); i++) {
        const bool after_cr = data[i - 1] == '\r';
        if (after_cr && data[i] == '\n') {
            *line_length = i + 1;
            return WIRE_DONE;
        }
        if (kind->family != AF_UNSPEC && (after_cr || (data[i] < ' ' && data[i] != '\r')))
            return WIRE_INVALID;
    }
    return length < LINE_LENGTH_MAX ? WIRE_MORE : WIRE_TOO_LONG;
}

/* inet_pton() refuses leading zeros in IPv4, as the protocol demands. */
static int parse_ip(const char *text, sa_family_t family, struct peer *peer) {
    if (!text || (strchr(text, ':') != NULL) != (family == AF_INET6))
        return -EINVAL;
    peer->has_ip = true;
    return ip_parse(text, &peer->ip, NULL);
}

static int parse_port(const char *text, struct peer *peer) {
    uint64_t port;
    if (!text || number_parse(text, &port, NULL) < 0 || port > UINT16_MAX ||
        (text[0] == '0' && text[1] != '\0'))
        return -EINVAL;
    peer->port = (uint16_t)port;
    return 0;
}

static enum wire_result parse_v1(const uint8_t *data, size_t length, struct proxy_header *header,
                                 size_t *used) {
    /* The first kind of line that `data` is, or could grow into. */
    const struct line_kind *kind = line_kinds;
    while (memcmp(data, kind->start, MIN(length, strlen(kind->start))) != 0)
        if (++kind == line_kinds + ARRAY_SIZE(line_kinds))
            return WIRE_INVALID;
    const enum wire_result result = line_measure(kind, data, length, used);
    if (result != WIRE_DONE || kind->family == AF_UNSPEC)
        return result;

    char line[LINE_LENGTH_MAX] = "";
    memcpy(line, data, *used - CRLF_LENGTH);
    char *fields = line + strlen(kind->start);
    const int error = parse_ip(strsep(&fields, " "), kind->family, &header->source)
        ?: parse_ip(strsep(&fields, " "), kind->family, &header->destination)
        ?: parse_port(strsep(&fields, " "), &header->source)
        ?: parse_port(fields, &header->destination);
    return error < 0 ? WIRE_INVALID : WIRE_DONE;
}

/* The protocol allows only hexadecimal groups, but inet_ntop() may write "::ffff:1.2.3.4". */
static const char *format_ip(const struct ip *ip, sa_family_t family,
                             char text[static ADDRESS_TEXT_MAX]) {
    if (family == AF_INET)
        return ip_format(ip, text);
    inet_ntop(AF_INET6, ip->bytes, text, ADDRESS_TEXT_MAX);
    if (strchr(text, '.')) {
        char *dotted = strrchr(text, ':') + 1;
        snprintf(dotted, sizeof "ffff:ffff", "%x:%x", wire_get_u16(ip->bytes + 12),
                 wire_get_u16(ip->bytes + 14));
    }
    return text;
}

size_t proxy_encode_v1(const struct proxy_header *header, uint8_t out[static PROXY_ENCODE_MAX]) {
    char *line = (char *)out;
    const sa_family_t family = header_family(header);
    if (family == AF_UNSPEC)
        return (size_t)snprintf(line, PROXY_ENCODE_MAX, PROXY_V1_SIGNATURE "UNKNOWN\r\n");

    char source[ADDRESS_TEXT_MAX];
    char destination[ADDRESS_TEXT_MAX];
    return (size_t)snprintf(
        line, PROXY_ENCODE_MAX, PROXY_V1_SIGNATURE "TCP%c %.39s %.39s %u %u\r\n",
        family == AF_INET ? '4' : '6', format_ip(&header->source.ip, family, source),
        format_ip(&header->destination.ip, family, destination), header->source.port,
        header->destination.port);
}

/* Version 2 is 16 fixed bytes, at these offsets, then an address block and optional TLVs. */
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
    TLV_TYPE_ALPN = 0x01,
    TLV_TYPE_AUTHORITY = 0x02,
    TLV_TYPE_CRC32C = 0x03,
    TLV_TYPE_SSL = 0x20,
    TLV_TYPE_SSL_VERSION = 0x21, /* these two stand inside TLV_TYPE_SSL */
    TLV_TYPE_SSL_CN = 0x22,
    CRC32C_LENGTH = 4,
};

/* The bits in the first byte of TLV_TYPE_SSL. */
enum {
    CLIENT_SSL = 0x01,
    CLIENT_CERTIFICATE_IN_CONNECTION = 0x02,
    CLIENT_CERTIFICATE_IN_SESSION = 0x04,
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
    if (at != length || checksum_at == 0)
        return at == length;

    /* The sum covers the whole header, with zeros in its own place. */
    static const uint8_t zeros[CRC32C_LENGTH];
    const uint8_t *sum = data + checksum_at;
    uint32_t crc = crc32c_update(UINT32_MAX, data, checksum_at);
    crc = crc32c_update(crc, zeros, CRC32C_LENGTH);
    crc = crc32c_update(crc, sum + CRC32C_LENGTH, length - checksum_at - CRC32C_LENGTH);
    return ~crc == ((uint32_t)wire_get_u16(sum) << 16 | wire_get_u16(sum + 2));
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
static int read_proxied(const uint8_t *data, size_t length, struct proxy_header *header) {
    const enum family family = data[AT_PROTOCOL] >> 4;
    const enum transport transport = data[AT_PROTOCOL] & 0x0f;
    if (family > FAMILY_UNIX || transport > TRANSPORT_DGRAM)
        return -EINVAL;
    /* The block's length is unknown here, and so is where TLVs would start. */
    if (family == FAMILY_UNSPEC || transport == TRANSPORT_UNSPEC)
        return 0;

    const struct block_layout *layout = &block_layouts[family];
    if (!tlvs_are_valid(data, length, FIXED_LENGTH + layout->length))
        return -EINVAL;
    /* A receiver must treat a valid protocol that it does not carry, such as UDP, as UNSPEC. */
    if (family == FAMILY_UNIX || transport == TRANSPORT_DGRAM)
        return 0;

    const uint8_t *ips = data + FIXED_LENGTH;
    const uint8_t *ports = ips + 2 * layout->ip_length;
    header->source = read_peer(ips, layout->ip_length, ports);
    header->destination = read_peer(ips + layout->ip_length, layout->ip_length, ports + 2);
    return 0;
}

static enum wire_result parse_v2(const uint8_t *data, size_t length, struct proxy_header *header,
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
    return read_proxied(data, *used, header) < 0 ? WIRE_INVALID : WIRE_DONE;
}

/* Returns the end of what it wrote. */
static uint8_t *write_u16(uint8_t *out, uint16_t value) {
    out[0] = (uint8_t)(value >> 8);
    out[1] = (uint8_t)value;
    return out + 2;
}

size_t proxy_encode_v2(const struct proxy_header *header, uint8_t out[static PROXY_ENCODE_MAX]) {
    const sa_family_t shared = header_family(header);
    uint8_t *end = mempcpy(out, PROXY_V2_SIGNATURE, AT_COMMAND);
    if (shared == AF_UNSPEC) {
        *end++ = COMMAND_LOCAL;
        *end++ = FAMILY_UNSPEC << 4 | TRANSPORT_UNSPEC;
        return (size_t)(write_u16(end, 0) - out);
    }
    const enum family family = shared == AF_INET ? FAMILY_INET : FAMILY_INET6;
    *end++ = COMMAND_PROXY;
    *end++ = (uint8_t)(family << 4 | TRANSPORT_STREAM);
    end = write_u16(end, (uint16_t)block_layouts[family].length);

    /* IPv4 is the tail of its mapped form. */
    const size_t ip_length = block_layouts[family].ip_length, skip = sizeof(struct ip) - ip_length;
    end = mempcpy(end, header->source.ip.bytes + skip, ip_length);
    end = mempcpy(end, header->destination.ip.bytes + skip, ip_length);
    end = write_u16(end, header->source.port);
    end = write_u16(end, header->destination.port);
    return (size_t)(end - out);
}

static uint8_t *write_text_tlv(uint8_t *out, uint8_t type, const char *text) {
    const size_t length = text ? strlen(text) : 0;
    if (length == 0 || length > PROXY_TEXT_MAX)
        return out;
    *out = type;
    return mempcpy(write_u16(out + 1, (uint16_t)length), text, length);
}

size_t proxy_add_tls(const struct proxy_tls *tls, uint8_t out[static PROXY_ENCODE_TLS_MAX]) {
    uint8_t *end = out + FIXED_LENGTH + wire_get_u16(out + AT_LENGTH);
    end = write_text_tlv(end, TLV_TYPE_ALPN, tls->alpn);
    end = write_text_tlv(end, TLV_TYPE_AUTHORITY, tls->server_name);

    uint8_t *const ssl = end;
    end += TLV_HEADER_LENGTH;
    *end++ = CLIENT_SSL | (tls->has_certificate ? CLIENT_CERTIFICATE_IN_SESSION : 0) |
             (tls->has_certificate && !tls->is_resumed ? CLIENT_CERTIFICATE_IN_CONNECTION : 0);
    /* `verify` has four bytes, and is zero only for a certificate that was verified. */
    end = write_u16(write_u16(end, 0), !tls->has_certificate);
    end = write_text_tlv(end, TLV_TYPE_SSL_VERSION, tls->version);
    end = write_text_tlv(end, TLV_TYPE_SSL_CN, tls->common_name);
    ssl[0] = TLV_TYPE_SSL;
    write_u16(ssl + 1, (uint16_t)(end - ssl - TLV_HEADER_LENGTH));
    write_u16(out + AT_LENGTH, (uint16_t)(end - out - FIXED_LENGTH));
    return (size_t)(end - out);
}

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
        return parse_v1(data, length, header, used);
    return parse_v2(data, length, header, used);
}
