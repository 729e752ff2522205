#include "base/endpoint.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"

#define DIGITS "0123456789"
#define LABEL_MAX 63
#define UNIX_PREFIX "unix:"
#define SYSTEMD_PREFIX "systemd:"
#define SRV_PREFIX "srv:"
#define BAD_HOST_NAME                                                                              \
    "a host name is letters, digits, '-' and '_', in parts of at most 63 joined by dots"

/* Returns what follows the port, or NULL if `text` does not start with one. */
static const char *read_port(const char *text, uint16_t *port) {
    char *end = NULL;
    const unsigned long number = isdigit((unsigned char)text[0]) ? strtoul(text, &end, 10) : 0;
    *port = (uint16_t)number;
    return number <= UINT16_MAX ? end : NULL;
}

/* "8000" or "8000-8010". */
static int parse_port(const char *text, struct endpoint *endpoint, struct buffer *errors) {
    const char *rest = read_port(text, &endpoint->port);
    uint16_t last = endpoint->port;
    if (rest && rest[0] == '-')
        rest = read_port(rest + 1, &last);
    if (!rest || rest[0] != '\0')
        return invalid(errors, "a port is a decimal number up to 65535");
    if (last == endpoint->port)
        return 0;
    if (last < endpoint->port || endpoint->port == 0)
        return invalid(errors, "a port range runs upwards from 1 or more, as in 8000-8010");
    endpoint->last_port = last;
    return 0;
}

static bool has_control_character(const char *text) {
    while (*text && !iscntrl((unsigned char)*text))
        text++;
    return *text != '\0';
}

static int parse_unix(const char *path, struct endpoint *endpoint, struct buffer *errors) {
    if (path[0] == '\0' || path[0] == ' ' || has_control_character(path))
        return invalid(errors,
                       "expected a path straight after the colon, as in unix:/run/app.sock");
    if (path[0] == '@')
        return invalid(errors,
                       "abstract sockets are not supported; use a path, as in unix:/run/app.sock");
    if (strlen(path) >= sizeof endpoint->address.local.sun_path)
        return invalid(errors, "a Unix socket's path is at most 107 bytes");
    endpoint->kind = ENDPOINT_ADDRESS;
    endpoint->address.local.sun_family = AF_UNIX;
    strcpy(endpoint->address.local.sun_path, path);
    return 0;
}

static int parse_systemd(const char *name, struct endpoint *endpoint, struct buffer *errors) {
    if (name[0] == '\0' || strlen(name) > HOST_MAX || strchr(name, ':') ||
        has_control_character(name))
        return invalid(errors, "expected a socket unit's FileDescriptorName, as in systemd:web");
    endpoint->kind = ENDPOINT_SYSTEMD;
    strcpy(endpoint->name, name);
    return 0;
}

static int parse_ip(const char *text, struct endpoint *endpoint, struct buffer *errors) {
    struct ip ip;
    if (ip_parse(text, &ip, NULL) < 0)
        return invalid(
            errors,
            "not an IP address; write one as 10.0.0.1:80 (no leading zeros) or [2001:db8::1]:80");
    endpoint->kind = ENDPOINT_ADDRESS;
    endpoint->address = address_from_ip(&ip, endpoint->port);
    return 0;
}

/* "fe80::2%eth0" or "fe80::2%3". The interface need not exist yet. */
static int parse_zoned_ip(char *text, struct endpoint *endpoint, struct buffer *errors) {
    char *zone = text;
    if (parse_ip(strsep(&zone, "%"), endpoint, errors) < 0)
        return -EINVAL;
    struct address *address = &endpoint->address;
    if (address->any.sa_family != AF_INET6 || !IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr))
        return invalid(errors,
                       "only a link-local IPv6 address has a zone, as in [fe80::2%%eth0]:80");
    uint64_t index;
    const bool is_index = number_parse(zone, &index, NULL) == 0;
    if (is_index ? index == 0 || index > INT_MAX
                 : !zone[0] || strlen(zone) >= IF_NAMESIZE || strpbrk(zone, "/:%") ||
                       has_control_character(zone))
        return invalid(errors, "a zone is an interface's name, of at most 15 bytes, or its index");
    if (is_index)
        address->v6.sin6_scope_id = (uint32_t)index;
    else
        strcpy(address->zone, zone);
    return 0;
}

