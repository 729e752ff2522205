/*
 * Nodes are composed here from libyaml's events. Its own composer cannot be stopped at a limit,
 * and takes quadratic time over deep nesting and over many anchors.
 */
#include "config/build.h"

#include <openssl/evp.h>
#include <string.h>

#include "config/keys.h"
#include "config/syntax.h"
#include "config/variables.h"

#define STANDARD_TAGS "tag:yaml.org,2002:"

struct composer {
    struct loader *loader;
    const struct source *source;
    const char *text;
    size_t length;
    yaml_parser_t parser;
    yaml_event_t event; /* the one being looked at */
    struct names anchors;
    const struct node *key; /* whose value is being composed, if any */
    unsigned depth;
    bool has_bad_reference; /* composing goes on, so that one run names every unset variable */
};

/* What an anchor stands for until its list or map has ended. */
static const struct node unfinished;

static const struct node *compose(struct composer *composer);

static int next_event(struct composer *composer) {
    yaml_event_delete(&composer->event);
    if (yaml_parser_parse(&composer->parser, &composer->event))
        return 0;
    syntax_report(composer->loader, composer->source->file, &composer->parser, composer->text,
                  composer->length);
    return -EINVAL;
}

/* A null node at the place of the current event. */
static struct node node_here(const struct composer *composer) {
    return (struct node){
        .origin = syntax_origin(composer->source->file, &composer->event.start_mark),
        .source = composer->source,
        .text = "",
        .weight = 1,
    };
}

static int check_limits(struct composer *composer, const struct origin *origin, unsigned height,
                        size_t weight) {
    if (composer->depth + height <= LIMIT_DEPTH)
        return loader_count_values(composer->loader, origin, weight);
    return loader_error(composer->loader, origin, "nested too deeply: the limit is %d levels",
                        LIMIT_DEPTH);
}

/* An unquoted password that starts with * or ! reads as an alias or a tag. */
static const char *unless_secret(const struct composer *composer, const char *name) {
    const struct node *key = composer->key;
    return key && key->kind == NODE_SCALAR && key_has_secret(&config_key, key->text) ? "(hidden)"
                                                                                     : name;
}

/* Ignoring a tag such as !include or !!env would take its argument for the value. */
static void check_tag(struct composer *composer, const struct node *node, const char *tag) {
    static const char *const known[] = {"str", "int", "float", "bool", "null",  "binary",
                                        "map", "seq", "set",   "omap", "pairs", "timestamp"};
    if (!tag || strcmp(tag, "!") == 0)
        return;
    const bool is_standard = strncmp(tag, STANDARD_TAGS, strlen(STANDARD_TAGS)) == 0;
    const char *name = is_standard ? tag + strlen(STANDARD_TAGS) : tag;
    for (size_t i = 0; is_standard && i < ARRAY_SIZE(known); i++)
        if (strcmp(name, known[i]) == 0)
            return;
    loader_error(composer->loader, &node->origin,
                 "unknown tag \"%s%.80s\"; only YAML's own, such as !!binary, are accepted, and "
                 "text that starts with ! needs quotes",
                 is_standard ? "!!" : "", unless_secret(composer, name));
}

static int decode_binary(struct loader *loader, struct node *node) {
    uint8_t *bytes = arena_new(&loader->scratch, node->length + 1, 1);
    EVP_ENCODE_CTX *context = EVP_ENCODE_CTX_new();
    if (!bytes || !context) {
        EVP_ENCODE_CTX_free(context);
        loader->out_of_memory = true;
        return -ENOMEM;
    }
    int most = 0, rest = 0;
    EVP_DecodeInit(context);
    const bool valid =
        !memchr(node->text, '-', node->length) && /* OpenSSL would stop there, as in PEM */
        EVP_DecodeUpdate(context, bytes, &most, (const uint8_t *)node->text, (int)node->length) >=
            0 &&
        EVP_DecodeFinal(context, bytes + most, &rest) > 0;
    EVP_ENCODE_CTX_free(context);
    if (!valid)
        return loader_error(loader, &node->origin, "!!binary takes base64 text");
    node->text = (const char *)bytes;
    node->length = (size_t)most + (size_t)rest;
    node->double_quoted = node->raw_backslashes = false;
    bytes[node->length] = '\0';
    return 0;
}

