#include "connection/postgres_clients.h"

#include "pool/pool.h"

/* A client retries at once. This leaves time for a lost SYN to be sent again. */
#define RETRY_WINDOW (2 * SECOND)

/* One address's sessions with one server. */
struct sessions {
    struct server *server;
    unsigned count;
    uint64_t serial;
    TAILQ_ENTRY(sessions) link;
};

struct postgres_client {
    struct ip ip;
    TAILQ_HEAD(, sessions) servers; /* in the order of their serials */
    UT_hash_handle hh;
};

struct postgres_retry {
    struct ip ip;
    nanos expires;
    UT_hash_handle hh;
};

#define OBJECT struct postgres_retry
static const struct state_field retry_fields[] = {
    STATE_BYTES(1, ip),
    STATE_TIME(2, expires),
    {0},
};
#undef OBJECT

static void forget_retry(struct postgres_clients *clients, struct postgres_retry *retry) {
    HASH_DEL(clients->retries, retry);
    free(retry);
}

static void expire_retries(struct postgres_clients *clients, nanos now) {
    while (clients->retries && clients->retries->expires <= now)
        forget_retry(clients, clients->retries);
}

void postgres_clients_init(struct postgres_clients *clients) {
    *clients = (struct postgres_clients){0};
    pthread_mutex_init(&clients->lock, NULL);
}

void postgres_clients_free(struct postgres_clients *clients) {
    expire_retries(clients, NEVER);
    pthread_mutex_destroy(&clients->lock);
}

static struct postgres_client *find_client(const struct postgres_clients *clients,
                                           const struct ip *ip) {
    struct postgres_client *client;
    HASH_FIND(hh, clients->with_sessions, ip, sizeof *ip, client);
    return client;
}

static struct postgres_client *insert_client(struct postgres_clients *clients,
                                             const struct ip *ip) {
    cleanup_free struct postgres_client *client = calloc(1, sizeof *client);
    if (!client)
        return NULL;
    client->ip = *ip;
    TAILQ_INIT(&client->servers);
    HASH_ADD(hh, clients->with_sessions, ip, sizeof client->ip, client);
    return hash_added(client) ? take_pointer(client) : NULL;
}

static struct sessions *find_sessions(const struct postgres_client *client,
                                      const struct server *server) {
    struct sessions *sessions = client ? TAILQ_FIRST(&client->servers) : NULL;
    while (sessions && sessions->server != server)
        sessions = TAILQ_NEXT(sessions, link);
    return sessions;
}

static struct sessions *insert_sessions(struct postgres_clients *clients, const struct ip *ip,
                                        struct server *server) {
    cleanup_free struct sessions *sessions = malloc(sizeof *sessions);
    struct postgres_client *client =
        sessions ? find_client(clients, ip) ?: insert_client(clients, ip) : NULL;
    if (!client)
        return NULL;
    *sessions = (struct sessions){.server = server, .serial = ++clients->last_serial};
    TAILQ_INSERT_TAIL(&client->servers, sessions, link);
    return take_pointer(sessions);
}

int postgres_clients_add_session(struct postgres_clients *clients, const struct ip *ip,
                                 struct server *server) {
    pthread_mutex_lock(&clients->lock);
    struct sessions *sessions =
        find_sessions(find_client(clients, ip), server) ?: insert_sessions(clients, ip, server);
    if (sessions)
        sessions->count++;
    pthread_mutex_unlock(&clients->lock);
    return sessions ? 0 : -ENOMEM;
}

void postgres_clients_remove_session(struct postgres_clients *clients, const struct ip *ip,
                                     const struct server *server) {
    pthread_mutex_lock(&clients->lock);
    struct postgres_client *client = find_client(clients, ip);
    struct sessions *sessions = find_sessions(client, server);
    if (sessions && --sessions->count == 0) {
        TAILQ_REMOVE(&client->servers, sessions, link);
        free(sessions);
    }
    if (client && TAILQ_EMPTY(&client->servers)) {
        HASH_DEL(clients->with_sessions, client);
        free(client);
    }
    pthread_mutex_unlock(&clients->lock);
}

static struct cancel_target target_of(const struct sessions *sessions, const struct peer *peer) {
    const struct server *server = sessions->server;
    pthread_mutex_lock(&server->pool->lock);
    const struct pool_config *config = pool_config(server->pool);
    const struct cancel_target target = {sessions->serial, server->address,
                                         source_choose(&config->source, peer, &server->address),
                                         config->send_proxy};
    pthread_mutex_unlock(&server->pool->lock);
    return target;
}

bool postgres_clients_next_target(struct postgres_clients *clients, const struct ip *ip,
                                  const struct peer *peer, struct cancel_target *target) {
    pthread_mutex_lock(&clients->lock);
    const struct postgres_client *client = find_client(clients, ip);
    const struct sessions *sessions = client ? TAILQ_FIRST(&client->servers) : NULL;
    while (sessions && sessions->serial <= target->serial)
        sessions = TAILQ_NEXT(sessions, link);
    if (sessions)
        *target = target_of(sessions, peer);
    pthread_mutex_unlock(&clients->lock);
    return sessions != NULL;
}

static struct postgres_retry *find_retry(const struct postgres_clients *clients,
                                         const struct ip *ip) {
    struct postgres_retry *retry;
    HASH_FIND(hh, clients->retries, ip, sizeof *ip, retry);
    return retry;
}

static int append_retry(struct postgres_clients *clients, const struct postgres_retry *values) {
    struct postgres_retry *retry = find_retry(clients, &values->ip);
    if (retry)
        HASH_DEL(clients->retries, retry);
    else if (!(retry = malloc(sizeof *retry)))
        return -ENOMEM;
    *retry = *values;
    HASH_ADD(hh, clients->retries, ip, sizeof retry->ip, retry);
    if (hash_added(retry))
        return 0;
    free(retry);
    return -ENOMEM;
}

int postgres_clients_expect_retry(struct postgres_clients *clients, const struct ip *ip,
                                  nanos now) {
    pthread_mutex_lock(&clients->lock);
    expire_retries(clients, now);
    const int result =
        append_retry(clients, &(struct postgres_retry){.ip = *ip, .expires = now + RETRY_WINDOW});
    pthread_mutex_unlock(&clients->lock);
    return result;
}

bool postgres_clients_may_retry(struct postgres_clients *clients, const struct ip *ip,
                                nanos accepted) {
    pthread_mutex_lock(&clients->lock);
    const struct postgres_retry *retry = find_retry(clients, ip);
    const bool may_retry = retry && retry->expires > accepted;
    pthread_mutex_unlock(&clients->lock);
    return may_retry;
}

void postgres_clients_save(struct postgres_clients *clients, struct state_writer *writer,
                           uint8_t tag) {
    pthread_mutex_lock(&clients->lock); /* for a rehearsal, the workers are not parked yet */
    hash_for_each (retry, clients->retries) {
        const size_t record = state_begin(writer, tag);
        state_put_fields(writer, retry_fields, retry);
        state_end(writer, record);
    }
    pthread_mutex_unlock(&clients->lock);
}

int postgres_clients_restore(struct postgres_clients *clients, struct state_record record,
                             uint8_t tag) {
    int result = 0;
    state_for_each (saved, record, tag) {
        struct postgres_retry retry = {0};
        result = result ?: state_get_fields(saved, retry_fields, &retry) ?: append_retry(clients, &retry);
    }
    return result;
}
