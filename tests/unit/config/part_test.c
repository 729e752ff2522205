#include "config/part.h"

#include <errno.h>

#include "unit/config/loading.h"
#include "unit/saving.h"

#define TAG_ENTRY 1
#define MAX_PARTS 16

static struct state_writer writer = {.fd = -1};
static struct config_part *parts[MAX_PARTS];
static size_t part_count;

static struct config_part *copy(enum part_kind kind, const void *object) {
    cr_assert_lt(part_count, MAX_PARTS);
    parts[part_count] = config_part_copy(kind, object);
    cr_assert(parts[part_count]);
    return parts[part_count++];
}

/* The original is freed before the comparison, so the copy cannot lean on its memory. */
static void expect_exact_copy(const char *text) {
    const struct config *original = loaded(text);
    struct listener_config listeners[MAX_PARTS];
    struct pool_config pools[MAX_PARTS];
    struct config whole = *copy(PART_GLOBALS, original)->globals;
    cr_expect(whole.listener_count == 0 && whole.pool_count == 0);
    whole.listeners = listeners;
    whole.pools = pools;
    for (size_t i = 0; i < original->listener_count; i++)
        listeners[whole.listener_count++] = *copy(PART_LISTENER, &original->listeners[i])->listener;
    for (size_t i = 0; i < original->pool_count; i++)
        pools[whole.pool_count++] = *copy(PART_POOL, &original->pools[i])->pool;
    cleanup_buffer struct buffer lines = {0};
    config_diff(loaded(text), &whole, &lines);
    cr_expect_str_empty(buffer_text(&lines));
}

Test(config_part, a_copy_of_every_key_has_no_difference) {
    expect_exact_copy(file_read(EVERY_KEY_FILE));
}

Test(config_part, a_copy_of_the_defaults_has_no_difference) {
    expect_exact_copy(ANY_LISTENER);
}

Test(config_part, zones_empty_lists_and_values_that_are_off_are_copied) {
    expect_exact_copy("listeners: {a: {listen: '[fe80::1%eth7]:1', allow: [], keepalive: off, "
                      "timeouts: {idle: off}, to: {servers: ['[fe80::2%3]:2'], retries: 0}}}");
    cr_expect(parts[1]->listener->allow.is_set && parts[1]->listener->timeouts.idle == 0);
    cr_expect_str_eq(spelled(&parts[1]->listener->listen[0].address), "[fe80::1%eth7]:1");
}

Test(config_part, secrets_and_all_byte_values_are_copied) {
    cleanup_buffer struct buffer escaped = {0};
    for (int byte = 0; byte < 128; byte++)
        buffer_printf(&escaped, "\\x%02x", byte);
    expect_exact_copy(format(WITH_CHECK("send: \"%s\", expect: !!binary /wCA"), escaped.data));
    const struct check_config *check = &parts[2]->pool->check;
    cr_assert(check->send.length == 128 && check->expect.length == 3);
    for (int byte = 0; byte < 128; byte++)
        cr_assert_eq(check->send.data[byte], byte);
    cr_expect_arr_eq(check->expect.data, "\xff\0\x80", 3);
    const struct config *http = loaded(WITH_CHECK("http: '/up?token=secret'"));
    cr_expect_str_eq(copy(PART_POOL, &http->pools[0])->pool->check.http, "/up?token=secret");
}

/* A pool as another release might save it, with just this one key. */
static int restore_pool_with(const char *key, const char *value) {
    buffer_append(&writer.out, "db", sizeof "db");
    const size_t entry = state_begin(&writer, TAG_ENTRY);
    buffer_append(&writer.out, key, strlen(key) + 1);
    buffer_append(&writer.out, value, strlen(value) + 1);
    state_end(&writer, entry);
    return config_part_restore(PART_POOL, written_by(&writer), &parts[0]);
}

Test(config_part, a_missing_key_gets_its_default) {
    cr_assert_eq(restore_pool_with("balance", "source_hash"), 0);
    const struct pool_config *pool = parts[0]->pool, *usual = &loaded(ANY_LISTENER)->pools[0];
    cr_expect(strcmp(pool->name, "db") == 0 && pool->balance == BALANCE_SOURCE_HASH);
    cr_expect(pool->retries == usual->retries && pool->retries > 0 && !pool->check.enabled);
    cr_expect_eq(pool->resolve_interval, usual->resolve_interval);
}

Test(config_part, an_unknown_key_is_skipped) {
    cr_assert_eq(restore_pool_with("retries_later", "9"), 0);
    cr_expect_eq(parts[0]->pool->retries, loaded(ANY_LISTENER)->pools[0].retries);
}

Test(config_part, a_bad_value_is_refused) {
    cr_expect_eq(restore_pool_with("retries", "many"), -EBADMSG);
}
