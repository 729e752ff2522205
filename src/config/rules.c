#include "config/rules.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "config/scalars.h"

#define NAME_BYTES_MAX 64
#define LABEL_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"

/* A name is one word on the control socket, and the first part of POOL/ADDRESS. */
int rule_name(char *name, struct buffer *errors) {
    const size_t length = strlen(name);
    if (length == 0 || length > NAME_BYTES_MAX)
        return invalid(errors, "a name is 1 to 64 bytes long");
    for (size_t done = 0, size; done < length; done += size) {
        uint32_t character;
        size = text_decode(name + done, length - done, &character);
        if (size == 0 || text_is_control(character) || text_is_space(character) ||
            character == '/' || character == ':')
            return invalid(errors,
                           "a name is one word, with no spaces, control characters, '/' or ':'");
    }
    return 0;
}

int rule_pool_name(char *name, struct buffer *errors) {
    if (name[0] != '\0' && name[strspn(name, "0123456789")] == '\0')
        return invalid(errors, "a name of digits alone would be read as a port");
    return rule_name(name, errors);
}

int rule_route_name(char *name, struct buffer *errors) {
    size_t length = strlen(name);
    for (size_t i = 0; i < length; i++)
        name[i] = (char)tolower((unsigned char)name[i]);
    if (strcmp(name, "*") == 0)
        return 0;
    if (length > 2 && name[length - 1] == '.')
        name[--length] = '\0';

    const char *label = strncmp(name, "*.", 2) == 0 ? name + 2 : name;
    size_t size;
    while ((size = strspn(label, LABEL_CHARACTERS)) > 0 && label[size] == '.')
        label += size + 1;
    if (size == 0 || label[size] != '\0' || length > HOST_MAX)
        return invalid(
            errors,
            "expected a server name (api.example.com, or xn-- form if not ASCII), a wildcard "
            "(*.example.com) or *");
    return 0;
}

void rule_listen(struct loader *loader, const struct node *node, void *field) {
    (void)loader;
    container_of(field, struct listen_config, address)->origin = node->origin;
}

void rule_route(struct loader *loader, const struct node *node, void *field) {
    struct route_config *route = field;
    (void)loader;
    route->origin = node->origin;
}

void rule_server(struct loader *loader, const struct node *node, void *field) {
    struct server_config *server = field;
    (void)loader;
    server->origin = (node_get(node, "address") ?: node)->origin;
}

void rule_listener(struct loader *loader, const struct node *node, void *field) {
    const struct listener_config *listener = field;
    const struct node *mode = node_get(node, "mode");
    const bool surely_proxy = node->kind == NODE_MAP && (!mode || node_is_word(mode, "proxy"));
    if (mode && mode->kind == NODE_SCALAR && isdigit((unsigned char)mode->text[0]))
        loader_error(loader, &mode->origin,
                     "a Unix socket's permissions go under \"unix\", as in unix: {mode: 660}");
    if (listener->mode == MODE_ECHO) {
        static const char *const refused[] = {"to", "routes"};
        for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
            if (node_has(node, refused[i]))
                loader_error(loader, &node_get(node, refused[i])->origin,
                             "an echo listener takes no \"%s\"; remove it, or \"mode: echo\"",
                             refused[i]);
        if (listener->protocol != PROTOCOL_TLS)
            loader_error(loader, &node_get(node, "protocol")->origin,
                         "an echo listener takes no \"protocol\"; remove it, or \"mode: echo\"");
    } else if (surely_proxy && !listener->to && listener->route_count == 0) {
        loader_error(loader, &node->origin,
                     "listener \"%.80s\" has nowhere to send clients; give it \"to\" or "
                     "\"routes\", or \"mode: echo\"",
                     listener->name);
    }
}

