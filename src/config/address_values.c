/* The scalar types for socket addresses, address ranges, paths and names. */
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "config/files.h"
#include "config/rules.h"
#include "config/scalars.h"
#include "config/syntax.h"

#define CREDENTIAL_MAX 1024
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

static bool is_any_word(const struct node *node, const char *const *words) {
    while (*words && !node_is_word(node, *words))
        words++;
    return *words != NULL;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool is_none(const struct node *node) {
    return node_is_off(node) ||
           is_any_word(node, WORDS("none", "null", "nil", "disable", "disabled"));
}

/* Almost any text is a valid file name, so what was surely meant otherwise is refused here. */
static int check_is_path(const struct reading *reading, const char *hint) {
    const char *text = reading->node->text;
    if (text[0] == '/' || text[0] == '.')
        return 0;
    if (strstr(text, PEM_START))
        return invalid(reading->errors, "expected the path of a PEM file, and not its contents");
    const char *kind = NULL;
    struct endpoint endpoint;
    if (strstr(text, "://"))
        kind = "a URL";
    else if ((endpoint_parse(text, &endpoint, NULL) == 0 && !endpoint.last_port &&
              !(endpoint.bare_port && strchr(text, '-'))) ||
             ip_parse(text, &(struct ip){0}, NULL) == 0)
        kind = "a network address";
    else if (text[0] && strchr("|>&", text[0]))
        kind = "shell syntax";
    return kind ? invalid(reading->errors, "expected a path, but this is %s; %s", kind, hint) : 0;
}

/* Makes `text` absolute, from the file that it was written in. */
static int resolve(const struct reading *reading, const char *text, char path[static PATH_MAX]) {
    if (text[0] == '\0' || node_is_on(reading->node) || is_none(reading->node))
        return invalid(reading->errors, "expected a path; a file of that name is written ./NAME");
    if (strchr("${%<", text[0]) && syntax_check_template(text, reading->errors) < 0)
        return -EINVAL;
    return path_resolve(reading->node->source->directory, text, path, reading->errors);
}

static int parse_path(const struct reading *reading, void *field) {
    char path[PATH_MAX];
    return check_is_path(reading, "a file of that name is written ./NAME") ?: resolve(reading, reading->node->text, path) ?: store_string(reading, path, field);
}

/* Opening /dev/stdout fails where it is a socket, as under systemd, so it counts as a keyword. */
static int parse_log_path(const struct reading *reading, void *field) {
    const struct node *node = reading->node;
    if (is_none(node) || node_is_word(node, "0"))
        return 0;
    if (is_any_word(node, WORDS("stderr", "/dev/stderr", "/dev/fd/2", "/proc/self/fd/2")))
        return store_string(reading, "stderr", field);
    if (is_any_word(node,
                    WORDS("stdout", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "-", "console")))
        return store_string(reading, "stdout", field);
    if (is_any_word(node, WORDS("syslog", "journal", "journald", "/dev/log", "unix:/dev/log")))
        return store_string(reading, "syslog", field);
    if (node_is_on(node))
        return invalid(reading->errors, "expected off, stdout, stderr, syslog or a file's path");
    for (const char *const *scheme = WORDS("syslog:", "syslog+", "udp:", "tcp:"); *scheme; scheme++)
        if (strncasecmp(node->text, *scheme, strlen(*scheme)) == 0)
            return invalid(reading->errors,
                           "only the local syslog socket is supported; write syslog, and let the "
                           "syslog daemon forward the records");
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
    else if (check_is_path(reading,
                           "only a Unix socket is supported, as in /run/culvert/control.sock") < 0)
        return -EINVAL;
    if (text[0] == '@')
        return invalid(reading->errors, "abstract sockets are not supported; use a path");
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

static int parse_http_host(const struct reading *reading, void *field) {
    const char *text = reading->node->text;
    const bool needs_brackets = strchr(text, ':') && ip_parse(text, &(struct ip){0}, NULL) == 0;
    char host[ENDPOINT_TEXT_MAX], with_port[ENDPOINT_TEXT_MAX + sizeof ":1"];
    snprintf(host, sizeof host, needs_brackets ? "[%s]" : "%s", text);
    const char *colon = strrchr(host, ':');
    snprintf(with_port, sizeof with_port, colon && !strchr(colon, ']') ? "%s" : "%s:1", host);

    struct endpoint endpoint;
    if (reading->node->length >= sizeof host || strchr(text, '%') ||
        endpoint_parse(with_port, &endpoint, NULL) < 0 || endpoint.port == 0 ||
        endpoint.last_port || endpoint.kind == ENDPOINT_ANY)
        return invalid(reading->errors, "expected a host name or an IP address, with or without a "
                                        "port, as in api.example.com or 10.0.0.1:8443");
    return store_string(reading, host, field);
}

/* Commands take a server by its name or its address, so one must not pass for the other. */
static int parse_server_name(const struct reading *reading, void *field) {
    const char *text = reading->node->text;
    if (ip_parse(text, &(struct ip){0}, NULL) == 0 ||
        endpoint_parse(text, &(struct endpoint){0}, NULL) == 0)
        return invalid(reading->errors,
                       "that reads as an address or a port; use a word, as in db1");
    char *name = arena_copy(reading->loader->store, text, strlen(text));
    if (name && rule_pool_name(name, reading->errors) < 0)
        return -EINVAL;
    *(const char **)field = name;
    return 0;
}

/* What a server's certificate must name. */
static int parse_tls_name(const struct reading *reading, void *field) {
    const char *text = reading->node->text;
    char *name = arena_copy(reading->loader->store, text, strlen(text));
    if (name && ip_parse(text, &(struct ip){0}, NULL) < 0 &&
        (name[0] == '*' || rule_route_name(name, NULL) < 0))
        return invalid(reading->errors, "expected a host name or an IP address, with no port or "
                                        "wildcard, as in db.example.com");
    *(const char **)field = name;
    return 0;
}

/* No registered name has a comma or a space, but other programs separate a list with them. */
static int parse_alpn(const struct reading *reading, void *field) {
    const char *text = reading->node->text;
    size_t length = 0;
    while (text[length] > ' ' && text[length] <= '~' && text[length] != ',')
        length++;
    if (length == 0 || length > UINT8_MAX || text[length] != '\0')
        return invalid(reading->errors, "expected a protocol's name of 1 to 255 ASCII characters, "
                                        "or a list of them, as in [h2, http/1.1]");
    return store_string(reading, text, field);
}

/* An empty one is unset, so that a template can leave it out. */
static int parse_credential(const struct reading *reading, void *field) {
    const char *text = reading->node->text;
    if (reading->node->length > CREDENTIAL_MAX || strpbrk(text, "\r\n"))
        return invalid(reading->errors,
                       "expected one line of at most 1024 bytes, with no line end");
    return text[0] ? store_string(reading, text, field) : 0;
}

/*
 * Always octal. A tool that has made a decimal number of it, such as 432 for 0660, gives itself
 * away by an owner who may not read and write.
 */
static int parse_file_mode(const struct reading *reading, void *field) {
    const char *text = reading->node->text;
    const char *digits = strncmp(text, "0o", 2) == 0 ? text + 2 : text + (text[0] == '0');
    if (strlen(digits) != 3 || strspn(digits, "01234567") != 3 || digits[0] < '6')
        return invalid(reading->errors,
                       "expected octal permissions from 600 to 777, as for chmod, such as 660");
    *(unsigned *)field = (unsigned)strtoul(digits, NULL, 8);
    return 0;
}

static void format_file_mode(const struct key *key, const void *field, struct buffer *out) {
    (void)key;
    buffer_printf(out, "%#o", *(const unsigned *)field);
}

static int parse_group(const struct reading *reading, void *field) {
    const char *text = reading->node->text;
    if (text[0] == '\0' || reading->node->length >= LOGIN_NAME_MAX || strpbrk(text, ":,\t\r\n"))
        return invalid(reading->errors, "expected one group's name or number, as in www-data");
    return store_string(reading, text, field);
}

static int parse_endpoint(const struct reading *reading, void *field) {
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

static int parse_listen_address(const struct reading *reading, void *field) {
    struct endpoint endpoint;
    const int result = parse_endpoint(reading, &endpoint);
    if (result != 0)
        return result;
    if (endpoint.kind == ENDPOINT_SRV)
        return invalid(reading->errors, "srv: is only for servers; listen on host:port or :port");
    memcpy(field, &endpoint, sizeof endpoint);
    return 0;
}

static int parse_optional_address(const struct reading *reading, void *field) {
    struct endpoint *endpoint = memset(field, 0, sizeof *endpoint);
    const int result = is_none(reading->node) ? 0 : parse_listen_address(reading, endpoint);
    return endpoint->last_port ? invalid(reading->errors, "expected one port, and not a range")
                               : result;
}

static int parse_server_address(const struct reading *reading, void *field) {
    struct endpoint *endpoint = field;
    const int result = parse_endpoint(reading, endpoint);
    if (result < 0 || endpoint->kind == ENDPOINT_SRV)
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
    const char *text = reading->node->text;
    struct source_range range = {.is_client = node_is_word(reading->node, "client")};
    if (!range.is_client && !strpbrk(text, "/,;% ") && cidr_parse(text, &range.cidr, NULL) < 0)
        return invalid(reading->errors, "expected an IP address with no port or brackets, a range "
                                        "such as 127.0.0.0/8, or client");
    if (!range.is_client && cidr_parse(text, &range.cidr, reading->errors) < 0)
        return -EINVAL;
    if (range.cidr.bits < CIDR_ALL_BITS && !range.is_client && ip_is_wildcard(&range.cidr.network))
        return invalid(reading->errors, "expected a range of this host's own addresses; to connect "
                                        "from each client's address, write client");
    *(struct source_range *)field = range;
    return 0;
}

static void format_source(const struct key *key, const void *field, struct buffer *out) {
    const struct source_range *range = field;
    char text[ADDRESS_TEXT_MAX];
    (void)key;
    if (range->is_client)
        buffer_puts(out, "client");
    else if (range->cidr.bits == CIDR_ALL_BITS)
        buffer_puts(out, ip_format(&range->cidr.network, text));
    else
        buffer_puts(out, cidr_format(&range->cidr, text));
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
const struct scalar scalar_http_host = {sizeof(char *), false, parse_http_host, format_string};
const struct scalar scalar_server_name = {sizeof(char *), false, parse_server_name, format_string};
const struct scalar scalar_tls_name = {sizeof(char *), false, parse_tls_name, format_string};
const struct scalar scalar_alpn = {sizeof(char *), false, parse_alpn, format_string};
const struct scalar scalar_credential = {sizeof(char *), false, parse_credential, format_string};
const struct scalar scalar_file_mode = {sizeof(unsigned), false, parse_file_mode, format_file_mode};
const struct scalar scalar_group = {sizeof(char *), false, parse_group, format_string};
const struct scalar scalar_listen_address = {sizeof(struct endpoint), false, parse_listen_address,
                                             format_endpoint};
const struct scalar scalar_optional_address = {sizeof(struct endpoint), false,
                                               parse_optional_address, format_endpoint};
const struct scalar scalar_server_address = {sizeof(struct endpoint), false, parse_server_address,
                                             format_endpoint};
const struct scalar scalar_source = {sizeof(struct source_range), false, parse_source,
                                     format_source};
const struct scalar scalar_cidr = {sizeof(struct cidr), false, parse_cidr, format_cidr};
