/* What a health check sends or expects may be a password. */
#include "support/harness.h"

#define CHECKING "listeners: {front: {listen: 0, to: {servers: '%s', check: {%s}}}}"

SystemTest(secrets, no_reload_shows_one) {
    const char *const checks[] = {"send: AUTH hunter2, expect: hunter3", "http: '/up?key=hunter4'",
                                  "http: '/up?key=hunter5'", "http: 'up?key=hunter6'"};
    const char *server = reserve_address();
    struct culvertd *daemon = culvertd_start(CHECKING, server, "send: AUTH hunter1");
    for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
        culvertd_rewrite(daemon, CHECKING, server, checks[i]);
        const char *reply = json_dumps(control(daemon, "reload"), 0);
        cr_expect(strstr(reply, "http") || strstr(reply, "check.send"), "%s", reply);
        cr_expect_null(strstr(reply, "hunter"), "%s", reply);
    }
    culvertd_expect_log(daemon, "starts with /");
    cr_expect_eq(culvertd_log_count(daemon, "hunter"), 0);
}
