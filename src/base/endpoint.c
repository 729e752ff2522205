#include "base/endpoint.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/units.h"

#define LABEL_MAX 63
#define UNIX_PREFIX "unix:"
#define SYSTEMD_PREFIX "systemd:"
#define BAD_HOST_NAME                                                                              \
    "a host name is letters, digits, '-' and '_', in parts of at most 63 joined by dots"

static int parse_port(const char *text, struct endpoint *endpoint, struct buffer *errors) {
    uint64_t port;
    if (number_parse(text, &port, NULL) < 0 || port > UINT16_MAX)
        return invalid(errors, "a port is a decimal number up to 65535");
    endpoint->port = (uint16_t)port;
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

/* getaddrinfo() would read "10.1" or "0x7f000001" as an address, so such a name is never a host. */
static bool label_is_number(const char *label, size_t length) {
    if (strncasecmp(label, "0x", 2) == 0)
        return 2 + strspn(label + 2, "0123456789abcdefABCDEF") == length;
    return strspn(label, "0123456789") == length;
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
    if (label_is_number(label, length))
        return parse_ip(host, endpoint, errors);

    for (size_t i = 0; host[i]; i++) {
        if (!isascii(host[i]) || !(isalnum((unsigned char)host[i]) || strchr("-_.", host[i])))
            return invalid(errors, BAD_HOST_NAME);
        endpoint->name[i] = (char)tolower((unsigned char)host[i]);
    }
    endpoint->kind = ENDPOINT_HOST;
    return 0;
}

int endpoint_parse(const char *text, struct endpoint *endpoint, struct buffer *errors) {
    memset(endpoint, 0, sizeof *endpoint);
    if (strncasecmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) == 0)
        return parse_unix(text + strlen(UNIX_PREFIX), endpoint, errors);
    if (strstr(text, "://"))
        return invalid(errors, "expected an address without a scheme, as in host:80");
    if (strncasecmp(text, SYSTEMD_PREFIX, strlen(SYSTEMD_PREFIX)) == 0)
        return parse_systemd(text + strlen(SYSTEMD_PREFIX), endpoint, errors);
    if (strchr(text, ','))
        return invalid(
            errors,
            "expected one address; write several as a list in brackets, or repeat the option");

    const char *colon = strrchr(text, ':');
    endpoint->bare_port = !colon && isdigit((unsigned char)text[0]) && !strchr(text, '.');
    if (endpoint->bare_port)
        return parse_port(text, endpoint, errors) ?: parse_ip("127.0.0.1", endpoint, errors);
    if (!colon || strchr(colon, ']'))
        return invalid(
            errors,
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
        return parse_ip(host + 1, endpoint, errors);
    }
    if (strchr(host, ':'))
        return invalid(errors, "an IPv6 address goes in brackets before its port, as in [::1]:80");
    return parse_host(host, endpoint, errors);
}

const char *endpoint_format(const struct endpoint *endpoint, char text[static ENDPOINT_TEXT_MAX]) {
    if (endpoint->kind == ENDPOINT_UNSET)
        strcpy(text, "off");
    else if (endpoint->kind == ENDPOINT_SYSTEMD)
        snprintf(text, ENDPOINT_TEXT_MAX, SYSTEMD_PREFIX "%s", endpoint->name);
    else if (endpoint->bare_port)
        snprintf(text, ENDPOINT_TEXT_MAX, "%u", endpoint->port);
    else if (endpoint->kind == ENDPOINT_ADDRESS)
        address_format(&endpoint->address, text);
    else
        snprintf(text, ENDPOINT_TEXT_MAX, "%s:%u", endpoint->name, endpoint->port);
    return text;
}
