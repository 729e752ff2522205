/* Numbers, words, quantities and bytes. */
#include "config/scalars.h"

#include <inttypes.h>
#include <string.h>

#include "base/units.h"

#define BYTES_MAX 4096

bool node_is_on(const struct node *node) {
    return node_is_word(node, "true") || node_is_word(node, "on") || node_is_word(node, "yes");
}

bool node_is_off(const struct node *node) {
    return node_is_word(node, "false") || node_is_word(node, "off") || node_is_word(node, "no");
}

static bool means(const struct node *node, const char *word) {
    if (strcmp(word, "off") == 0)
        return node_is_off(node);
    return strcmp(word, "on") == 0 ? node_is_on(node) : node_is_word(node, word);
}

static const char *parse_number(const struct reading *reading, void *field) {
    const struct key *key = reading->key;
    uint64_t number = 0;
    if ((key->zero && means(reading->node, key->zero)) ||
        (!number_parse(reading->node->text, &number) && number >= key->min && number <= key->max)) {
        *(unsigned *)field = (unsigned)number;
        return NULL;
    }
    buffer_printf(reading->advice, "expected a whole number from %" PRIu64 " to %" PRIu64, key->min,
                  key->max);
    if (key->zero)
        buffer_printf(reading->advice, ", or %s", key->zero);
    return buffer_text(reading->advice);
}

static void format_number(const struct key *key, const void *field, struct buffer *out) {
    const unsigned number = *(const unsigned *)field;
    if (number == 0 && key->zero)
        buffer_puts(out, key->zero);
    else
        buffer_printf(out, "%u", number);
}

static const char *parse_boolean(const struct reading *reading, void *field) {
    *(bool *)field = node_is_on(reading->node);
    return *(bool *)field || node_is_off(reading->node) ? NULL : "expected true or false";
}

static void format_boolean(const struct key *key, const void *field, struct buffer *out) {
    (void)key;
    buffer_puts(out, *(const bool *)field ? "true" : "false");
}

static const char *parse_word(const struct reading *reading, void *field) {
    const char *const *words = reading->key->words;
    for (unsigned i = 0; words[i]; i++)
        if (means(reading->node, words[i])) {
            *(unsigned *)field = i;
            return NULL;
        }
    buffer_printf(reading->advice, "expected %s", words[0]);
    for (unsigned i = 1; words[i]; i++)
        buffer_printf(reading->advice, "%s%s", words[i + 1] ? ", " : " or ", words[i]);
    return buffer_text(reading->advice);
}

static void format_word(const struct key *key, const void *field, struct buffer *out) {
    buffer_puts(out, key->words[*(const unsigned *)field]);
}

/* YAML has one more way to say off than the parsers of units know. */
static const char *quantity_text(const struct reading *reading) {
    return node_is_off(reading->node) ? "off" : reading->node->text;
}

static const char *parse_duration(const struct reading *reading, void *field) {
    const char *text = quantity_text(reading);
    const char *complaint = duration_parse(text, field);
    uint64_t bare;
    if (!complaint || number_parse(text, &bare))
        return complaint;
    buffer_printf(reading->advice,
                  "a duration needs a unit; write %" PRIu64 "s, %" PRIu64 "ms, %" PRIu64
                  "m or %" PRIu64 "h",
                  bare, bare, bare, bare);
    return buffer_text(reading->advice);
}

static const char *parse_period(const struct reading *reading, void *field) {
    return parse_duration(reading, field)
               ?: (*(nanos *)field < MILLISECOND ? "cannot be off, or shorter than 1ms" : NULL);
}

static const char *parse_duration_or_auto(const struct reading *reading, void *field) {
    *(nanos *)field = DURATION_AUTO;
    return node_is_word(reading->node, "auto") ? NULL : parse_duration(reading, field);
}

static void format_duration(const struct key *key, const void *field, struct buffer *out) {
    char text[UNIT_TEXT_MAX];
    (void)key;
    buffer_puts(out, duration_format(*(const nanos *)field, text));
}

static const char *parse_rate(const struct reading *reading, void *field) {
    return rate_parse(quantity_text(reading), field);
}

static void format_rate(const struct key *key, const void *field, struct buffer *out) {
    char text[UNIT_TEXT_MAX];
    (void)key;
    buffer_puts(out, rate_format(*(const uint64_t *)field, text));
}

static const char *parse_bandwidth(const struct reading *reading, void *field) {
    return bandwidth_parse(quantity_text(reading), field);
}

static void format_bandwidth(const struct key *key, const void *field, struct buffer *out) {
    char text[UNIT_TEXT_MAX];
    (void)key;
    buffer_puts(out, bandwidth_format(*(const uint64_t *)field, text));
}

/* YAML's "\xd2" is the character U+00D2, two bytes in UTF-8, though whoever wrote it meant one. */
static bool may_hold_high_escape(const struct node *node) {
    return node->double_quoted &&
           (memchr(node->text, 0xc2, node->length) || memchr(node->text, 0xc3, node->length));
}

static const char *parse_bytes(const struct reading *reading, void *field) {
    const struct node *node = reading->node;
    if (node->length == 0 || node->length > BYTES_MAX)
        return "expected 1 to 4096 bytes";
    if (may_hold_high_escape(node))
        return "in double quotes, \\x80 to \\xff are characters of two bytes each; write raw bytes "
               "as !!binary BASE64, and accented text in single quotes";
    *(struct config_bytes *)field = (struct config_bytes){
        .data = arena_copy(reading->loader->store, node->text, node->length),
        .length = node->length,
    };
    return NULL;
}

static void format_bytes(const struct key *key, const void *field, struct buffer *out) {
    const struct config_bytes *bytes = field;
    (void)key;
    buffer_append(out, bytes->data, bytes->length);
}

const struct scalar scalar_number = {sizeof(unsigned), false, parse_number, format_number};
const struct scalar scalar_boolean = {sizeof(bool), false, parse_boolean, format_boolean};
const struct scalar scalar_word = {sizeof(unsigned), false, parse_word, format_word};
const struct scalar scalar_duration = {sizeof(nanos), false, parse_duration, format_duration};
const struct scalar scalar_period = {sizeof(nanos), false, parse_period, format_duration};
const struct scalar scalar_duration_or_auto = {sizeof(nanos), false, parse_duration_or_auto,
                                               format_duration};
const struct scalar scalar_rate = {sizeof(uint64_t), false, parse_rate, format_rate};
const struct scalar scalar_bandwidth = {sizeof(uint64_t), false, parse_bandwidth, format_bandwidth};
const struct scalar scalar_bytes = {sizeof(struct config_bytes), true, parse_bytes, format_bytes};
