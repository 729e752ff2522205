/* The PROXY protocol's text header: "PROXY TCP4 SOURCE DESTINATION PORT PORT\r\n". */
#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>

#include "wire/proxy_version.h"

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

/* The first kind of line that `data` is, or could grow into. */
static const struct line_kind *line_kind_find(const uint8_t *data, size_t length) {
    for (size_t i = 0; i < ARRAY_SIZE(line_kinds); i++) {
        const char *start = line_kinds[i].start;
        if (memcmp(data, start, MIN(length, strlen(start))) == 0)
            return &line_kinds[i];
    }
    return NULL;
}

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
static bool parse_ip(const char *text, sa_family_t family, struct peer *peer) {
    peer->has_ip = true;
    return text && (strchr(text, ':') != NULL) == (family == AF_INET6) &&
           ip_parse(text, &peer->ip, NULL) == 0;
}

static bool parse_port(const char *text, struct peer *peer) {
    if (!text || text[0] == '\0' || text[strspn(text, "0123456789")] != '\0')
        return false;
    if (text[0] == '0' && text[1] != '\0')
        return false;
    const unsigned long port = strtoul(text, NULL, 10);
    peer->port = (uint16_t)port;
    return port <= UINT16_MAX;
}

static bool parse_fields(char *fields, sa_family_t family, struct proxy_header *header) {
    return parse_ip(strsep(&fields, " "), family, &header->source) &&
           parse_ip(strsep(&fields, " "), family, &header->destination) &&
           parse_port(strsep(&fields, " "), &header->source) &&
           parse_port(fields, &header->destination);
}

enum wire_result proxy_parse_v1(const uint8_t *data, size_t length, struct proxy_header *header,
                                size_t *used) {
    const struct line_kind *kind = line_kind_find(data, length);
    if (!kind)
        return WIRE_INVALID;
    const enum wire_result result = line_measure(kind, data, length, used);
    if (result != WIRE_DONE || kind->family == AF_UNSPEC)
        return result;

    char line[LINE_LENGTH_MAX] = "";
    memcpy(line, data, *used - CRLF_LENGTH);
    return parse_fields(line + strlen(kind->start), kind->family, header) ? WIRE_DONE
                                                                          : WIRE_INVALID;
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
    const sa_family_t family = proxy_header_family(header);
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
