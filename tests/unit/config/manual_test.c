/* The manual and the shipped files stay true to the key table. */
#include <glob.h>

#include "config/keys.h"
#include "unit/config/loading.h"

#define MANUAL SOURCE_DIR "/man/culvert.yaml.5.scd"
#define FENCE "```\n"

TestSuite(config_manual, .init = enter_scratch, .fini = scratch_remove);

/* An entry is a line of its own: the key in bold, then its default, if any, in brackets. */
static void expect_entry(const char *manual, const struct key *key) {
    cleanup_free char *entry =
        key->initial ? format("*%s* [%s]\n", key->name, key->initial) : format("*%s*\n", key->name);
    const char *at = manual;
    while ((at = strstr(at + 1, entry)) && !strchr("\n\t", at[-1]))
        continue;
    cr_expect(at, "the manual lacks the entry %s", entry);
    for (const char *const *word = key->words; word && *word; word++) {
        cleanup_free char *bold = format("*%s*", *word);
        cr_expect(strcmp(*word, key->initial) == 0 || strstr(manual, bold),
                  "the manual lacks %s: %s", key->name, *word);
    }
}

static void expect_entries(const char *manual, const struct key *parent) {
    if (parent->item)
        expect_entries(manual, parent->item);
    for (const struct key *key = parent->keys; key && key->name; key++) {
        expect_entry(manual, key);
        expect_entries(manual, key);
    }
}

Test(config_manual, has_every_key_with_its_default) {
    cleanup_free char *manual = file_read(MANUAL);
    cr_assert_str_not_empty(manual);
    expect_entries(manual, &config_key);
}

Test(config_manual, its_examples_load) {
    cleanup_free char *manual = file_read(MANUAL);
    size_t count = 0;
    for (const char *at = manual; (at = strstr(at, FENCE));) {
        const char *start = at + strlen(FENCE), *end = strstr(start, FENCE);
        cr_assert(end);
        if (memmem(start, (size_t)(end - start), "listeners:", strlen("listeners:"))) {
            loaded_flags("-c", file_write("example.yaml", "%.*s", (int)(end - start), start));
            count++;
        }
        at = end + strlen(FENCE);
    }
    cr_assert_geq(count, 4);
}

Test(config_manual, the_shipped_examples_load) {
    glob_t files;
    cr_assert_eq(glob(SOURCE_DIR "/conf/examples/*.yaml", 0, NULL, &files), 0);
    cr_assert_geq(files.gl_pathc, 5);
    for (size_t i = 0; i < files.gl_pathc; i++)
        loaded_flags("-c", files.gl_pathv[i]);
    globfree(&files);
}

Test(config_manual, the_default_file_is_loopback_only) {
    const struct config *config = loaded_flags("-c", SOURCE_DIR "/conf/culvert.yaml");
    cr_assert_eq(config->listener_count, 2);
    cr_assert_str_eq(spelled(&config->listeners[0].listen->address), "7007");
    cr_assert_str_eq(spelled(&config->listeners[1].listen->address), "7008");
    cr_assert_str_eq(spelled(&config->listeners[1].to->servers->address), "127.0.0.1:7007");
}
