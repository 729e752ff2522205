/*
 * The settings, as plain structs with every default filled in. A config never changes once it is
 * loaded, so any thread may read it; it owns everything that it points to.
 *
 * A duration, limit or rate of 0 is off, and a string that is unset is NULL.
 */
#pragma once

#include "base/buffer.h"
#include "base/cidr.h"
#include "base/clock.h"
#include "base/endpoint.h"
#include "base/log.h"

#define CONFIG_MAX_ALPN 16           /* protocols in one list */
#define CONFIG_MAX_RANGE_PORTS 65535 /* in the ranges of all listeners */
#define CONFIG_MAX_RETRIES 16
#define CONFIG_MAX_ROUTES 16 /* of one name */
#define CONFIG_MAX_SOURCES 256
#define CONFIG_MAX_WEIGHT 1000

/* `timeouts.queue: auto`. */
#define QUEUE_AUTO ((nanos)-1)

/* Where a value was written, for errors that only show once the settings are put to use. */
struct origin {
    const char *file; /* NULL for a flag */
    unsigned line;
    unsigned column;
};

/* Bytes that may include NUL. */
struct config_bytes {
    const char *data;
    size_t length;
};

struct cidr_list {
    bool is_set; /* an empty allow list admits nobody, an unset one everybody */
    size_t count;
    struct cidr *items;
};

struct server_config {
    struct endpoint address; /* ENDPOINT_ADDRESS, ENDPOINT_HOST or ENDPOINT_SRV */
    const char *name;
    unsigned weight;
    unsigned hash_port; /* what source_hash takes for its port; 0 for its first */
    unsigned max_connections;
    bool backup;
    bool drain;
    struct origin origin;
};

enum check_protocol {
    CHECK_TCP, /* a connect, with `http`, `send` and `expect` if they are set */
    CHECK_POSTGRES,
    CHECK_MYSQL,
    CHECK_REDIS,
    CHECK_REDIS_PRIMARY,
};

struct check_config {
    bool enabled;
    enum check_protocol protocol;
    const char *user;
    const char *password;
    const char *database;
    nanos interval; /* never 0 */
    nanos timeout;  /* never 0 */
    unsigned fall;
    unsigned rise;
    unsigned port;
    const char *http;
    size_t status_count; /* 0 for any 2xx or 3xx */
    unsigned *status;
    const char *host; /* as in a Host header: "name", "10.0.0.1:8443" or "[::1]" */
    struct config_bytes send;
    struct config_bytes expect;
    bool tls; /* by default, whether the pool has it */
    const char *ca;
    struct origin origin;
};

enum balance {
    BALANCE_ROUND_ROBIN,
    BALANCE_LEAST_CONNECTIONS,
    BALANCE_SOURCE_HASH,
    BALANCE_FAILOVER,
};

enum send_proxy {
    SEND_PROXY_OFF,
    SEND_PROXY_V1,
    SEND_PROXY_V2,
};

enum on_down {
    ON_DOWN_KEEP,
    ON_DOWN_CLOSE,
};

/* One item of `source`. An address is a range of one. */
struct source_range {
    struct cidr cidr;
    bool is_client; /* the word `client`, which is then the only item */
};

struct source_config {
    size_t count;                /* 0 when unset */
    struct source_range *ranges; /* they do not overlap */
    struct origin origin;
};

/* TLS towards a pool's servers. Paths are absolute. */
struct pool_tls_config {
    bool enabled;
    const char *ca;          /* NULL for the system's authorities */
    const char *server_name; /* a name or an IP address; NULL for each server's own, as written */
    const char *certificate; /* ours, for servers that ask */
    const char *key;         /* NULL: in the certificate's file, or beside it as .key */
    bool verify;
    struct origin origin;
};

struct pool_config {
    const char *name; /* if written in place: "LISTENER" for `to`, "LISTENER:ROUTE" for a route */
    bool in_place;
    size_t server_count;
    struct server_config *servers;
    enum balance balance;
    nanos slow_start;
    unsigned retries;
    nanos resolve_interval;
    enum send_proxy send_proxy;
    struct source_config source;
    enum on_down on_down;
    struct pool_tls_config tls;
    struct check_config check;
};

struct listen_config {
    struct endpoint address;
    struct origin origin;
};

/* The files of a listener's Unix sockets. */
struct unix_config {
    unsigned mode;     /* 0 when unset */
    const char *group; /* a name or a number */
};

struct route_config {
    const struct pool_config *to;
    size_t alpn_count; /* 0 for any client */
    const char **alpn;
    bool passthrough;
    struct origin origin;
};

/* The routes for one server name. The first that fits a client takes it. */
struct name_routes {
    const char *name; /* "api.example.com", "*.example.com" or "*": lower case, no final dot */
    size_t count;
    struct route_config *items;
};