static int parse_host(const char *host, struct endpoint *endpoint, struct buffer *errors) {
    const char *label = host;
    size_t length = strcspn(label, ".");
    for (;; label += length + 1, length = strcspn(label, ".")) {
        if (length == 0 || length > LABEL_MAX || label[0] == '-')
            return invalid(errors, BAD_HOST_NAME);
        if (label[length] == '\0' || label[length + 1] == '\0')
            break;
    }
    /* getaddrinfo() would read "10.1" or "0x7f000001" as an address, so neither is a host. */
    const bool is_hex = strncasecmp(label, "0x", 2) == 0;
    if ((is_hex ? 2 + strspn(label + 2, DIGITS "abcdefABCDEF") : strspn(label, DIGITS)) == length)
        return parse_ip(host, endpoint, errors);

    for (size_t i = 0; host[i]; i++) {
        if (!isascii(host[i]) || !(isalnum((unsigned char)host[i]) || strchr("-_.", host[i])))
            return invalid(errors, BAD_HOST_NAME);
        endpoint->name[i] = (char)tolower((unsigned char)host[i]);
    }
    endpoint->kind = ENDPOINT_HOST;
    return 0;
}

static int parse_srv(const char *name, struct endpoint *endpoint, struct buffer *errors) {
    if (strchr(name, ':'))
        return invalid(errors, "an SRV name takes no port, since its records give the ports");
    if (strlen(name) > HOST_MAX || parse_host(name, endpoint, NULL) < 0 ||
        endpoint->kind != ENDPOINT_HOST)
        return invalid(errors,
                       "expected the name of SRV records, as in srv:_postgresql._tcp.db.internal");
    endpoint->kind = ENDPOINT_SRV;
    return 0;
}

static bool is_number(const char *text) {
    return text[0] != '\0' && text[strspn(text, DIGITS)] == '\0';
}

/* Refuses the notations of other tools by name, as their plain errors would mislead. */
static int check_notation(const char *text, struct buffer *errors) {
    const char *colon = strrchr(text, ':'), *port = colon ? colon + 1 : text;
    const char *rest = port + strspn(port, DIGITS);
    if (text[0] == '/')
        return invalid(errors, "a Unix socket needs its prefix, as in unix:/run/app.sock");
    if (strpbrk(text, ",; \t\n"))
        return invalid(errors, "expected one address, with no spaces; write several as a list, as "
                               "in [a:80, b:80], or repeat the option");
    if (rest > port && strncmp(rest, "..", 2) == 0 && is_number(rest + 2))
        return invalid(errors, "a port range is written with a dash, as in 8000-8010");
    if (rest > port && (strcasecmp(rest, "/tcp") == 0 || strcasecmp(rest, "/udp") == 0))
        return invalid(errors, "a port takes no protocol; it is always TCP");
    return 0;
}

static bool is_port_or_range(const char *text) {
    return parse_port(text, &(struct endpoint){0}, NULL) == 0;
}

/* Whether what stands before the last port has a port too: 8080:80, a:8080:80, 8080:a:80. */
static bool is_port_mapping(const char *host) {
    const char *first = strchr(host, ':'), *last = strrchr(host, ':');
    if (!first)
        return is_number(host);
    if (first == last && first > host && host + strspn(host, DIGITS) == first)
        return true;
    return (is_number(last + 1) || is_port_or_range(last + 1)) &&
           (first == last || last[-1] == ']');
}

