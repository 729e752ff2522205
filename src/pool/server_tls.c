#include "pool/server_tls.h"

#include <string.h>

#include "pool/host_name.h"

/*
 * Whoever forges an SRV answer could name a host that they have a certificate for. So a target
 * counts only within the domain that the file has, which is example.com for _db._tcp.example.com.
 */
static const char *trusted_srv_host(const char *srv_name, const char *target) {
    const char *domain = srv_name;
    while (domain[0] == '_' && strchr(domain, '.'))
        domain = strchr(domain, '.') + 1;
    char folded[CERTIFICATE_NAME_SIZE]; /* without any final dot, as targets are */
    if (!certificate_name_fold((const unsigned char *)domain, strlen(domain), folded))
        return srv_name;
    for (const char *dot = target; dot && (dot = strchr(dot, '.')); dot++)
        if (strcasecmp(dot + 1, folded) == 0)
            return target;
    return domain;
}

const char *server_tls_host(const struct server *server) {
    const struct pool_tls_config *tls = &pool_config(server->pool)->tls;
    const struct endpoint *written = server->host_name ? &server->host_name->host : NULL;
    if (tls->server_name)
        return tls->server_name;
    if (written && written->kind == ENDPOINT_SRV && tls->enabled && tls->verify)
        return trusted_srv_host(written->name, server->tls_name);
    return server->tls_name ?: written ? written->name : NULL;
}

void server_tls_name(const struct server *server, char name[static CERTIFICATE_NAME_SIZE]) {
    const char *host = server_tls_host(server);
    const struct peer peer = address_peer(&server->address);
    name[0] = '\0';
    if (host)
        certificate_name_fold((const unsigned char *)host, strlen(host), name);
    else if (peer.has_ip)
        ip_format(&peer.ip, name);
}

int server_tls_new(struct server *server, SSL **made) {
    char name[CERTIFICATE_NAME_SIZE];
    pthread_mutex_lock(&server->pool->lock);
    struct tls_context *context = tls_context_get(server->pool->set->tls.traffic);
    if (context)
        server_tls_name(server, name);
    pthread_mutex_unlock(&server->pool->lock);
    *made = context ? tls_connect_new(context, name) : NULL;
    const int result = context && !*made ? -ENOMEM : 0;
    tls_context_put(context);
    return result;
}
