/* The scalar types for socket addresses, address ranges and paths. */
#include <limits.h>
#include <string.h>

#include "config/files.h"
#include "config/scalars.h"

#define HTTP_PATH_MAX 2048
#define SOCKET_PATH_SIZE sizeof(((struct sockaddr_un *)NULL)->sun_path)

static int store_string(const struct reading *reading, const char *text, void *field) {
    *(const char **)field = arena_copy(reading->loader->store, text, strlen(text));
    return 0;
}

static void format_string(const struct key *key, const void *field, struct buffer *out) {
    (void)key;
    buffer_puts(out, *(const char *const *)field ?: "off");
}

/* Makes `text` absolute, from the file that it was written in. */
static int resolve(const struct reading *reading, const char *text, char path[static PATH_MAX]) {
    if (text[0] == '\0' || node_is_on(reading->node) || node_is_off(reading->node))
        return invalid(reading->errors, "expected a path");
    return path_resolve(reading->node->source->directory, text, path, reading->errors);
}

static int parse_path(const struct reading *reading, void *field) {
    char path[PATH_MAX];
    return resolve(reading, reading->node->text, path) ?: store_string(reading, path, field);
}

static int parse_log_path(const struct reading *reading, void *field) {
    const struct node *node = reading->node;
    if (node_is_off(node))
        return 0;
    if (node_is_word(node, "stderr"))
        return store_string(reading, "stderr", field);
    if (node_is_on(node) || node_is_word(node, "stdout"))
        return invalid(reading->errors, "expected off, stderr or a file's path");
    return parse_path(reading, field);
}

static int resolve_socket(const struct reading *reading, const char *text,
                          char path[static PATH_MAX]) {
    const int result = resolve(reading, text, path);
    if (result == 0 && strlen(path) >= SOCKET_PATH_SIZE)
        return invalid(reading->errors,
                       "a Unix socket's path is at most 107 bytes, counted from the root");
    return result;
}

static int parse_socket_path(const struct reading *reading, void *field) {
    const char *text = reading->node->text;
    char path[PATH_MAX];
    if (strncmp(text, "unix:", strlen("unix:")) == 0)
        text += strlen("unix:");
    return resolve_socket(reading, text, path) ?: store_string(reading, path, field);
}

static int parse_http_path(const struct reading *reading, void *field) {
    const char *text = reading->node->text;
    if (text[0] != '/' || reading->node->length > HTTP_PATH_MAX)
        return invalid(
            reading->errors,
            "expected a path that starts with /, such as /health, of at most 2048 bytes");
    for (const char *at = text; *at; at++)
        if ((uint8_t)*at <= ' ' || (uint8_t)*at > '~')
            return invalid(
                reading->errors,
                "spaces, control characters and non-ASCII must be percent-encoded, as in %%20");
    return store_string(reading, text, field);
}

static int parse_listen_address(const struct reading *reading, void *field) {
    struct endpoint endpoint;
    int result = endpoint_parse(reading->node->text, &endpoint, reading->errors);
    if (result == 0 && address_is_unix(&endpoint.address)) {
        char path[PATH_MAX + sizeof "unix:"] = "unix:";
        result = resolve_socket(reading, endpoint.address.local.sun_path, path + strlen(path))
                     ?: endpoint_parse(path, &endpoint, reading->errors);
    }
    if (result == 0)
        memcpy(field, &endpoint, sizeof endpoint);
    return result;
}

static int parse_optional_address(const struct reading *reading, void *field) {
    memset(field, 0, sizeof(struct endpoint));
    return node_is_off(reading->node) ? 0 : parse_listen_address(reading, field);
}

static int parse_server_address(const struct reading *reading, void *field) {
    struct endpoint *endpoint = field;
    const int result = parse_listen_address(reading, endpoint);
    if (result < 0)
        return result;
    if (endpoint->kind == ENDPOINT_ANY || endpoint->kind == ENDPOINT_SYSTEMD)
        return invalid(reading->errors,
                       "that is only for listening; a server is host:port, a port or unix:/path");
    if (endpoint->port == 0 && !address_is_unix(&endpoint->address))
        return invalid(reading->errors,
                       "port 0 is only for listening; a server's port is 1 to 65535");
    endpoint->bare_port = false;
    return 0;
}

static void format_endpoint(const struct key *key, const void *field, struct buffer *out) {
    char text[ENDPOINT_TEXT_MAX];
    (void)key;
    buffer_puts(out, endpoint_format(field, text));
}

static int parse_source(const struct reading *reading, void *field) {
    struct ip ip;
    if (ip_parse(reading->node->text, &ip, NULL) < 0)
        return invalid(reading->errors,
                       "expected an IP address of this machine, with no port or brackets");
    *(struct address *)field = address_from_ip(&ip, 0);
    return 0;
}

static void format_source(const struct key *key, const void *field, struct buffer *out) {
    const struct peer peer = address_peer(field);
    char text[ADDRESS_TEXT_MAX];
    (void)key;
    buffer_puts(out, ip_format(&peer.ip, text));
}

static int parse_cidr(const struct reading *reading, void *field) {
    return cidr_parse(reading->node->text, field, reading->errors);
}

static void format_cidr(const struct key *key, const void *field, struct buffer *out) {
    char text[ADDRESS_TEXT_MAX];
    (void)key;
    buffer_puts(out, cidr_format(field, text));
}

const struct scalar scalar_path = {sizeof(char *), false, parse_path, format_string};
const struct scalar scalar_log_path = {sizeof(char *), false, parse_log_path, format_string};
const struct scalar scalar_socket_path = {sizeof(char *), false, parse_socket_path, format_string};
const struct scalar scalar_http_path = {sizeof(char *), false, parse_http_path, format_string};
const struct scalar scalar_listen_address = {sizeof(struct endpoint), false, parse_listen_address,
                                             format_endpoint};
const struct scalar scalar_optional_address = {sizeof(struct endpoint), false,
                                               parse_optional_address, format_endpoint};
const struct scalar scalar_server_address = {sizeof(struct endpoint), false, parse_server_address,
                                             format_endpoint};
const struct scalar scalar_source = {sizeof(struct address), false, parse_source, format_source};
const struct scalar scalar_cidr = {sizeof(struct cidr), false, parse_cidr, format_cidr};
