/*
 * What a health check says to a server, and what it makes of the replies. It does no I/O: probe.c
 * sends `output`, starts TLS when asked to, and passes in what arrives.
 *
 * The result may be known before the exchange is finished. The rest is then only there to end the
 * session as the server expects.
 */
#pragma once

#include <http_parser.h>

#include "pool/mysql_password.h"
#include "pool/reply.h"
#include "pool/server.h"

/* A reply that has not decided the check by this size fails it. */
#define EXCHANGE_REPLY_MAX (256 * KIB)

enum exchange_result {
    EXCHANGE_PENDING,
    EXCHANGE_HEALTHY,
    EXCHANGE_FAILED,
    EXCHANGE_NO_VERDICT,
};

struct exchange {
    const struct check_config *check;
    const struct protocol *protocol;
    const char *authority; /* for HTTP's Host header */
    bool is_local;         /* over a Unix socket */

    struct buffer output;
    bool wants_tls; /* once `output` is sent */
    bool has_tls;
    bool is_finished; /* once `output` is sent */
    enum exchange_result result;
    char cause[CAUSE_MAX]; /* never holds a secret */

    struct buffer input; /* the start of an incomplete message */
    size_t received;
    char excerpt[48]; /* how the reply starts */
    size_t excerpt_length;
    struct reply_search expect;
    union {
        struct {
            http_parser parser;
            unsigned status; /* the final one; 0 until it is known */
            bool has_head;
        } http;
        struct mysql_login {
            enum {
                MYSQL_GREETING,
                MYSQL_AUTHENTICATING,
                MYSQL_PUBLIC_KEY
            } awaits;
            unsigned packets;     /* received */
            uint8_t sequence;     /* of the next one to send */
            bool has_credentials; /* the configured ones are in use */
            enum mysql_plugin plugin;
            uint8_t nonce[MYSQL_NONCE_SIZE];
        } mysql;
        struct {
            enum {
                REDIS_AUTH,
                REDIS_PING,
                REDIS_INFO
            } awaits;
        } redis;
    };
};

/* `check` and `authority` must outlive it. Returns 0 or -ENOMEM; either way it is to be freed. */
int exchange_init(struct exchange *exchange, const struct check_config *check,
                  const char *authority, bool is_local);
void exchange_free(struct exchange *exchange);

void exchange_connected(struct exchange *exchange);
void exchange_tls_started(struct exchange *exchange);
void exchange_sent(struct exchange *exchange); /* all of `output` */
void exchange_receive(struct exchange *exchange, const char *data, size_t length);

/* No more will be read. `cause` is the failure's, unless what came so far gives a better one. */
void exchange_end(struct exchange *exchange, const char *cause);

/* The connection is about to be closed early. Adds to `output` what makes that harmless. */
void exchange_abandon(struct exchange *exchange);

/* Only the first result counts. */
void exchange_conclude(struct exchange *exchange, enum exchange_result result, const char *format,
                       ...) printf_like(3, 4);

/* The rest is for the protocols, each of which has a file exchange_NAME.c. */

struct protocol {
    /* Optional, for one that negotiates TLS: runs on the new connection instead of `request`. */
    void (*open)(struct exchange *exchange);
    /* Runs once the connection has TLS, if it is to have it. */
    void (*request)(struct exchange *exchange);
    /* Returns how many bytes it has dealt with, or 0 to wait for more. */
    size_t (*parse)(struct exchange *exchange, const char *data, size_t length);
    /* Optional: judges a reply that began and was not conclusive. */
    void (*end)(struct exchange *exchange);
    /* Optional: see exchange_abandon(). */
    void (*abandon)(struct exchange *exchange);
};

extern const struct protocol protocol_tcp, protocol_http, protocol_postgres, protocol_mysql,
    protocol_redis;

/* Adds to `excerpt`, while there is room. */
void exchange_keep_excerpt(struct exchange *exchange, const char *data, size_t length);

/* Fails the check with `problem` and the excerpt. */
void exchange_reject(struct exchange *exchange, const char *problem);
