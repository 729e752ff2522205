/* The daemon's side of the table, over plain shared memory. */
#include <criterion/criterion.h>
#include <errno.h>
#include <sys/mman.h>

#include "offload/table.h"

#define CAPACITY 64

static struct offload_table table;
static struct task news;
static struct record_owner owner = {.news = &news};

static void set_up(void) {
    table.parameters = table_parameters(CAPACITY, 1);
    for (enum map_id id = 0; id < MAP_COUNT; id++) {
        table.maps[id] = memfd_create("map", 0);
        cr_assert_eq(ftruncate(table.maps[id], MIB), 0);
    }
    cr_assert_eq(table_open(&table), 0);
    cr_assert_eq(loop_new("test", clock_now, NULL, &owner.loop), 0);
}

TestSuite(offload_table, .init = set_up);

static int add(uint16_t port, nanos now) {
    const struct offload_record offer = {
        .legs = {{.key.remote_port = port}, {.key.local_port = port}}};
    return table_add(&table, &offer, owner, now);
}

static size_t count_entries(void) {
    size_t count = 0;
    for (size_t i = 0; i < (size_t)table.parameters.bucket_count * BUCKET_ENTRIES; i++)
        count += table.buckets[i / BUCKET_ENTRIES].entries[i % BUCKET_ENTRIES] != 0;
    return count;
}

Test(offload_table, a_full_table_has_room_again_a_moment_after_a_release) {
    for (int i = 0; i < CAPACITY; i++)
        cr_assert_eq(add(i + 1, HOUR), i);
    cr_assert_eq(add(100, HOUR), -ENOSPC);
    table_release(&table, 9, HOUR);
    table_release(&table, 3, HOUR);
    cr_assert_eq(add(100, HOUR), -EAGAIN);
    cr_assert_eq(add(100, HOUR + SECOND), 9);
    cr_assert_eq(add(101, HOUR + SECOND), 3);
    cr_assert_eq(count_entries(), 2 * CAPACITY);
}

Test(offload_table, a_closed_connection_stays_indexed_until_its_key_is_used_again) {
    table_release(&table, add(7, HOUR), HOUR);
    cr_assert_eq(count_entries(), 2);
    cr_assert_eq(add(7, HOUR), 1);
    cr_assert_eq(count_entries(), 2);
}

Test(offload_table, the_limit_holds_below_the_capacity) {
    table_set_limit(&table, 1);
    cr_assert_eq(add(1, HOUR), 0);
    cr_assert_eq(add(2, HOUR), -ENOSPC);
}

Test(offload_table, adopted_records_are_not_handed_out) {
    table.first_free = CAPACITY - 1;
    cr_assert_eq(table_adopt(&table, 0, owner), 0);
    cr_assert_eq(table_adopt(&table, 0, owner), -EBADMSG);
    cr_assert_eq(table_adopt(&table, CAPACITY, owner), -EBADMSG);
    cr_assert_eq(add(1, HOUR), CAPACITY - 1);
    cr_assert_eq(add(2, HOUR), 1);
}
