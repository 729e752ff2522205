#include "base/endpoint.h"

#include <criterion/criterion.h>
#include <string.h>

Test(endpoint, spellings) {
    const struct {
        const char *text, *normal;
        enum endpoint_kind kind;
        uint16_t port;
    } cases[] = {
        {"7007", "7007", ENDPOINT_ADDRESS, 7007},
        {"080", "80", ENDPOINT_ADDRESS, 80},
        {"*:0", ":0", ENDPOINT_ANY, 0},
        {":65535", ":65535", ENDPOINT_ANY, 65535},
        {"10.0.0.1:80", "10.0.0.1:80", ENDPOINT_ADDRESS, 80},
        {"[0:0::1]:80", "[::1]:80", ENDPOINT_ADDRESS, 80},
        {"[::ffff:10.0.0.1]:80", "10.0.0.1:80", ENDPOINT_ADDRESS, 80},
        {"DB_1.Internal.:80", "db_1.internal.:80", ENDPOINT_HOST, 80},
        {"10.0.0.1.example:80", "10.0.0.1.example:80", ENDPOINT_HOST, 80},
        {"3com:80", "3com:80", ENDPOINT_HOST, 80},
        {"unix:/run/a b:1", "unix:/run/a b:1", ENDPOINT_ADDRESS, 0},
        {"systemd:Web.socket", "systemd:Web.socket", ENDPOINT_SYSTEMD, 0},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct endpoint endpoint;
        cr_assert_eq(endpoint_parse(cases[i].text, &endpoint, NULL), 0, "%s", cases[i].text);
        cr_assert_eq(endpoint.kind, cases[i].kind, "%s", cases[i].text);
        cr_assert_eq(endpoint.port, cases[i].port, "%s", cases[i].text);
        cr_assert_str_eq(endpoint_format(&endpoint, (char[ENDPOINT_TEXT_MAX]){0}), cases[i].normal);
    }
}

Test(endpoint, a_bare_port_is_loopback) {
    struct endpoint endpoint;
    cr_assert_eq(endpoint_parse("7007", &endpoint, NULL), 0);
    cr_assert(endpoint.bare_port);
    cr_assert_str_eq(address_format(&endpoint.address, (char[ADDRESS_TEXT_MAX]){0}),
                     "127.0.0.1:7007");
}

Test(endpoint, mistakes_are_named) {
    const char *const cases[][2] = {
        {"", "with a port"},
        {"db1", "with a port"},
        {"10.0.0.1", "with a port"},
        {"[::1]", "with a port"},
        {"127342", "65535"},
        {"0x50", "65535"},
        {"80x", "65535"},
        {"db:", "65535"},
        {"db:http", "65535"},
        {"1082:21", "port mapping"},
        {"10.0.0:80", "not an IP address"},
        {"010.0.0.1:80", "not an IP address"},
        {"10.0.0.256:80", "not an IP address"},
        {"10.0.0.1.:80", "not an IP address"},
        {"0x7f000001:80", "not an IP address"},
        {"[db]:80", "not an IP address"},
        {"::1:80", "brackets"},
        {"a:1, b:2", "list"},
        {"tcp://db:80", "scheme"},
        {"a..b:80", "host name"},
        {"a b:80", "no spaces"},
        {"caf\xc3\xa9:80", "host name"},
        {"unix:", "path"},
        {"unix:@name", "abstract"},
        {"systemd:", "FileDescriptorName"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        cleanup_buffer struct buffer errors = {0};
        cr_expect_lt(endpoint_parse(cases[i][0], &(struct endpoint){0}, &errors), 0, "%s",
                     cases[i][0]);
        cr_expect(strstr(buffer_text(&errors), cases[i][1]), "%s: %s", cases[i][0],
                  buffer_text(&errors));
    }
}

Test(endpoint, lengths_are_bounded) {
    struct endpoint endpoint;
    char text[512] = "unix:";
    memset(text + 5, '/', 107);
    cr_assert_eq(endpoint_parse(text, &endpoint, NULL), 0);
    cr_assert_lt(endpoint_parse(strcat(text, "x"), &endpoint, NULL), 0);

    for (size_t i = 0; i <= HOST_MAX; i++)
        text[i] = i % 50 == 49 ? '.' : 'a';
    strcat(text, ":80");
    cr_assert_lt(endpoint_parse(text, &endpoint, NULL), 0);
    cr_assert_eq(endpoint_parse(text + 1, &endpoint, NULL), 0);
    cr_assert_eq(strlen(endpoint.name), HOST_MAX);
}
