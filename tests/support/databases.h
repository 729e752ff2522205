/* Debian's PostgreSQL, MariaDB and Redis, on their default settings but for sizes and syncing. Each
 * keeps its files in the scratch folder, and takes more `flags` for its command line. */
#pragma once

#include "support/programs.h"

/* PostgreSQL refuses to run as root. This starts one of its programs, written as for the shell,
 * as the owner of the data folders: "pg_basebackup -D ...". `postgres_run` demands status 0. */
printf_like(1, 2) struct process *postgres_program_start(const char *command, ...);
printf_like(1, 2) void postgres_run(const char *command, ...);

/* Makes a data folder whose superuser is postgres, and which trusts everyone. Returns its path. */
const char *postgres_create(const char *name);

/* Serves a data folder on 127.0.0.1 and 127.0.0.2. Only `postgres_start_in` waits until it accepts
 * connections. The log is at `process->errors_path`. */
struct program postgres_launch(const char *data, int port, const char *flags);
struct program postgres_start_in(const char *data, int port, const char *flags);
struct program postgres_start(void); /* in a new folder */
struct program postgres_start_with_tls(const char *certificate_and_key);

/* A server that is killed leaves its shared memory behind, so each test ends with this. */
void postgres_stop(const struct program *postgres);

/* Runs SQL as the superuser, and returns the rows. */
const char *postgres_query(const struct program *postgres, const char *sql);

/* Listens on `host`, and has only the accounts of Debian's package. It looks up its clients' names
 * in `hosts`, a hosts file's text. The log is at `process->errors_path`. */
struct program mariadb_start(const char *host, const char *hosts, const char *flags);

/* Runs SQL as the administrator, over the Unix socket, and returns the rows. */
const char *mariadb_query(const struct program *mariadb, const char *sql);

/* The log is at `process->output_path`. */
struct program redis_start(const char *flags);
struct program redis_start_on(int port, const char *flags);
