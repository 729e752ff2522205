#include "net/dns.h"

/* The calls that replace these are missing from 1.18. */
#define CARES_NO_DEPRECATED
#include <ares.h>
#include <resolv.h>
#include <string.h>

#include "net/cached_file.h"

/*
 * A burst would overflow the server's socket buffer, so each queue keeps only WINDOW queries in
 * flight. One that has no reply after WINDOW_TIME stays outstanding but gives up its place.
 */
#define WINDOW 32
#define WINDOW_TIME (50 * MILLISECOND)

/* For each queue, so that all together stay within the 65,536 query IDs. */
#define MAX_OUTSTANDING 12000

/* Timeouts are polled, because ares_timeout() in 1.18 walks every query. */
#define POLL_INTERVAL (25 * MILLISECOND)

#define MAX_SOCKETS 32
#define RECEIVE_BUFFER ((int)MIB)

/* What the C library offers under `options edns0`. */
#define EDNS_PAYLOAD 1200

TAILQ_HEAD(exchange_list, dns_exchange);

struct queue {
    struct dns *dns;
    struct exchange_list waiting;
    struct exchange_list window; /* the oldest first */
    size_t window_count;
    size_t outstanding;
};

/* Apart from the query, since c-ares cannot cancel just one. */
struct dns_exchange {
    struct dns_query *query; /* NULL once cancelled */
    struct queue *queue;
    TAILQ_ENTRY(dns_exchange) link;
    nanos sent_at;
    bool is_in_window;
};

struct dns_socket {
    struct watch watch;
    int fd;
    uint32_t events; /* 0 if this one is unused */
    struct dns *dns;
};

struct dns {
    struct loop *loop;
    ares_channel channel;
    struct cached_file resolv_conf;
    struct dns_search_list search;
    bool may_send;
    /* By whether the query is for AAAA and whether it was answered last time, so that neither
     * silent names nor a network that drops AAAA queries hold up the rest. */
    struct queue queues[4];
    struct dns_socket sockets[MAX_SOCKETS];
    struct task send;
    struct timer poll;
};

static void on_socket_ready(struct watch *watch, uint32_t events) {
    const struct dns_socket *socket = container_of(watch, struct dns_socket, watch);
    ares_process_fd(socket->dns->channel, events & ~EPOLLOUT ? socket->fd : ARES_SOCKET_BAD,
                    events & EPOLLOUT ? socket->fd : ARES_SOCKET_BAD);
}

/* After a failure, the next poll tries again. */
static void watch_socket(struct dns_socket *socket) {
    if (socket->events == 0 || socket->watch.slot != 0)
        return;
    socket->watch.ready = on_socket_ready;
    loop_watch(socket->dns->loop, socket->fd, socket->events, &socket->watch);
}

static void on_socket_state(void *context, ares_socket_t fd, int readable, int writable) {
    struct dns *dns = context;
    struct dns_socket *socket = NULL;
    for (struct dns_socket *each = dns->sockets; each < dns->sockets + MAX_SOCKETS; each++)
        if (each->events != 0 ? each->fd == fd : !socket)
            socket = each;
    if (!socket)
        return;
    loop_unwatch(dns->loop, fd, &socket->watch);
    *socket = (struct dns_socket){
        .dns = dns, .fd = fd, .events = (readable ? EPOLLIN : 0) | (writable ? EPOLLOUT : 0)};
    watch_socket(socket);
}

static void leave_window(struct dns_exchange *exchange) {
    if (!exchange->is_in_window)
        return;
    TAILQ_REMOVE(&exchange->queue->window, exchange, link);
    exchange->queue->window_count--;
    exchange->is_in_window = false;
}

static struct dns_reply reply_of(int status, const uint8_t *message, int length) {
    if (message)
        return dns_reply_parse(message, length);
    if (status == ARES_ETIMEOUT)
        return (struct dns_reply){.error = -ETIMEDOUT, .reason = "the DNS server does not answer"};
    /* 1.18 reports SERVFAIL and REFUSED as this too. */
    if (status == ARES_ECONNREFUSED)
        return (struct dns_reply){.error = -EREMOTEIO,
                                  .reason = "the DNS server failed or refused"};
    return (struct dns_reply){.error = -EIO, .reason = ares_strerror(status)};
}

static void on_response(void *context, int status, int timeouts, unsigned char *message,
                        int length) {
    (void)timeouts;
    struct dns_exchange *exchange = context;
    struct queue *queue = exchange->queue;
    leave_window(exchange);
    queue->outstanding--;
    loop_post(queue->dns->loop, &queue->dns->send);
    if (status == ARES_EDESTRUCTION) {
        TAILQ_INSERT_TAIL(&queue->waiting, exchange, link);
        return;
    }
    struct dns_query *query = exchange->query;
    free(exchange);
    if (!query)
        return;
    cleanup(dns_reply_free) struct dns_reply reply = reply_of(status, message, length);
    query->exchange = NULL;
    query->was_answered = reply.error == 0 || dns_is_negative(reply.error);
    query->done(query, &reply);
}

