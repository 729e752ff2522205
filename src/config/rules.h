/* The key table's rules: what makes a name valid, and which values cannot stand together. */
#pragma once

#include "config/node.h"

const char *rule_name(char *name);
const char *rule_pool_name(char *name);
const char *rule_route_name(char *name);

void rule_listen(struct loader *loader, const struct node *node, void *field);
void rule_listener(struct loader *loader, const struct node *node, void *field);
void rule_server(struct loader *loader, const struct node *node, void *field);
void rule_check(struct loader *loader, const struct node *node, void *field);
void rule_pool(struct loader *loader, const struct node *node, void *field);