static const struct node *compose_scalar(struct composer *composer) {
    const yaml_event_t *event = &composer->event;
    struct arena *scratch = &composer->loader->scratch;
    const char *tag = (const char *)event->data.scalar.tag;
    struct node *node = arena_new(scratch, 1, sizeof *node);
    if (!node)
        return NULL;
    *node = node_here(composer);
    node->length = event->data.scalar.length;
    node->weight += (uint32_t)(node->length / BYTES_PER_VALUE);
    char *text = arena_copy(scratch, (const char *)event->data.scalar.value, node->length);
    if (!text || check_limits(composer, &node->origin, 0, node->weight) < 0)
        return NULL;
    node->text = text;
    if (composer->source->is_user_file)
        node->length = variables_unmask(text, node->length);

    node->plain = !tag && event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    node->double_quoted = event->data.scalar.style == YAML_DOUBLE_QUOTED_SCALAR_STYLE;
    node->raw_backslashes = !node->double_quoted;
    const bool null_word =
        !node->text[0] || strcmp(node->text, "~") == 0 || strcasecmp(node->text, "null") == 0;
    const bool null = tag ? strcmp(tag, YAML_NULL_TAG) == 0 : node->plain && null_word;
    node->kind = null ? NODE_NULL : NODE_SCALAR;
    check_tag(composer, node, tag);
    if (tag && strcmp(tag, STANDARD_TAGS "binary") == 0 &&
        decode_binary(composer->loader, node) < 0)
        return NULL;
    if (event->data.scalar.anchor)
        names_set(&composer->anchors, (const char *)event->data.scalar.anchor, node);
    return node;
}

static const struct node *compose_alias(struct composer *composer) {
    const char *name = (const char *)composer->event.data.alias.anchor;
    const struct node *node = names_find(&composer->anchors, name);
    const struct origin origin = node_here(composer).origin;
    if (!node)
        loader_error(composer->loader, &origin,
                     "unknown alias *%.80s; its anchor must come earlier in the same file, and "
                     "text that starts with * needs quotes",
                     unless_secret(composer, name));
    else if (node == &unfinished)
        loader_error(composer->loader, &origin,
                     "the alias *%.80s is inside its own anchor, which makes a cycle", name);
    else if (check_limits(composer, &origin, node->height, node->weight) == 0)
        return node;
    return NULL;
}

static bool is_merge_key(const struct node *key) {
    return key->plain && node_is_word(key, "<<");
}

/* Adds the keys that the map still lacks, so its own and those of earlier sources win. */
static void add_merged_pairs(struct loader *loader, struct names *seen, const struct node *key,
                             const struct node *sources, struct buffer *pairs) {
    for (size_t i = 0; i < node_item_count(sources); i++) {
        const struct node *map = node_item(sources, i);
        if (map->kind != NODE_MAP) {
            loader_error(loader, &key->origin, "<< takes a map or a list of maps, as in <<: *name");
            continue;
        }
        for (const struct pair *pair = map->pairs; pair < map->pairs + map->length; pair++)
            if (!names_add(seen, pair->key->text, pair->key))
                children_add_pair(pairs, pair->key, pair->value);
    }
}

/* `children` holds the pointers to keys and values in turn. */
static const struct node *build_map(struct loader *loader, const struct node *like,
                                    const struct buffer *children) {
    NAMES(seen, &loader->out_of_memory);
    cleanup_buffer struct buffer pairs = {.failed = children->failed};
    const struct node *const *nodes = (const void *)children->data;
    const size_t count = children->length / sizeof *nodes;
    for (size_t i = 0; i + 1 < count; i += 2) {
        const struct node *key = nodes[i], *first;
        char reason[REASON_MAX];
        if (key->kind == NODE_LIST || key->kind == NODE_MAP || strlen(key->text) != key->length)
            loader_error(loader, &key->origin,
                         "a key must be text; a value such as \"[::1]:80\" needs its quotes");
        else if (key->plain && !node_is_extension(key) &&
                 syntax_check_characters(key->text, &BUFFER_OVER(reason)) < 0)
            loader_error(loader, &key->origin, "%s", reason);
        else if ((first = names_add(&seen, key->text, key)))
            loader_error(loader, &key->origin, "repeated key \"%.80s\"; it is already on line %u",
                         key->text, first->origin.line);
        else if (!is_merge_key(key))
            children_add_pair(&pairs, key, nodes[i + 1]);
    }
    for (size_t i = 0; i + 1 < count; i += 2)
        if (is_merge_key(nodes[i]))
            add_merged_pairs(loader, &seen, nodes[i], nodes[i + 1], &pairs);
    return node_new(loader, like, NODE_MAP, &pairs);
}

