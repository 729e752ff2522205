/* Seeded tests of what holds for every file, and of how the cost grows. */
#include "unit/config/properties.h"

#include <openssl/evp.h>

#include "unit/config/loading.h"

static size_t random_below(unsigned *seed, size_t bound) {
    return (size_t)rand_r(seed) % bound;
}

static bool expect_sound(const struct buffer *text, unsigned seed) {
    bool has_loaded;
    const char *fault = loading_fault(buffer_text(text), text->length, &has_loaded);
    cr_assert_null(fault, "seed %u: %s:\n%s", seed, fault, buffer_text(text));
    return has_loaded;
}

/* Replaces a few bytes with a random one, a piece of YAML, or a piece from elsewhere. */
static void mutate(const struct buffer *from, struct buffer *to, unsigned *seed) {
    static const char *const pieces[] = {"",   "\n", " ",  "\t", "0",  "9",     "-",      ": ",
                                         "[",  "]",  "{",  "}",  "\"", "*slow", "&a ",    "~",
                                         "<<", "#",  ", ", "\\", "x-", "off",   "\n---\n"};
    const size_t at = random_below(seed, from->length);
    const size_t cut = random_below(seed, 4), end = MIN(at + cut, from->length);
    const size_t source = random_below(seed, from->length - 40);
    buffer_append(to, from->data, at);
    if (random_below(seed, 3) == 0)
        buffer_append(to, &(char){(char)rand_r(seed)}, 1);
    else if (random_below(seed, 3) == 0)
        buffer_append(to, from->data + source, random_below(seed, 40));
    else
        buffer_puts(to, pieces[random_below(seed, ARRAY_SIZE(pieces))]);
    buffer_append(to, from->data + end, from->length - end);
}

Test(config_properties, a_damaged_file_is_refused_cleanly_or_survives_printing) {
    cleanup_free char *sample = file_read(EVERY_KEY_FILE);
    unsigned loads = 0;
    for (unsigned round = 0; round < 2000; round++) {
        unsigned seed = round;
        cleanup_buffer struct buffer once = {0};
        cleanup_buffer struct buffer twice = {0};
        mutate(&(struct buffer){.data = sample, .length = strlen(sample)}, &once, &seed);
        mutate(&once, &twice, &seed);
        loads += expect_sound(round % 2 ? &once : &twice, round);
    }
    cr_assert(loads > 50 && loads < 1950, "%u loaded", loads);
}

Test(config_properties, any_bytes_survive_printing) {
    for (unsigned round = 0; round < 300; round++) {
        unsigned seed = round;
        uint8_t bytes[100], base64[2 * sizeof bytes];
        const size_t length = 1 + random_below(&seed, sizeof bytes);
        for (size_t i = 0; i < length; i++)
            bytes[i] = (uint8_t)random_below(&seed, round % 2 ? 0x80 : 0x100);
        EVP_EncodeBlock(base64, bytes, (int)length);
        cleanup_free char *text = format(WITH_CHECK("send: !!binary %s"), base64);
        const struct config_bytes *send = &loaded(printed(loaded(text)))->pools->check.send;
        cr_assert(send->length == length && memcmp(send->data, bytes, length) == 0, "%s", text);
    }
}

Test(config_properties, awkward_names_and_paths_survive_printing) {
    const char *const names[] = {"null", "No",  "~",   "<<", "*a",      "&a",     "!a",   "#a",
                                 "-",    "---", "a,b", "{",  "'",       "\\\"",   "\\\\", "x-a",
                                 "1e3",  "%a",  "?",   "|",  "\\u6c34", "\\uffff"};
    for (unsigned i = 0; i < ARRAY_SIZE(names); i++) {
        cleanup_buffer struct buffer text = {0};
        buffer_printf(&text, "listeners: {\"%s\": {listen: \"unix:/%s \", to: \"%s\"}}\n", names[i],
                      names[i], names[i]);
        buffer_printf(&text, "pools: {\"%s\": {servers: 2}}\n", names[i]);
        buffer_printf(&text, "log: {access: \"/%s\\n\\x85\\u2028\"}\n", names[i]);
        buffer_puts(&text, "control: !!binary L2NhZuk=\n"); /* "/café" in Latin-1 */
        cr_assert(expect_sound(&text, i), "%s", text.data);
    }
}

/* CPU time, which other processes do not add to, for loading, printing and comparing. */
static nanos cost(const char *head, const char *before, const char *after, unsigned count) {
    cleanup_buffer struct buffer text = {0};
    buffer_puts(&text, head);
    for (unsigned i = 0; i < count; i++)
        buffer_printf(&text, "%s10.0.%u.%u%s\n", before, i / 256, i % 256, after);
    const clock_t start = clock();
    cr_assert(expect_sound(&text, count));
    return (clock() - start) * (SECOND / CLOCKS_PER_SEC);
}

static void expect_linear(const char *head, const char *before, const char *after) {
    const nanos small = cost(head, before, after, 1000), large = cost(head, before, after, 10000);
    cr_assert_lt(large, 40 * small, "1,000 take %.3fs, and 10,000 %.3fs", clock_seconds(small),
                 clock_seconds(large));
}

Test(config_scale, routes) {
    expect_linear("listeners:\n a:\n  listen: 1\n  routes:\n", "   ", ".example: 2");
}

Test(config_scale, servers) {
    expect_linear("listeners:\n a:\n  listen: 1\n  to:\n", "  - ", ":80");
}

Test(config_scale, address_rules) {
    expect_linear("listeners:\n a:\n  listen: 1\n  to: 2\n  deny:\n", "  - ", "");
}

Test(config_scale, listen_addresses) {
    expect_linear("listeners:\n a:\n  to: 2\n  listen:\n", "  - ", ":80");
}

Test(config_scale, listeners) {
    expect_linear("listeners:\n", " ", ": {listen: 0, to: 2}");
}
