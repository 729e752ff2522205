#include "ctl/dashboard.h"

#include <criterion/criterion.h>
#include <locale.h>

#include "ctl/reply.h"
#include "unit/ctl/pages.h"

static struct activity activity;
static struct page page = {.clip = true};

static void update(int second, json_t *stats, json_t *connections) {
    cr_assert_eq(activity_update(&activity, stats, connections, second * SECOND), 0);
    json_decref(stats);
    json_decref(connections);
}

static void update_totals(int second, int pid, int bytes) {
    update(second,
           json_of("{'pid':%d,'uptime_seconds':%d,'totals':{'bytes_in':%d}}", pid, second, bytes),
           json_object());
}

static void render(int width, int height) {
    buffer_clear(&page.text);
    page.width = width;
    dashboard_render(&page, height, &activity, "/c", "");
}

static const struct row *row_at(enum section section, size_t index) {
    cr_assert_lt(index, activity.sections[section].count);
    return &activity.sections[section].at[index];
}

TestSuite(dashboard, .init = use_utf8);

Test(dashboard, rates_follow_each_item_when_the_lists_change) {
    update(10, json_of("{'listeners':[{'name':'b','accepted':100},{'name':'a','accepted':7}]}"),
           json_of("{'connections':[{'id':2,'bytes_in':9000},{'id':1,'bytes_in':50}]}"));
    update(12,
           json_of("{'listeners':[{'name':'new','accepted':2},{'name':'b','accepted':110,"
                   "'closed':{'finished':50,'idle':4}}]}"),
           json_of("{'connections':[{'id':2,'bytes_in':9010},{'id':3,'bytes_in':400}]}"));
    cr_expect_eq(row_at(SECTION_LISTENERS, 0)->rates.opened, 1);
    cr_expect_eq(row_at(SECTION_LISTENERS, 1)->rates.opened, 5);
    cr_expect_eq(row_at(SECTION_LISTENERS, 1)->rates.cut, 2);
    cr_expect_eq(row_at(SECTION_CONNECTIONS, 0)->rates.in, 200);
    cr_expect_eq(row_at(SECTION_CONNECTIONS, 1)->rates.in, 5);
}

Test(dashboard, a_restart_begins_the_rates_again) {
    update_totals(10, 1, 5000);
    update_totals(20, 2, 40);
    cr_expect_eq(activity.history[0].rates.in, 2);
}

Test(dashboard, a_silent_hoarder_ranks_beside_a_heavy_sender) {
    update(1, json_of("{'uptime_seconds':1}"),
           json_of("{'connections':[{'id':1,'client':'10.0.0.1:1','bytes_in':10},"
                   "{'id':2,'client':'[2001:db8::1]:1'},{'id':3,'client':'[2001:db8::1]:22'},"
                   "{'id':4,'client':'10.0.0.10:1','bytes_in':990},{'id':5,'client':'unix'}]}"));
    cr_expect_eq(activity.sections[SECTION_SOURCES].count, 4);
    cr_expect_eq(row_at(SECTION_SOURCES, 0)->rates.in, 990);
    cr_expect_eq(row_at(SECTION_SOURCES, 1)->active, 2);
    render(80, 24);
    expect_page_has(&page, "\n2001:db8::1 ");
}

Test(dashboard, sparklines_scale_to_their_peak_in_any_locale) {
    static const int bytes[] = {0, 1, 301, 901};
    for (int i = 0; i < 4; i++)
        update_totals(i + 1, 1, bytes[i]);
    render(80, 24);
    expect_page_has(&page, " ▁▂▅█");
    setlocale(LC_CTYPE, "C");
    render(80, 24);
    expect_page_has(&page, " _.=#");
}

static json_t *many(int count, const char *fields) {
    json_t *array = json_array();
    for (int i = 0; i < count; i++)
        json_array_append_new(
            array, json_of("{'id':%d,'name':'名前-%040d','client':'[2001:db8:1:2:3:4:5:%d]:65535',"
                           "'address':'server-%d','state':'%s',%s}",
                           i + 1, i, i, i, i == count - 1 ? "down" : "up", fields));
    return array;
}

Test(dashboard, a_crowd_fills_any_screen_with_what_matters_most) {
    for (int second = 1; second < HISTORY_LENGTH + 5; second++)
        update_totals(second, 1, second * second);
    update(200,
           json_pack("{sososo}", "listeners", many(100, "'active':1"), "servers",
                     many(100, "'last_check':'the connection was refused by the server'"), "loops",
                     many(64, "'role':'worker'")),
           json_pack("{so}", "connections", many(100, "'listener':'a-long-name-for-one'")));
    for (int width = 80; width < 400; width += 13) {
        const int height = width * 3 / 10;
        render(width, height);
        cr_expect_eq(expect_page_fits(&page), height);
        expect_page_has(&page, "server-99");
        expect_page_has(&page, " of 100)");
    }
    for (int size = 1; size < 80; size++) {
        render(size, size / 4);
        expect_page_has(&page, "culvertd");
    }
}
