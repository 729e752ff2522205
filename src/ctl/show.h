/* Each command's reply, laid out for people. */
#pragma once

#include <jansson.h>

#include "control/request.h"
#include "ctl/table.h"

/* For every command but `help`, `top` and `trace`, which have their own output. */
void show_reply(struct page *page, enum command command, const json_t *reply);
void show_commands(struct page *page);
void show_why(struct page *page, const json_t *reply);  /* in show_why.c */
void show_json(struct page *page, const json_t *reply); /* as one line */

/* The parts that `stats` and `top` share with other commands. */
void show_stats(struct page *page, const json_t *stats);
void show_servers(struct page *page, const json_t *reply);
void show_identity(struct page *page, const json_t *stats);
void show_server_state(struct table *table, const json_t *server);
void show_id(struct table *table, const json_t *connection);
void show_stalled(struct table *table, const json_t *connection);

/* A count of things that went wrong, which stands out unless it is zero. */
void show_error_count(struct table *table, struct human count);
