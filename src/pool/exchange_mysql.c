/*
 * A MySQL or MariaDB check. The server blocks a host after max_connect_errors unfinished or
 * malformed logins, while a refused one does not count. So every path here finishes a login, even
 * when the check has already failed. Without credentials it is one without a password, which does
 * not count towards max_password_errors either.
 */
#include <endian.h>

#include "pool/exchange.h"

#define DEFAULT_USER "culvert"

#define HEADER_SIZE 4 /* a length of three bytes, and a sequence number */
#define PACKET_MAX (16 * KIB)
#define LOGIN_PACKETS_MAX 16 /* each may cost the main loop an RSA operation */
#define PROTOCOL_VERSION 10
#define CHARSET_UTF8MB4 45
#define COM_QUIT 1

/* Offsets in the greeting, from the end of the server's version. */
#define GREETING_NONCE_HEAD 4
#define GREETING_CAPABILITIES 13
#define GREETING_NONCE_TAIL 31
#define GREETING_PLUGIN 44
#define NONCE_HEAD_SIZE 8

/* client_ed25519 takes any other size for a malformed login. Other plugins just refuse it. */
#define BLANK_PROOF_SIZE 64

enum capability {
    CLIENT_LONG_PASSWORD = 0x1,
    CLIENT_PROTOCOL_41 = 0x200,
    CLIENT_SSL = 0x800,
    CLIENT_SECURE_CONNECTION = 0x8000,
    CLIENT_PLUGIN_AUTH = 0x80000,
};

enum packet_type {
    PACKET_OK = 0x00,
    PACKET_MORE_DATA = 0x01,
    PACKET_SWITCH_PLUGIN = 0xfe,
    PACKET_ERROR = 0xff,
};

enum caching_sha2_step {
    SHA2_REQUEST_PUBLIC_KEY = 2,
    SHA2_SEND_PASSWORD = 4,
};

enum server_error {
    ER_CON_COUNT_ERROR = 1040,
    ER_ACCESS_DENIED_ERROR = 1045,
    ER_TOO_MANY_USER_CONNECTIONS = 1203,
    ER_USER_LIMIT_REACHED = 1226,
    ER_ACCESS_DENIED_NO_PASSWORD_ERROR = 1698,
    ER_ACCOUNT_HAS_BEEN_LOCKED = 3118,
    ER_SECURE_TRANSPORT_REQUIRED = 3159,
    ER_MARIADB_USER_IS_BLOCKED = 4150,
    ER_MARIADB_ACCOUNT_HAS_BEEN_LOCKED = 4151,
};

static const char *const plugin_names[] = {
    [MYSQL_NATIVE_PASSWORD] = "mysql_native_password",
    [MYSQL_CACHING_SHA2_PASSWORD] = "caching_sha2_password",
};

static enum mysql_plugin plugin_named(const char *name, size_t room) {
    for (size_t i = 0; i < ARRAY_SIZE(plugin_names); i++)
        if (room > strlen(plugin_names[i]) && strncmp(name, plugin_names[i], room) == 0)
            return (enum mysql_plugin)i;
    return MYSQL_OTHER_PLUGIN;
}

static unsigned get_u16(const char *data) {
    return (uint8_t)data[0] | (unsigned)(uint8_t)data[1] << 8;
}

static void send_packet(struct exchange *exchange, const void *body, size_t length) {
    const uint8_t header[] = {length, length >> 8, length >> 16, exchange->mysql.sequence++};
    buffer_append(&exchange->output, header, sizeof header);
    buffer_append(&exchange->output, body, length);
}

static void send_buffer(struct exchange *exchange, const struct buffer *body) {
    send_packet(exchange, body->data, body->length);
    exchange->output.failed |= body->failed;
}

static const char *password_of(const struct exchange *exchange) {
    return exchange->mysql.has_credentials && exchange->check->password ? exchange->check->password
                                                                        : "";
}

static void put_proof(struct exchange *exchange, struct buffer *out) {
    const struct mysql_login *login = &exchange->mysql;
    if (mysql_password_scramble(login->plugin, password_of(exchange), login->nonce, out) < 0)
        exchange_conclude(exchange, EXCHANGE_NO_VERDICT, "OpenSSL cannot hash the password");
}

/* How a login starts. Sent alone, it asks for TLS. */
static void put_capabilities(struct buffer *out, bool tls) {
    const uint32_t flags = CLIENT_LONG_PASSWORD | CLIENT_PROTOCOL_41 | CLIENT_SECURE_CONNECTION |
                           CLIENT_PLUGIN_AUTH | (tls ? CLIENT_SSL : 0);
    const struct {
        uint32_t flags, packet_max;
        uint8_t charset, reserved[23];
    } start = {htole32(flags), htole32(PACKET_MAX), CHARSET_UTF8MB4, {0}};
    buffer_append(out, &start, sizeof start);
}