int endpoint_parse(const char *text, struct endpoint *endpoint, struct buffer *errors) {
    memset(endpoint, 0, sizeof *endpoint);
    if (strncasecmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return parse_unix(text + strlen(UNIX_PREFIX), endpoint, errors);
    if (strstr(text, "://"))
        return invalid(errors, "expected an address without a scheme, as in host:80");
    if (strncasecmp(text, SYSTEMD_PREFIX, strlen(SYSTEMD_PREFIX)) == 0)
        return parse_systemd(text + strlen(SYSTEMD_PREFIX), endpoint, errors);
    if (check_notation(text, errors) < 0)
        return -EINVAL;
    /* A port has no dot, so srv:5432 is a host named srv. */
    if (strncasecmp(text, SRV_PREFIX, strlen(SRV_PREFIX)) == 0 && strpbrk(text, "._"))
        return parse_srv(text + strlen(SRV_PREFIX), endpoint, errors);

    const char *colon = strrchr(text, ':');
    endpoint->bare_port = !colon && isdigit((unsigned char)text[0]) && !strchr(text, '.');
    if (endpoint->bare_port)
        return parse_port(text, endpoint, errors) ?: parse_ip("127.0.0.1", endpoint, errors);
    if (!colon || strchr(colon, ']'))
        return buffer_fail(
            errors, -EDESTADDRREQ,
            "expected an address with a port (7007, :7007, host:7007, [::1]:7007) or unix:/path");

    char host[HOST_MAX + 1] = "";
    const size_t length = (size_t)(colon - text);
    if (length > HOST_MAX)
        return invalid(errors, "a host name is at most 253 bytes");
    memcpy(host, text, length);
    if (parse_port(colon + 1, endpoint, errors) < 0)
        return -EINVAL;
    if (length == 0 || strcmp(host, "*") == 0) {
        endpoint->kind = ENDPOINT_ANY;
        return 0;
    }
    if (host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        return strchr(host, '%') ? parse_zoned_ip(host + 1, endpoint, errors)
                                 : parse_ip(host + 1, endpoint, errors);
    }
    if (is_port_mapping(host) || (endpoint->last_port && is_port_or_range(host)))
        return invalid(errors, "expected one port, but this looks like a port mapping; write the "
                               "two sides as \"listen\" and \"to\"");
    if (strchr(host, ':'))
        return invalid(errors, "an IPv6 address goes in brackets before its port, as in [::1]:80");
    return strchr(host, '%') ? parse_zoned_ip(host, endpoint, errors)
                             : parse_host(host, endpoint, errors);
}

const char *endpoint_format(const struct endpoint *endpoint, char text[static ENDPOINT_TEXT_MAX]) {
    if (endpoint->kind == ENDPOINT_UNSET)
        strcpy(text, "off");
    else if (endpoint->kind == ENDPOINT_SYSTEMD)
        snprintf(text, ENDPOINT_TEXT_MAX, SYSTEMD_PREFIX "%s", endpoint->name);
    else if (endpoint->kind == ENDPOINT_SRV)
        snprintf(text, ENDPOINT_TEXT_MAX, SRV_PREFIX "%s", endpoint->name);
    else if (endpoint->bare_port)
        snprintf(text, ENDPOINT_TEXT_MAX, "%u", endpoint->port);
    else if (endpoint->kind == ENDPOINT_ADDRESS)
        address_format(&endpoint->address, text);
    else
        snprintf(text, ENDPOINT_TEXT_MAX, "%s:%u", endpoint->name, endpoint->port);
    const size_t length = strlen(text);
    if (endpoint->last_port)
        snprintf(text + length, ENDPOINT_TEXT_MAX - length, "-%u", endpoint->last_port);
    return text;
}

struct endpoint endpoint_with_port(const struct endpoint *endpoint, uint16_t port) {
    struct endpoint single = *endpoint;
    single.port = port;
    single.last_port = 0;
    single.bare_port = false;
    if (endpoint->kind == ENDPOINT_ADDRESS)
        single.address = address_with_port(&endpoint->address, port);
    return single;
}