struct timeouts_config {
    nanos connect;
    nanos queue; /* or QUEUE_AUTO */
    nanos handshake;
    nanos idle;
    nanos read_idle;
    nanos write_idle;
    nanos half_closed;
};

struct limits_config {
    unsigned connections;
    unsigned per_source;
    uint64_t accept_rate; /* per second */
    uint64_t bandwidth;   /* bytes per second */
};

enum listener_mode {
    MODE_PROXY,
    MODE_ECHO,
};

enum on_idle {
    ON_IDLE_CLOSE,
    ON_IDLE_LOG,
};

/* What a client says first, and so where its server name and its TLS handshake are. */
enum listener_protocol {
    PROTOCOL_TLS,
    PROTOCOL_POSTGRES,
    PROTOCOL_HTTP,
};

enum min_version {
    MIN_VERSION_1_2,
    MIN_VERSION_1_3,
};

/* TLS that a listener ends. Paths are absolute. */
struct listener_tls_config {
    bool enabled;
    size_t certificate_count; /* at least 1 if enabled */
    const char **certificate; /* each a path or a glob(7) pattern */
    size_t key_count;         /* 0, 1 for all certificates, or one for each */
    const char **key;         /* without: in the certificate's file, or beside it as .key */
    const char *client_ca;
    size_t alpn_count;
    const char **alpn; /* the most preferred first */
    enum min_version min_version;
    struct origin origin;
};

struct listener_config {
    const char *name;
    size_t listen_count;
    struct listen_config *listen;
    bool freebind;
    struct unix_config unix_socket;
    enum listener_mode mode;
    enum listener_protocol protocol;
    struct listener_tls_config tls;
    const struct pool_config *to; /* NULL for echo, and for routes without a fallback */
    size_t route_count;           /* of names */
    struct name_routes *routes;
    struct timeouts_config timeouts;
    enum on_idle on_idle;
    nanos keepalive;
    struct cidr_list allow;
    struct cidr_list deny;
    struct cidr_list accept_proxy;
    struct limits_config limits;
    bool offload;
};

#define for_each_route(route, listener)                                                            \
    for (size_t route##_name = 0; route##_name < (listener)->route_count; route##_name++)          \
        for (struct route_config * (route) = (listener)->routes[route##_name].items;               \
             (route) && (route) < (listener)->routes[route##_name].items +                         \
                                      (listener)->routes[route##_name].count;                      \
             (route)++)

struct threads_config {
    unsigned boss;
    unsigned workers; /* 0 is auto */
};

struct log_config {
    enum log_level level;
    enum log_format format;
    const char *access; /* "stderr", "stdout", "syslog", or a file's absolute path */
};

struct shutdown_config {
    nanos delay;
    nanos quiet_period;
    nanos timeout;
};

enum feature {
    FEATURE_AUTO,
    FEATURE_OFF,
    FEATURE_ON,
};

struct tuning_config {
    unsigned io_ratio;
    unsigned reads_per_turn;
    unsigned max_pending_tasks;
    enum feature io_uring;
    enum feature splice; /* auto or off */
    unsigned offload_connections;
    nanos rebalance_interval;
};

enum reload_mode {
    RELOAD_MANUAL,
    RELOAD_AUTO,
};

struct config {
    struct threads_config threads;
    unsigned max_connections; /* 0 is auto */
    const char *control;      /* an absolute path; NULL for the default */
    struct endpoint metrics;
    enum reload_mode reload;
    struct log_config log;
    struct shutdown_config shutdown;
    struct tuning_config tuning;
    size_t listener_count;
    struct listener_config *listeners;
    size_t pool_count;
    struct pool_config *pools; /* the named ones, then those written in place; names are unique */
};

#define cleanup_config cleanup(config_free)

/* Frees `*config`, if any, and clears it. */
void config_free(struct config **config);

/*
 * Parses one self-contained document, such as config_print() wrote; `name`, or NULL, is for
 * messages. It touches no file. Returns NULL after appending one line per error to `errors`.
 */
struct config *config_parse(const char *name, const char *text, size_t length,
                            struct buffer *errors);

/* Appends the effective settings, in a spelling that parses back to the same config. */
void config_print(const struct config *config, struct buffer *out);

/* Appends one line per difference, such as "listener db: timeouts.idle 1h -> 10m". */
void config_diff(const struct config *before, const struct config *after, struct buffer *out);

/* Whether a server of that family can be dialled with this `source`, which may be unset. */
bool source_reaches(const struct source_config *source, sa_family_t family);

/* Appends the line "FILE:LINE:COLUMN: message". */
void config_error(struct buffer *errors, const struct origin *origin, const char *format, ...)
    printf_like(3, 4);
