#include "support/dns_server.h"

#include <arpa/inet.h>
#include <pthread.h>
#include <resolv.h>

#include "support/harness.h"

#define NO_REPLY (-1)
#define ANSWER_COUNT_AT 6
#define ADDITIONAL_COUNT_AT 10

struct dns_server {
    int fd;
    pthread_mutex_t lock;
    const char *zone;
    json_t *counts;
};

struct message {
    uint8_t bytes[NS_PACKETSZ];
    size_t length;
};

static void put16(struct message *message, unsigned value) {
    ns_put16(value, message->bytes + message->length);
    message->length += 2;
}

static void put_name(struct message *message, const char *name) {
    message->length += dn_comp(name, message->bytes + message->length,
                               (int)(sizeof message->bytes - message->length), NULL, NULL);
}

static void put_record(struct message *message, size_t count_at, const char *name, unsigned ttl,
                       const char *data) {
    struct message rdata = {0};
    ns_type type = ns_t_srv;
    unsigned numbers[3];
    char target[NS_MAXDNAME];
    if (sscanf(data, "%u %u %u %255s", &numbers[0], &numbers[1], &numbers[2], target) == 4) {
        for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
            put16(&rdata, numbers[i]);
        put_name(&rdata, target);
    } else {
        type = strchr(data, ':') ? ns_t_aaaa : ns_t_a;
        inet_pton(type == ns_t_a ? AF_INET : AF_INET6, data, rdata.bytes);
        rdata.length = type == ns_t_a ? NS_INADDRSZ : NS_IN6ADDRSZ;
    }
    put_name(message, name);
    const unsigned fields[] = {type, ns_c_in, ttl >> 16, ttl & UINT16_MAX, rdata.length};
    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        put16(message, fields[i]);
    memcpy(message->bytes + message->length, rdata.bytes, rdata.length);
    message->length += rdata.length;
    ns_put16(ns_get16(message->bytes + count_at) + 1, message->bytes + count_at);
}

/* Adds the records of the lines for `owner`, and returns the response code. */
static int answer(const char *zone, const char *owner, const char *name, const char *type,
                  struct message *message) {
    int code = ns_r_nxdomain;
    cleanup_free char *lines = strdup(zone);
    for (char *rest = lines, *line; (line = strsep(&rest, "\n"));) {
        char line_name[256], line_type[8], data[256], glue_name[256], glue_ip[64];
        unsigned ttl;
        if (sscanf(line, "%255s %7s %u %255[^\n]", line_name, line_type, &ttl, data) != 4 ||
            strcmp(line_name, owner) != 0)
            continue;
        code = ns_r_noerror;
        if (strcmp(line_type, type) != 0 && strcmp(line_type, "*") != 0)
            continue;
        if (strcmp(data, "silent") == 0)
            return NO_REPLY;
        if (strcmp(data, "servfail") == 0)
            return ns_r_servfail;
        if (strcmp(data, "nxdomain") == 0)
            return ns_r_nxdomain;
        if (strcmp(data, "refused") == 0)
            return ns_r_refused;
        if (sscanf(data, "glue %255s %63s", glue_name, glue_ip) == 2)
            put_record(message, ADDITIONAL_COUNT_AT, glue_name, ttl, glue_ip);
        else
            put_record(message, ANSWER_COUNT_AT, name, ttl, data);
    }
    return code;
}

/* Turns the query into its response. Returns whether to send that. */
static bool respond(struct dns_server *server, struct message *message) {
    char name[NS_MAXDNAME], question[NS_MAXDNAME + 8];
    const int length = dn_expand(message->bytes, message->bytes + message->length,
                                 message->bytes + NS_HFIXEDSZ, name, sizeof name);
    const unsigned number = ns_get16(message->bytes + NS_HFIXEDSZ + length);
    const char *type = number == ns_t_a ? "A" : number == ns_t_aaaa ? "AAAA" : "SRV";
    message->length = NS_HFIXEDSZ + length + NS_QFIXEDSZ;
    ns_put16(0, message->bytes + ADDITIONAL_COUNT_AT);
    snprintf(question, sizeof question, "%s %s", name, type);

    pthread_mutex_lock(&server->lock);
    const json_int_t count = json_integer_value(json_object_get(server->counts, question));
    json_object_set_new(server->counts, question, json_integer(count + 1));
    int code = answer(server->zone, name, name, type, message);
    if (code == ns_r_nxdomain)
        code = answer(server->zone, "*", name, type, message);
    pthread_mutex_unlock(&server->lock);

    const unsigned recursive_response = 0x8180;
    ns_put16(recursive_response | code, message->bytes + 2);
    return code != NO_REPLY;
}

static void *serve(void *argument) {
    struct dns_server *server = argument;
    for (;;) {
        struct message message;
        struct sockaddr_in client;
        socklen_t size = sizeof client;
        const ssize_t length = recvfrom(server->fd, message.bytes, sizeof message.bytes, 0,
                                        (struct sockaddr *)&client, &size);
        message.length = length;
        if (length > NS_HFIXEDSZ && respond(server, &message))
            sendto(server->fd, message.bytes, message.length, 0, (struct sockaddr *)&client, size);
    }
    return NULL;
}

struct dns_server *dns_server_start(const char *ip) {
    struct dns_server *server = allocate(sizeof *server);
    *server = (struct dns_server){socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0),
                                  PTHREAD_MUTEX_INITIALIZER, "", json_object()};
    const struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(53), .sin_addr.s_addr = inet_addr(ip)};
    cr_assert_eq(bind(server->fd, (const struct sockaddr *)&address, sizeof address), 0);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, serve, server), 0);
    pthread_detach(thread);
    return server;
}

void dns_server_set(struct dns_server *server, const char *zone, ...) {
    const char *text = format_arguments(zone);
    pthread_mutex_lock(&server->lock);
    server->zone = text;
    pthread_mutex_unlock(&server->lock);
}

size_t dns_server_queries(struct dns_server *server, const char *question) {
    pthread_mutex_lock(&server->lock);
    const size_t count = json_integer_value(json_object_get(server->counts, question));
    pthread_mutex_unlock(&server->lock);
    return count;
}

void dns_server_await(struct dns_server *server, const char *question, size_t count) {
    const size_t wanted = dns_server_queries(server, question) + count;
    eventually_or(dns_server_queries(server, question) >= wanted, "too few queries for %s",
                  question);
}
