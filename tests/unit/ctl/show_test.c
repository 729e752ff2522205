#include "ctl/show.h"

#include <criterion/criterion.h>

#include "ctl/reply.h"
#include "unit/ctl/pages.h"

#define LONG_CLIENT "[2001:db8:1111:2222:3333:4444:5555:6666]:65535"
#define LONG_SERVER "[2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff]:65535"

static struct page page = {.width = PAGE_WIDTH};

static int show(enum command command, json_t *reply) {
    buffer_clear(&page.text);
    show_reply(&page, command, reply);
    json_decref(reply);
    return expect_page_fits(&page);
}

TestSuite(show, .init = use_utf8);

Test(show, connections_are_in_order_of_id) {
    show(COMMAND_CONNECTIONS,
         json_of("{'connections':[{'id':10,'listener':'db','client':'10.0.0.1:5','server':null,"
                 "'state':'open','age_seconds':65,'idle_seconds':0.25,'bytes_in':2048,"
                 "'bytes_out':3,'stalled':'client'},{'id':9}]}"));
    cr_expect_str_eq(
        page.text.data,
        "ID  LISTENER  CLIENT      SERVER  STATE    AGE   IDLE      IN  OUT  STALLED\n"
        " 9  -         -           -       -         0s     0s      0B   0B  -\n"
        "10  db        10.0.0.1:5  -       open   1m05s  250ms  2.0KiB   3B  client\n");
}

Test(show, the_longest_addresses_fit_and_stay_whole) {
    show(COMMAND_CONNECTIONS,
         json_of("{'connections':[{'id':123456789012,'listener':'%0200d','client':'" LONG_CLIENT
                 "','server':'" LONG_SERVER "','state':'proxy_header','age_seconds':3599,"
                 "'idle_seconds':3599,'bytes_in':999000,'bytes_out':999000,'stalled':'both'}]}",
                 0));
    expect_page_has(&page, LONG_CLIENT);
    expect_page_has(&page, LONG_SERVER);
}

Test(show, stats_tells_what_went_wrong) {
    show(COMMAND_STATS,
         json_of("{'version':'\\u001b[2J','stopping':true,'log':{'dropped':3},"
                 "'totals':{'closed':{'finished':5,'killed':0,'idle':2}},"
                 "'listeners':[{'name':'db','addresses':['127.0.0.1:1','[::1]:1']}],"
                 "'servers':[{'pool':'pg','address':'" LONG_SERVER "','name':'db1:5','backup':true,"
                 "'state':'down','active':2,'max_connections':2,'last_check':'refused'}],"
                 "'last_reload':{'ok':false,'error':'c.yaml:3:1: bad key\\nmore'}}"));
    static const char *const expected[] = {
        "\\x1b[2J", "stopping", "5 finished, 2 idle\n",          "dropped 3 lines", "[::1]:1",
        "2/2",      "backup",   "failed: c.yaml:3:1: bad key\n", LONG_SERVER,       "refused"};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++)
        expect_page_has(&page, expected[i]);
}

Test(show, changes_are_told_in_words) {
    show(COMMAND_KILL, json_of("{'killed':1,'dry_run':true,'connections':[{'id':1}]}"));
    expect_page_has(&page, "would kill 1 connection\n");
    show(COMMAND_RELOAD, json_of("{'dry_run':true,'changes':['added db']}"));
    expect_page_has(&page, "would change:\n  added db\n");
    show(COMMAND_UPGRADE, json_of("{'old_version':'1','new_version':'2','connections':9,"
                                  "'pause_seconds':0.012}"));
    expect_page_has(&page, "from 1 to 2: 9 connections carried over, paused for 12ms");
}

Test(show, every_command_says_something_of_an_empty_reply) {
    for (enum command command = 0; command < COMMAND_COUNT; command++)
        if (command != COMMAND_TOP && command != COMMAND_TRACE && command != COMMAND_HELP)
            cr_expect_gt(show(command, json_object()), 0, "%s", command_table[command].name);
}
