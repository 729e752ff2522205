#include "support/upgrades.h"

#include "support/scratch.h"

json_t *upgrade(const struct culvertd *daemon) {
    const long before = stat_number(daemon, "upgrades");
    json_t *reply = control_ok(daemon, "upgrade");
    cr_assert_eq(stat_number(daemon, "upgrades"), before + 1);
    return reply;
}

const char *binary_install(const char *source) {
    const char *path = scratch_path("culvertd");
    run_ok("install -m 755 '%s' %s.new && mv %s.new %s", source, path, path, path);
    return path;
}

const char *binary_install_altered(const char *text, const char *replacement) {
    const char *altered = scratch_path("altered");
    cr_assert_eq(strlen(text), strlen(replacement));
    /* A library's symbol version, such as LIBBPF_0.1.0, may end in ours. */
    run_ok("perl -0777 -pe 's/(?<!_)\\Q%s\\E/%s/g or die' '%s' > %s", text, replacement, CULVERTD,
           altered);
    return binary_install(altered);
}