void rule_listener_tls(struct loader *loader, const struct node *node, void *field) {
    struct listener_tls_config *tls = field;
    tls->origin = (node_get(node, "certificate") ?: node)->origin;
    /* A client that starts with TLS directly insists on this protocol. */
    static const char *postgres_alpn[] = {"postgresql"};
    if (tls->enabled && tls->alpn_count == 0 &&
        container_of(tls, struct listener_config, tls)->protocol == PROTOCOL_POSTGRES) {
        tls->alpn = postgres_alpn;
        tls->alpn_count = ARRAY_SIZE(postgres_alpn);
    }
    if (tls->certificate_count == 0 && (node->kind == NODE_MAP || node_is_on(node)))
        loader_error(loader, &tls->origin,
                     "a listener needs a certificate to end TLS: write tls: {certificate: FILE}. "
                     "For TLS towards the servers, \"tls\" goes in their pool");
    else if (tls->key_count > 1 && tls->key_count != tls->certificate_count)
        loader_error(loader, &node_get(node, "key")->origin,
                     "key: give one for all certificates, or one for each, in the same order");
}

void rule_alpn(struct loader *loader, const struct node *node, void *field) {
    (void)field;
    if (node_item_count(node) > CONFIG_MAX_ALPN)
        loader_error(loader, &node->origin, "alpn: at most %d protocols", CONFIG_MAX_ALPN);
}

/*
 * Other proxies call the catch-all route "default" or "_". Printed settings are left alone: an
 * upgrade finds the running pools by the names of their routes.
 */
void rule_routes(struct loader *loader, const struct node *node, void *field) {
    const struct listener_config *listener = container_of(field, struct listener_config, routes);
    (void)loader;
    if (!node->source || !node->source->is_user_file || node_get(node, "*"))
        return;
    for (size_t i = 0; i < listener->route_count; i++) {
        const char **name = &listener->routes[i].name;
        if (strcmp(*name, "default") == 0 || strcmp(*name, "_") == 0 ||
            strcmp(*name, "_default_") == 0) {
            *name = "*";
            return;
        }
    }
}

/* Reports the key `name` of a check, if it has a value, as one that `reason` rules out. */
static void refuse_check_key(struct loader *loader, const struct node *check, const char *name,
                             const char *reason) {
    const struct node *value = node_get(check, name);
    if (node_has(check, name) && value->length > 0)
        loader_error(loader, &value->origin, "\"%s\" %s", name, reason);
}

static void check_protocol_keys(struct loader *loader, const struct node *node,
                                enum check_protocol protocol) {
    static const char *const credentials[] = {"user", "password"};
    static const char *const exchange[] = {"http", "send", "expect"};
    for (size_t i = 0; protocol == CHECK_TCP && i < ARRAY_SIZE(credentials); i++)
        refuse_check_key(loader, node, credentials[i],
                         "is only used with a \"protocol\" that logs in: postgres, mysql, redis "
                         "or redis-primary");
    for (size_t i = 0; protocol != CHECK_TCP && i < ARRAY_SIZE(exchange); i++)
        refuse_check_key(loader, node, exchange[i],
                         "cannot be combined with a \"protocol\", which has its own request and "
                         "reply; remove one of them");
    if (protocol != CHECK_POSTGRES)
        refuse_check_key(loader, node, "database", "is only used with \"protocol: postgres\"");
}

void rule_check(struct loader *loader, const struct node *node, void *field) {
    struct check_config *check = field;
    if (!node_get(node, "tls"))
        check->tls = check->enabled && container_of(check, struct pool_config, check)->tls.enabled;
    check->origin = (node_get(node, "ca") ?: node)->origin;
    if (check->http && check->send.data)
        loader_error(loader, &node_get(node, "send")->origin,
                     "a check has either \"http\" or \"send\", not both");
    if (check->ca && !check->tls)
        loader_error(loader, &check->origin, "\"ca\" is only used with \"tls: true\"; add that");
    if (!node_has(node, "http"))
        refuse_check_key(loader, node, "status", "is only used with \"http\"; add a path");
    if (!node_has(node, "http") && !check->tls)
        refuse_check_key(loader, node, "host", "is only used with \"http\" or \"tls: true\"");
    /* A misspelt protocol is one error, and not one more for each credential. */
    const struct node *protocol = node_get(node, "protocol");
    if (!protocol || check->protocol != CHECK_TCP || node_is_word(protocol, "tcp"))
        check_protocol_keys(loader, node, check->protocol);
}

/* An item that could not be read is left zeroed, and has had its error. */
static bool is_range(const struct source_range *range) {
    return range->cidr.bits > 0;
}

bool source_reaches(const struct source_config *source, sa_family_t family) {
    for (size_t i = 0; i < source->count; i++)
        if (!is_range(&source->ranges[i]) ||
            family != (ip_is_v4(&source->ranges[i].cidr.network) ? AF_INET6 : AF_INET))
            return true;
    return source->count == 0;
}

