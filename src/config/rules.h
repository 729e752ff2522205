/* The key table's rules: what makes a name valid, and which values cannot be combined. */
#pragma once

#include "config/node.h"

int rule_name(char *name, struct buffer *errors);
int rule_pool_name(char *name, struct buffer *errors);
int rule_route_name(char *name, struct buffer *errors);

void rule_listen(struct loader *loader, const struct node *node, void *field);
void rule_listener(struct loader *loader, const struct node *node, void *field);
void rule_listener_tls(struct loader *loader, const struct node *node, void *field);
void rule_alpn(struct loader *loader, const struct node *node, void *field);
void rule_route(struct loader *loader, const struct node *node, void *field);
void rule_routes(struct loader *loader, const struct node *node, void *field);
void rule_server(struct loader *loader, const struct node *node, void *field);
void rule_check(struct loader *loader, const struct node *node, void *field);
void rule_source(struct loader *loader, const struct node *node, void *field);
void rule_pool_tls(struct loader *loader, const struct node *node, void *field);
void rule_pool(struct loader *loader, const struct node *node, void *field);
