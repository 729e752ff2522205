/* A health check's request may hold a password, and a server may send it back. */
#include "support/harness.h"

static void expect_no_leak(const char *check) {
    const char *server = echo_server_start(LOOPBACK, "")->address;
    const struct culvertd *daemon =
        culvertd_start("listeners: {front: {listen: 0, to: {servers: ['%s'], "
                       "check: {%s, timeout: 1s, fall: 1}}}}",
                       server, check);
    culvertd_expect_log(daemon, "it starts");
    const char *shown = format("%s%s", culvertd_log(daemon),
                               json_text_at(server_entry(daemon, server), "last_check"));
    cr_assert_null(strstr(shown, "hunter2"), "%s", shown);
}

SystemTest(check_secrets, an_echoed_password_is_not_shown) {
    expect_no_leak("send: \"AUTH hunter2\\r\\n\", expect: +OK");
}

SystemTest(check_secrets, an_echoed_query_is_not_shown) {
    expect_no_leak("http: '/health?token=hunter2'");
}