static void send_login(struct exchange *exchange) {
    struct mysql_login *login = &exchange->mysql;
    const char *user =
        login->has_credentials && exchange->check->user ? exchange->check->user : DEFAULT_USER;
    cleanup_buffer struct buffer proof = {0};
    put_proof(exchange, &proof);
    const uint8_t proof_size = (uint8_t)proof.length;
    cleanup_buffer struct buffer body = {.failed = proof.failed};
    put_capabilities(&body, exchange->has_tls);
    buffer_append(&body, user, strlen(user) + 1);
    buffer_append(&body, &proof_size, 1);
    buffer_append(&body, proof.data, proof.length);
    buffer_append(&body, plugin_names[login->plugin], strlen(plugin_names[login->plugin]) + 1);
    send_buffer(exchange, &body);
    login->awaits = MYSQL_AUTHENTICATING;
}

static void open_session(struct exchange *exchange) {
    exchange->mysql.has_credentials = exchange->check->user || exchange->check->password;
    exchange->mysql.sequence = 1; /* the server speaks first */
}

/* Without a password a login needs no nonce, so it can even go ahead of a greeting that is late. */
static void abandon(struct exchange *exchange) {
    if (exchange->mysql.awaits != MYSQL_GREETING)
        return;
    exchange->mysql.has_credentials = false;
    send_login(exchange);
}

static void reject(struct exchange *exchange, const char *data, size_t length) {
    exchange_keep_excerpt(exchange, data, length);
    exchange_reject(exchange, "the reply is not from MySQL or MariaDB");
    exchange->is_finished = true;
}

static void read_greeting(struct exchange *exchange, const char *body, size_t length) {
    struct mysql_login *login = &exchange->mysql;
    const size_t version_size = strnlen(body, length) + 1;
    if (body[0] != PROTOCOL_VERSION || length < version_size + GREETING_PLUGIN) {
        reject(exchange, body, length);
        return;
    }
    const char *fields = body + version_size;
    memcpy(login->nonce, fields + GREETING_NONCE_HEAD, NONCE_HEAD_SIZE);
    memcpy(login->nonce + NONCE_HEAD_SIZE, fields + GREETING_NONCE_TAIL,
           MYSQL_NONCE_SIZE - NONCE_HEAD_SIZE);
    login->plugin = plugin_named(fields + GREETING_PLUGIN, length - version_size - GREETING_PLUGIN);
    if (login->plugin == MYSQL_OTHER_PLUGIN) /* the server will name the account's own */
        login->plugin = MYSQL_NATIVE_PASSWORD;

    if (!exchange->check->tls) {
        send_login(exchange);
    } else if (get_u16(fields + GREETING_CAPABILITIES) & CLIENT_SSL) {
        cleanup_buffer struct buffer request = {0};
        put_capabilities(&request, true);
        send_buffer(exchange, &request);
        exchange->wants_tls = true;
    } else {
        exchange_conclude(exchange, EXCHANGE_FAILED, "TLS: the server does not offer it");
        abandon(exchange);
    }
}

static void switch_plugin(struct exchange *exchange, const char *name, size_t length) {
    struct mysql_login *login = &exchange->mysql;
    const size_t name_size = strnlen(name, length) + 1;
    login->plugin = plugin_named(name, length);
    if (login->plugin != MYSQL_OTHER_PLUGIN && length >= name_size + MYSQL_NONCE_SIZE) {
        memcpy(login->nonce, name + name_size, MYSQL_NONCE_SIZE);
        cleanup_buffer struct buffer proof = {0};
        put_proof(exchange, &proof);
        send_buffer(exchange, &proof);
        return;
    }
    char quote[REPLY_QUOTE_MAX];
    if (login->has_credentials) /* for an unknown user, the server names any plugin */
        exchange_conclude(exchange, EXCHANGE_FAILED,
                          "the user is unknown or has the plugin %s; checks support %s and %s",
                          reply_quote(exchange->check, name, length, quote), plugin_names[0],
                          plugin_names[1]);
    send_packet(exchange, (const char[BLANK_PROOF_SIZE]){0}, BLANK_PROOF_SIZE);
}