static bool ranges_overlap(const struct source_range *a, const struct source_range *b) {
    return is_range(a) && is_range(b) &&
           (cidr_contains(&a->cidr, &b->cidr.network) || cidr_contains(&b->cidr, &a->cidr.network));
}

void rule_source(struct loader *loader, const struct node *node, void *field) {
    struct source_config *source = container_of(field, struct source_config, ranges);
    source->origin = node->origin;
    if (source->count > CONFIG_MAX_SOURCES) {
        loader_error(loader, &node->origin,
                     "source: at most %d items; write ranges, as in 10.0.9.0/24",
                     CONFIG_MAX_SOURCES);
        return;
    }
    for (size_t i = 0; i < source->count; i++) {
        const struct node *item = node_item(node, i);
        if (source->ranges[i].is_client && source->count > 1)
            loader_error(loader, &item->origin,
                         "source: \"client\" cannot be combined with addresses");
        for (size_t j = 0; j < i; j++)
            if (ranges_overlap(&source->ranges[i], &source->ranges[j]))
                loader_error(loader, &item->origin, "source: %s overlaps %s", item->text,
                             node_item(node, j)->text);
    }
}

static void check_server_names(struct loader *loader, const struct pool_config *pool) {
    NAMES(seen, &loader->out_of_memory);
    for (size_t i = 0; i < pool->server_count; i++) {
        const struct server_config *server = &pool->servers[i];
        const struct origin *first =
            server->name ? names_add(&seen, server->name, &server->origin) : NULL;
        char place[ORIGIN_TEXT_MAX];
        if (first)
            loader_error(loader, &server->origin,
                         "the server name \"%s\" is in this pool twice, first at %s", server->name,
                         origin_format(first, place));
    }
}

static void check_server_addresses(struct loader *loader, const struct pool_config *pool) {
    NAMES(seen, &loader->out_of_memory);
    for (size_t i = 0; i < pool->server_count; i++) {
        const struct server_config *server = &pool->servers[i];
        if (server->address.kind == ENDPOINT_UNSET)
            continue;
        char text[ENDPOINT_TEXT_MAX], place[ORIGIN_TEXT_MAX];
        const struct origin *first =
            names_add(&seen, endpoint_format(&server->address, text), &server->origin);
        if (first)
            loader_error(loader, &server->origin,
                         "server %s is in this pool twice, first at %s; use \"weight\" to give it "
                         "more clients",
                         text, origin_format(first, place));
        const sa_family_t family = server->address.address.any.sa_family;
        if (!source_reaches(&pool->source, family))
            loader_error(loader, &server->origin,
                         "server %s cannot be reached from the pool's \"source\", which is IPv%d",
                         text, family == AF_INET ? 6 : 4);
        if (family == AF_UNIX && pool->check.port != 0)
            loader_error(loader, &server->origin,
                         "server %s has no port for \"check.port\" to replace", text);
    }
}

void rule_pool_tls(struct loader *loader, const struct node *node, void *field) {
    struct pool_tls_config *tls = field;
    tls->origin = (node_get(node, "ca") ?: node_get(node, "certificate") ?: node)->origin;
    if (tls->key && !node_has(node, "certificate"))
        loader_error(loader, &node_get(node, "key")->origin,
                     "\"key\" is only used with \"certificate\"; add that");
    if (tls->ca && node_is_off(node_get(node, "verify")))
        loader_error(loader, &tls->origin,
                     "\"ca\" is not used with \"verify: false\", which accepts any certificate; "
                     "remove one of them");
}

void rule_pool(struct loader *loader, const struct node *node, void *field) {
    struct pool_config *pool = field;
    check_server_addresses(loader, pool);
    check_server_names(loader, pool);
    if (pool->balance != BALANCE_FAILOVER)
        return;
    const struct node *check = node_get(node, "check");
    if (node_is_off(check))
        loader_error(loader, &check->origin,
                     "\"balance: failover\" needs a check, since only a failed check moves it to "
                     "the next server; write \"check: true\", or a protocol");
    if (!check)
        pool->check.tls = pool->tls.enabled;
    pool->check.enabled = true;
}
