#include "pool/source_address.h"

#include "support/scratch.h"
#include "unit/fixtures.h"

#define SERVER4 "192.0.2.1:1"
#define SERVER6 "[2001:db8::1]:1"

/* `client` is NULL for a check. */
static struct source_choice choose(const char *source, const char *client, const char *server) {
    cleanup_config struct config *config =
        config_of("listeners: {a: {listen: 1, to: {servers: [], source: %s}}}", source);
    const struct address from = address_of(client ?: server), to = address_of(server);
    const struct peer peer = address_peer(&from);
    return source_choose(&config->pools->source, client ? &peer : NULL, &to);
}

static const char *text_of(const struct ip *ip) {
    return format("%s", ip_format(ip, (char[ADDRESS_TEXT_MAX]){0}));
}

static const char *first(const char *source, const char *client, const char *server) {
    const struct source_choice choice = choose(source, client, server);
    return choice.count > 0 ? text_of(&choice.ips[0]) : "none";
}

/* Appends `address` to a list of them unless it is there. Returns whether it was new. */
static bool add_new(const char **list, const char *address) {
    if (strstr(*list, format(" %s ", address)))
        return false;
    *list = format("%s%s ", *list, address);
    return true;
}

static void expect_addresses(const char *source, const char *server, const char *const *expected,
                             size_t count) {
    const char *usual = " ", *tried = " ";
    const struct source_choice choice = choose(source, "10.1.1.1:77", server);
    cr_assert_eq(choice.count, count, "%s", source);
    for (size_t i = 0; i < count; i++) {
        add_new(&usual, first(source, format("10.1.1.%zu:5", 10 + i), server));
        add_new(&tried, text_of(&choice.ips[i]));
    }
    for (size_t i = 0; i < count; i++) {
        expect_contains(usual, format(" %s ", expected[i]));
        expect_contains(tried, format(" %s ", expected[i]));
    }
}

#define EXPECT_ADDRESSES(source, server, ...)                                                      \
    expect_addresses(source, server, (const char *[]){__VA_ARGS__},                                \
                     ARRAY_SIZE(((const char *[]){__VA_ARGS__})))

Test(source_address, every_host_of_the_servers_family_is_used_and_no_other) {
    const char *mixed = "[10.0.0.0/30, 'fd00::/126', 10.0.1.0/31, 10.0.2.0]";
    EXPECT_ADDRESSES(mixed, SERVER4, "10.0.0.1", "10.0.0.2", "10.0.1.0", "10.0.1.1", "10.0.2.0");
    EXPECT_ADDRESSES(mixed, SERVER6, "fd00::1", "fd00::2", "fd00::3");
    EXPECT_ADDRESSES("127.0.0.0/29", SERVER4, "127.0.0.2", "127.0.0.3", "127.0.0.4", "127.0.0.5",
                     "127.0.0.6");
    EXPECT_ADDRESSES("127.0.0.1", SERVER4, "127.0.0.1");
    cr_assert_str_eq(first(mixed, "10.1.1.1:5", "unix:/a"), "none");
    cr_assert_str_eq(first("[]", "10.1.1.1:5", SERVER4), "none");
}

Test(source_address, neighbours_get_different_addresses_until_the_range_is_used_up) {
    const char *seen = " ";
    for (int host = 1; host <= 254; host++)
        cr_assert(add_new(&seen, first("10.0.0.0/24", format("10.1.1.%d:5", host), SERVER4)));
}

Test(source_address, the_same_host_of_many_networks_is_spread_out) {
    const char *seen4 = " ", *seen6 = " ", *source = "[10.0.0.0/31, 10.0.1.0/31]";
    int count4 = 0, count6 = 0;
    for (int network = 0; network < 64; network++) {
        count4 += add_new(&seen4, first(source, format("10.1.%d.1:5", network), SERVER4));
        count6 += add_new(&seen6, first(source, format("[2001:db8:%d::1]:5", network), SERVER4));
    }
    cr_assert(count4 == 4 && count6 == 4);
}

/* Servers keep state by address, so a new release must not move the clients. */
Test(source_address, the_choice_depends_on_the_clients_ip_alone) {
    cr_expect_str_eq(first("127.0.0.0/8", "10.1.1.1:5", SERVER4), "127.59.43.11");
    cr_expect_str_eq(first("127.0.0.0/8", "10.1.1.1:6", "192.0.2.2:2"), "127.59.43.11");
    cr_expect_str_eq(first("'fd00::/8'", "10.1.1.1:5", SERVER6), "fd00::6a64:d154:5b11");
    cr_expect_str_eq(first("127.0.0.0/8", NULL, SERVER4), "127.0.0.2");
}

Test(source_address, client_is_the_clients_address_where_that_can_be_a_source) {
    cr_expect_str_eq(first("client", "10.1.1.1:5", SERVER4), "10.1.1.1");
    cr_expect_str_eq(first("client", "[fd00::9]:5", SERVER6), "fd00::9");
    cr_expect_str_eq(first("client", "127.0.0.7:5", "127.0.0.1:1"), "127.0.0.7");
    cr_expect_str_eq(first("client", NULL, SERVER4), "none");
    cr_expect_str_eq(first("client", "unix:/a", SERVER6), "none");
    cr_expect_str_eq(first("client", "10.1.1.1:5", SERVER6), "none");
    cr_expect_str_eq(first("client", "127.0.0.7:5", SERVER4), "none");
    cr_expect_str_eq(first("client", "224.0.0.1:5", SERVER4), "none");
    cr_expect_str_eq(first("client", "[fe80::1]:5", SERVER6), "none");
}
