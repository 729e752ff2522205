/* Where clients end up. A named server greets with its one-letter name and then echoes, so a run
 * of clients spells out how they were balanced: "abcabc". */
#pragma once

#include "support/background.h"
#include "support/control.h"

/* In place of a server's name: the client was reset before any byte. */
#define TURNED_AWAY '-'

/* Keys of a `check` that is quick to notice a change and never fails for a slow machine. */
#define BRISK_CHECK "interval: 20ms, timeout: 60s, rise: 1, fall: 1"

struct visit {
    int fd;
    char server;
};

struct background_server *named_server_start(const char *address, char name);
const char *named_server(char name); /* on a free port; returns its address */

/* Connects, from `source` unless that is NULL, sends `opening` and waits for the greeting. */
struct visit visit_open_with(const char *source, const char *address, const char *opening);
struct visit visit_open(const char *address);

/* One whole connection, or several in a row. Each returns the names of the servers reached. */
char visit_from(const char *source, const char *address);
const char *visit_in_turn(const char *address, size_t count);

#define expect_visits(address, names) cr_assert_str_eq(visit_in_turn(address, strlen(names)), names)

/* Ends a connection in order, after any echo that is still due. */
void hang_up(int fd);

/* The entry in `connections` for a client's socket, or NULL. */
json_t *connection_entry(const struct culvertd *daemon, int client);

/* Waits until that entry has this text under `key`, such as "state" or "stalled". */
void expect_connection(const struct culvertd *daemon, int client, const char *key,
                       const char *text);

/* Waits until the live connections have had this many bytes read from their clients in all. */
void wait_until_read(const struct culvertd *daemon, size_t bytes);

long server_number(const struct culvertd *daemon, const char *address, const char *key);