/* At most a window's worth, since a query that fails at once frees its place at once. */
static void send_from(struct queue *queue) {
    struct dns *dns = queue->dns;
    const nanos now = loop_now(dns->loop);
    struct dns_exchange *exchange;
    while ((exchange = TAILQ_FIRST(&queue->window)) && now - exchange->sent_at >= WINDOW_TIME)
        leave_window(exchange);
    for (size_t room = WINDOW - queue->window_count; room > 0; room--) {
        if (queue->outstanding >= MAX_OUTSTANDING || !(exchange = TAILQ_FIRST(&queue->waiting)))
            return;
        TAILQ_REMOVE(&queue->waiting, exchange, link);
        TAILQ_INSERT_TAIL(&queue->window, exchange, link);
        exchange->is_in_window = true;
        exchange->sent_at = now;
        queue->window_count++;
        queue->outstanding++;
        const struct dns_query *query = exchange->query;
        if (query && dns->may_send)
            ares_query(dns->channel, query->name, ns_c_in, (int)query->type, on_response, exchange);
        else
            on_response(exchange, ARES_ETIMEOUT, 0, NULL, 0);
    }
}

static void send_waiting(struct task *task) {
    struct dns *dns = container_of(task, struct dns, send);
    for (size_t i = 0; i < ARRAY_SIZE(dns->queues); i++) {
        send_from(&dns->queues[i]);
        if (dns->queues[i].outstanding > 0)
            loop_advance_timer(dns->loop, &dns->poll, loop_now(dns->loop) + POLL_INTERVAL);
    }
}

static void on_poll_due(struct timer *timer) {
    struct dns *dns = container_of(timer, struct dns, poll);
    dns_configure(dns); /* queries to a server that has been replaced need not time out */
    for (size_t i = 0; i < MAX_SOCKETS; i++)
        watch_socket(&dns->sockets[i]);
    ares_process_fd(dns->channel, ARES_SOCKET_BAD, ARES_SOCKET_BAD);
    send_waiting(&dns->send);
}

static int open_channel(struct dns *dns, const struct __res_state *settings) {
    struct ares_options options = {.sock_state_cb = on_socket_state,
                                   .sock_state_cb_data = dns,
                                   .timeout = MAX(settings->retrans, 1) * 1000,
                                   .tries = MAX(settings->retry, 1),
                                   .socket_receive_buffer_size = RECEIVE_BUFFER};
    int given = ARES_OPT_SOCK_STATE_CB | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_SOCK_RCVBUF;
    options.flags = (settings->options & RES_USE_EDNS0 ? ARES_FLAG_EDNS : 0) |
                    (settings->options & RES_USEVC ? ARES_FLAG_USEVC : 0);
    options.ednspsz = EDNS_PAYLOAD;
    given |= ARES_OPT_FLAGS | ARES_OPT_EDNSPSZ;
#ifdef ARES_OPT_QUERY_CACHE
    given |= ARES_OPT_QUERY_CACHE; /* of 0 s: a cache would outlast `resolve_interval` */
#endif
#if ARES_VERSION >= 0x012000
    /* These versions cut the first timeout to as little as 250 ms, and double it with each try. */
    options.tries += 3;
    options.maxtimeout = options.timeout;
    given |= ARES_OPT_MAXTIMEOUTMS;
#endif
    ares_channel channel;
    if (ares_init_options(&channel, &options, given) != ARES_SUCCESS)
        return -ENOMEM;
    if (dns->channel)
        ares_destroy(dns->channel);
    dns->channel = channel;
    dns->may_send = settings->retry > 0; /* with `attempts:0` the C library sends nothing */
    return 0;
}

/* The C library reads the options, since c-ares 1.18 ignores `timeout` and `attempts`. */
static void read_resolv_conf(struct dns *dns) {
    struct __res_state settings = {0};
    if (res_ninit(&settings) < 0)
        return;
    struct dns_search_list search = {.ndots = settings.ndots, .version = dns->resolv_conf.version};
    for (char **domain = settings.dnsrch; *domain; domain++)
        if (**domain != '\0' && strcmp(*domain, ".") != 0)
            buffer_append(&search.domains, *domain, strlen(*domain) + 1);
    if (!search.domains.failed && open_channel(dns, &settings) == 0) {
        buffer_free(&dns->search.domains);
        dns->search = search;
    } else {
        buffer_free(&search.domains);
    }
    res_nclose(&settings);
}

const struct dns_search_list *dns_configure(struct dns *dns) {
    if (cached_file_refresh(&dns->resolv_conf, _PATH_RESCONF) == 0 &&
        dns->search.version != dns->resolv_conf.version)
        read_resolv_conf(dns);
    return dns->channel ? &dns->search : NULL;
}

struct dns *dns_new(struct loop *loop) {
    struct dns *dns = calloc(1, sizeof *dns);
    if (!dns)
        return NULL;
    dns->loop = loop;
    dns->send.run = send_waiting;
    dns->poll.fire = on_poll_due;
    for (size_t i = 0; i < ARRAY_SIZE(dns->queues); i++) {
        dns->queues[i].dns = dns;
        TAILQ_INIT(&dns->queues[i].waiting);
        TAILQ_INIT(&dns->queues[i].window);
    }
    return dns;
}

int dns_ask(struct dns *dns, struct dns_query *query) {
    struct dns_exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange)
        return -ENOMEM;
    exchange->query = query;
    exchange->queue = &dns->queues[2 * (query->type == ns_t_aaaa) + query->was_answered];
    TAILQ_INSERT_TAIL(&exchange->queue->waiting, exchange, link);
    query->exchange = exchange;
    loop_post(dns->loop, &dns->send);
    return 0;
}

void dns_cancel(struct dns_query *query) {
    if (query->exchange)
        take_pointer(query->exchange)->query = NULL;
}
