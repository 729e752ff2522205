#include "release/released.h"

#include "support/harness.h"
#include "support/upgrades.h"

const char *released_path(const char *name) {
    const char *tree = getenv("RELEASED_TREE");
    if (!tree)
        cr_skip_test("needs a build of the last release in RELEASED_TREE: `.ci/run release`");
    return format("%s/%s", tree, name);
}

struct culvertd *released_start(struct culvertd_options options, const char *yaml, ...) {
    options.binary = binary_install(released_path("src/culvertd"));
    struct culvertd *daemon = culvertd_start_with(&options, "%s", format_arguments(yaml));
    binary_install(CULVERTD);
    return daemon;
}