static const struct node *compose_collection(struct composer *composer, enum node_kind kind,
                                             const yaml_char_t *anchor, const yaml_char_t *tag) {
    struct loader *loader = composer->loader;
    struct node like = node_here(composer);
    like.kind = kind;
    check_tag(composer, &like, (const char *)tag);

    /* The event, and its anchor's name, are gone by the time that the children are composed. */
    const char *name = (const char *)anchor;
    if (name && (name = arena_copy(&loader->scratch, name, strlen(name))))
        names_set(&composer->anchors, name, &unfinished);

    cleanup_buffer struct buffer children = {0};
    if (check_limits(composer, &like.origin, 1, 1) < 0)
        return NULL;
    composer->depth++;
    composer->key = NULL;
    for (;;) {
        if (next_event(composer) < 0)
            return NULL;
        const yaml_event_type_t type = composer->event.type;
        if (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT)
            break;
        const struct node *child = compose(composer);
        if (!child)
            return NULL;
        const bool is_key = kind == NODE_MAP && children.length / sizeof child % 2 == 0;
        if (is_key && child->kind == NODE_MAP) { /* what YAML makes of {{ port }} */
            loader_error(loader, &like.origin, SYNTAX_TEMPLATE);
            return NULL;
        }
        const struct node *written = child;
        if (!is_key && composer->source->is_user_file) {
            const struct node *expanded = variables_expand(loader, written, kind == NODE_LIST);
            composer->has_bad_reference |= !expanded;
            child = expanded ?: written;
        }
        composer->key = is_key ? child : NULL;
        like.weight += child->weight;
        like.height = MAX(like.height, child->height);
        if (kind == NODE_LIST && child != written && child->kind == NODE_LIST) /* from ${list:} */
            buffer_append(&children, child->items, child->length * sizeof child);
        else
            children_add_item(&children, child);
    }
    composer->depth--;
    like.height++;

    const struct node *node = kind == NODE_MAP ? build_map(loader, &like, &children)
                                               : node_new(loader, &like, kind, &children);
    if (name)
        names_set(&composer->anchors, name, node);
    return node;
}

/* Composes the node that the current event begins. */
static const struct node *compose(struct composer *composer) {
    const yaml_event_t *event = &composer->event;
    switch (event->type) {
    case YAML_ALIAS_EVENT:
        return compose_alias(composer);
    case YAML_SEQUENCE_START_EVENT:
        return compose_collection(composer, NODE_LIST, event->data.sequence_start.anchor,
                                  event->data.sequence_start.tag);
    case YAML_MAPPING_START_EVENT:
        return compose_collection(composer, NODE_MAP, event->data.mapping_start.anchor,
                                  event->data.mapping_start.tag);
    default:
        return compose_scalar(composer);
    }
}

/* Steps over the start of the stream or the end of a document, to whatever follows. */
static int skip_boundary(struct composer *composer) {
    const int result = next_event(composer);
    return result < 0 ? result : next_event(composer);
}

static const struct node *compose_stream(struct composer *composer) {
    if (skip_boundary(composer) < 0)
        return NULL;
    if (composer->event.type == YAML_STREAM_END_EVENT) {
        const struct node start = {.origin = {composer->source->file, 1, 1},
                                   .source = composer->source};
        return node_new(composer->loader, &start, NODE_MAP, &(struct buffer){0});
    }
    const struct node *root = next_event(composer) == 0 ? compose(composer) : NULL;
    if (!root || skip_boundary(composer) < 0)
        return NULL;
    if (composer->event.type != YAML_STREAM_END_EVENT) {
        const struct origin origin = node_here(composer).origin;
        loader_error(composer->loader, &origin,
                     "a second document starts here; a file holds one, so remove the \"---\"");
    }
    return root;
}

const struct node *document_parse(struct loader *loader, const struct source *source,
                                  const char *text, size_t length) {
    cleanup_buffer struct buffer masked = {0};
    if (source->is_user_file) {
        variables_mask(text, length, &masked);
        text = buffer_text(&masked);
        length = masked.length;
    }
    struct composer composer = {
        .loader = loader,
        .source = source,
        .text = text,
        .length = length,
        .anchors.failed = &loader->out_of_memory,
    };
    if (masked.failed || !yaml_parser_initialize(&composer.parser)) {
        loader->out_of_memory = true;
        return NULL;
    }
    yaml_parser_set_input_string(&composer.parser, (const uint8_t *)text, length);
    const struct node *root = compose_stream(&composer);
    names_free(&composer.anchors);
    yaml_event_delete(&composer.event);
    yaml_parser_delete(&composer.parser);
    return composer.has_bad_reference ? NULL : root;
}