/* caching_sha2_password wants the password itself until the server has cached its hash. */
static void read_more_data(struct exchange *exchange, const char *data, size_t length) {
    struct mysql_login *login = &exchange->mysql;
    const char *password = password_of(exchange);
    if (login->plugin != MYSQL_CACHING_SHA2_PASSWORD || length == 0) {
        send_packet(exchange, "", 0);
    } else if (login->awaits == MYSQL_PUBLIC_KEY) {
        cleanup_buffer struct buffer encrypted = {0};
        if (mysql_password_encrypt(password, login->nonce, data, length, &encrypted) < 0)
            exchange_conclude(exchange, EXCHANGE_FAILED,
                              "the password cannot be encrypted with the server's RSA key");
        send_buffer(exchange, &encrypted);
        login->awaits = MYSQL_AUTHENTICATING;
    } else if (data[0] == SHA2_SEND_PASSWORD && (exchange->has_tls || exchange->is_local)) {
        send_packet(exchange, password, strlen(password) + 1);
    } else if (data[0] == SHA2_SEND_PASSWORD) {
        send_packet(exchange, &(const char){SHA2_REQUEST_PUBLIC_KEY}, 1);
        login->awaits = MYSQL_PUBLIC_KEY;
    }
}

/* Such a server still serves the clients that it has. */
static bool is_full(unsigned code) {
    return code == ER_CON_COUNT_ERROR || code == ER_TOO_MANY_USER_CONNECTIONS ||
           code == ER_USER_LIMIT_REACHED;
}

static bool refuses_the_account(unsigned code) {
    return code == ER_ACCESS_DENIED_ERROR || code == ER_ACCESS_DENIED_NO_PASSWORD_ERROR ||
           code == ER_ACCOUNT_HAS_BEEN_LOCKED || code == ER_SECURE_TRANSPORT_REQUIRED ||
           code == ER_MARIADB_USER_IS_BLOCKED || code == ER_MARIADB_ACCOUNT_HAS_BEEN_LOCKED;
}

static void read_error(struct exchange *exchange, const char *body, size_t length) {
    const unsigned code = get_u16(body + 1);
    const size_t text_at = length >= 9 && body[3] == '#' ? 9 : 3; /* past any SQLSTATE */
    char quote[REPLY_QUOTE_MAX];
    reply_quote(exchange->check, body + text_at, length - text_at, quote);
    if (refuses_the_account(code) && !exchange->mysql.has_credentials)
        exchange_conclude(exchange, EXCHANGE_HEALTHY, "it answers a login");
    else if (code == ER_ACCESS_DENIED_ERROR)
        exchange_conclude(exchange, EXCHANGE_FAILED, "the user or password is wrong: %s", quote);
    else
        exchange_conclude(exchange, is_full(code) ? EXCHANGE_HEALTHY : EXCHANGE_FAILED,
                          "error %u: %s", code, quote);
    exchange->is_finished = true;
}

static void read_packet(struct exchange *exchange, const char *body, size_t length) {
    const uint8_t type = (uint8_t)body[0];
    if (type == PACKET_ERROR && length >= 3) {
        read_error(exchange, body, length);
    } else if (exchange->mysql.awaits == MYSQL_GREETING) {
        read_greeting(exchange, body, length);
    } else if (type == PACKET_OK) {
        exchange_conclude(exchange, EXCHANGE_HEALTHY, "logged in");
        exchange->mysql.sequence = 0;
        send_packet(exchange, &(const char){COM_QUIT}, 1);
        exchange->is_finished = true;
    } else if (type == PACKET_SWITCH_PLUGIN) {
        switch_plugin(exchange, body + 1, length - 1);
    } else { /* MariaDB leaves PACKET_MORE_DATA out where the data cannot be mistaken */
        const size_t skipped = type == PACKET_MORE_DATA;
        read_more_data(exchange, body + skipped, length - skipped);
    }
}

static size_t parse(struct exchange *exchange, const char *data, size_t length) {
    if (length < HEADER_SIZE)
        return 0;
    const size_t size = get_u16(data) | (size_t)(uint8_t)data[2] << 16;
    if (size == 0 || size > PACKET_MAX || exchange->mysql.packets == LOGIN_PACKETS_MAX) {
        reject(exchange, data, length);
        return length;
    }
    if (length < HEADER_SIZE + size)
        return 0;
    exchange->mysql.packets++;
    exchange->mysql.sequence = (uint8_t)(data[3] + 1);
    read_packet(exchange, data + HEADER_SIZE, size);
    return HEADER_SIZE + size;
}

const struct protocol protocol_mysql = {
    .open = open_session, .request = send_login, .parse = parse, .abandon = abandon};
