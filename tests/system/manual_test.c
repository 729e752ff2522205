/* Whatever the daemon reports or takes is in the man pages. The names come from the daemon. */
#include "support/culvertctl.h"
#include "support/harness.h"
#include "support/scene.h"

struct manual {
    const char *name;
    const char *text;
};

/* One section of a page's source, without its escapes; "" for the whole page. */
static struct manual manual_of(const char *page, const char *section) {
    const char *range = *section ? format("/^# %s$/,/^# /", section) : "";
    return (struct manual){
        format("%s %s", page, section),
        run_ok("sed -n 's/\\\\//g; %sp' '%s/man/%s.scd'", range, SOURCE_DIR, page)};
}

/* In bold, which tells a name from the same word in a sentence. */
static void expect_documented(const struct manual *manual, const char *name) {
    cr_expect(strstr(manual->text, format("*%s*", name)), "%s lacks *%s*", manual->name, name);
}

static void expect_keys_documented(const struct manual *manual, json_t *value) {
    const char *key;
    size_t index;
    json_t *child;
    json_object_foreach (value, key, child) {
        expect_documented(manual, key);
        expect_keys_documented(manual, child);
    }
    json_array_foreach (value, index, child)
        expect_keys_documented(manual, child);
}

SystemTest(manual, has_every_command_with_its_options) {
    const struct manual manual = manual_of("culvertctl.1", "COMMANDS");
    size_t index;
    json_t *command, *commands = json_at(control_ok(scene_start("").daemon, "help"), "commands");
    cr_assert_gt(json_array_size(commands), 0);
    json_array_foreach (commands, index, command) {
        const char *name = json_text_at(command, "name");
        expect_line(manual.text, "^\\*%s\\*.*\n\t", name);
        for (const char *at = json_text_at(command, "arguments"); (at = strstr(at, "--")); at += 2)
            expect_line(manual.text, "^\\*%s\\*.*\\*%.*s\\*", name, (int)strcspn(at, " ]"), at);
    }
}

SystemTest(manual, has_every_counter_and_reason) {
    const struct manual manual = manual_of("culvertctl.1", "COUNTERS");
    json_t *totals = json_at(control_ok(scene_start("").daemon, "stats"), "totals");
    cr_assert(json_at(totals, "closed.finished"));
    expect_keys_documented(&manual, totals);
}

SystemTest(manual, has_every_field_of_every_reply) {
    const struct manual manual = manual_of("culvertctl.1", "");
    const struct scene scene = scene_start("");
    scene_echo_from(&scene, "127.0.0.1");
    for (const char *const *request =
             STRINGS("stats", "connections", "why", "servers", "block ::1", "reload", "upgrade",
                     "log-level info", "metrics", "help", "kill listener=echo");
         *request; request++)
        expect_keys_documented(&manual, control_ok(scene.daemon, "%s", *request));
}

SystemTest(manual, has_every_metric) {
    const struct manual manual = manual_of("culvertd.8", "");
    const char *metrics = culvertctl_ok(scene_start("").daemon, "metrics");
    expect_contains(metrics, "# TYPE ");
    for (const char *at = metrics; (at = strstr(at, "# TYPE "));) {
        at += strlen("# TYPE ");
        expect_documented(&manual, format("%.*s", (int)strcspn(at, " "), at));
    }
}

SystemTest(manual, has_every_field_of_the_access_log) {
    const struct manual manual = manual_of("culvertd.8", "");
    const char *path = scratch_path("access.log");
    const struct scene scene = scene_start(format("log: {format: json, access: '%s'}", path));
    close(scene_echo_from(&scene, "127.0.0.1"));
    json_t *record;
    eventually((record = json_load_file(path, 0, NULL)));
    expect_keys_documented(&manual, record);
}
