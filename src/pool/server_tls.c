#include "pool/server_tls.h"

#include "pool/host_name.h"

const char *server_tls_host(const struct server *server) {
    return pool_config(server->pool)->tls.server_name
               ?: server->tls_name ?: server->host_name ? server->host_name->host.name : NULL;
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
