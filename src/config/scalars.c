/* Numbers, words, quantities and bytes. */
#include "config/scalars.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "base/units.h"
#include "config/variables.h"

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

static int parse_number(const struct reading *reading, void *field) {
    const struct key *key = reading->key;
    uint64_t number = 0;
    if (!(key->zero && means(reading->node, key->zero)) &&
        (number_parse(reading->node->text, &number, NULL) < 0 || number < key->min ||
         number > key->max))
        return invalid(reading->errors,
                       "expected a whole number from %" PRIu64 " to %" PRIu64 "%s%s", key->min,
                       key->max, key->zero ? ", or " : "", key->zero ?: "");
    *(unsigned *)field = (unsigned)number;
    return 0;
}

static void format_number(const struct key *key, const void *field, struct buffer *out) {
    const unsigned number = *(const unsigned *)field;
    if (number == 0 && key->zero)
        buffer_puts(out, key->zero);
    else
        buffer_printf(out, "%u", number);
}

static int parse_boolean(const struct reading *reading, void *field) {
    *(bool *)field = node_is_on(reading->node);
    return *(bool *)field || node_is_off(reading->node)
               ? 0
               : invalid(reading->errors, "expected true or false");
}

static void format_boolean(const struct key *key, const void *field, struct buffer *out) {
    (void)key;
    buffer_puts(out, *(const bool *)field ? "true" : "false");
}

int key_word_value(const struct key *key, const struct node *node) {
    for (int i = 0; key->words[i]; i++)
        if (means(node, key->words[i]))
            return i;
    for (const struct synonym *synonym = key->synonyms; synonym && synonym->word; synonym++)
        if (node_is_word(node, synonym->word))
            return (int)synonym->value;
    return -EINVAL;
}

static int parse_word(const struct reading *reading, void *field) {
    const char *const *words = reading->key->words;
    const int value = key_word_value(reading->key, reading->node);
    if (value >= 0) {
        *(unsigned *)field = (unsigned)value;
        return 0;
    }
    for (unsigned i = 0; words[i]; i++)
        invalid(reading->errors, "%s%s",
                i == 0         ? "expected "
                : words[i + 1] ? ", "
                               : " or ",
                words[i]);
    return -EINVAL;
}

static void format_word(const struct key *key, const void *field, struct buffer *out) {
    buffer_puts(out, key->words[*(const unsigned *)field]);
}

/* YAML has one more way to say off than the parsers of units know. */
static const char *quantity_text(const struct reading *reading) {
    return node_is_off(reading->node) ? "off" : reading->node->text;
}

static int parse_duration(const struct reading *reading, void *field) {
    if (!reading->node->written)
        return duration_parse(quantity_text(reading), field, reading->errors);
    /* Its own reasons may quote the value. */
    return duration_parse(quantity_text(reading), field, NULL) < 0
               ? invalid(reading->errors, "expected a duration with its unit, as in 250ms or 1h30m")
               : 0;
}

static int parse_period(const struct reading *reading, void *field) {
    const int result = parse_duration(reading, field);
    if (result == 0 && *(nanos *)field < MILLISECOND)
        return invalid(reading->errors, "cannot be off, or shorter than 1ms");
    return result;
}

static int parse_duration_or_auto(const struct reading *reading, void *field) {
    *(nanos *)field = DURATION_AUTO;
    return node_is_word(reading->node, "auto") ? 0 : parse_duration(reading, field);
}

static void format_duration(const struct key *key, const void *field, struct buffer *out) {
    char text[UNIT_TEXT_MAX];
    const nanos duration = *(const nanos *)field;
    (void)key;
    buffer_puts(out, duration == DURATION_AUTO ? "auto" : duration_format(duration, text));
}

static int parse_rate(const struct reading *reading, void *field) {
    return rate_parse(quantity_text(reading), field, reading->errors);
}

static void format_rate(const struct key *key, const void *field, struct buffer *out) {
    char text[UNIT_TEXT_MAX];
    (void)key;
    buffer_puts(out, rate_format(*(const uint64_t *)field, text));
}

static int parse_bandwidth(const struct reading *reading, void *field) {
    return bandwidth_parse(quantity_text(reading), field, reading->errors);
}

static void format_bandwidth(const struct key *key, const void *field, struct buffer *out) {
    char text[UNIT_TEXT_MAX];
    (void)key;
    buffer_puts(out, bandwidth_format(*(const uint64_t *)field, text));
}

/*
 * YAML decodes escapes only in double quotes, but 'PING\r\n' means the same. Text with no such
 * escape, like '\\host\share', is copied as it is. Returns the length of `out`.
 */
static size_t decode_escapes(const char *text, size_t length, char *out) {
    static const char letters[] = "rnt0\\", bytes[] = "\r\n\t\0\\";
    size_t used = 0;
    bool has_escape = false;
    for (const char *at = text; at < text + length; at++) {
        const char *letter = at[0] == '\\' && at[1] ? strchr(letters, at[1]) : NULL;
        if (letter) {
            out[used++] = bytes[letter - letters];
            has_escape |= *letter != '\\';
            at++;
        } else if (at[0] == '\\' && at[1] == 'x' && isxdigit((uint8_t)at[2]) &&
                   isxdigit((uint8_t)at[3])) {
            out[used++] = (char)strtoul((char[]){at[2], at[3], '\0'}, NULL, 16);
            has_escape = true;
            at += 3;
        } else {
            out[used++] = *at;
        }
    }
    if (!has_escape)
        memcpy(out, text, length);
    return has_escape ? used : length;
}

static int parse_bytes(const struct reading *reading, void *field) {
    const struct node *node = node_as_written(reading->node);
    char decoded[4 * BYTES_MAX]; /* an escape is at most four characters */
    struct config_bytes bytes = {node->text, node->length};
    if (node->raw_backslashes && node->length <= sizeof decoded)
        bytes = (struct config_bytes){decoded, decode_escapes(node->text, node->length, decoded)};
    /* Escapes are decoded first, so that a backslash in a variable stays one. */
    cleanup_buffer struct buffer expanded = {0};
    if (reading->node->written) {
        if (variables_expand_text(reading->loader, node, bytes, &expanded) < 0)
            return invalid(reading->errors, "an escape spells ${; write $${ in its place");
        bytes = (struct config_bytes){expanded.data, expanded.length};
    }
    if (bytes.length == 0 || bytes.length > BYTES_MAX)
        return invalid(reading->errors, "expected 1 to 4096 bytes");
    /* YAML's "\xd2" is U+00D2, two bytes in UTF-8, though whoever wrote it meant one. */
    if (node->double_quoted &&
        (memchr(node->text, 0xc2, node->length) || memchr(node->text, 0xc3, node->length)))
        return invalid(reading->errors,
                       "in double quotes, \\x80 to \\xff are characters of two bytes each; use "
                       "single quotes, where they are one byte, or !!binary BASE64");
    bytes.data = arena_copy(reading->loader->store, bytes.data, bytes.length);
    *(struct config_bytes *)field = bytes;
    return 0;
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
