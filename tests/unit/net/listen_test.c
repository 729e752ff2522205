#include "net/listen.h"

#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "unit/fixtures.h"

static char folder[] = "/tmp/culvert-listen-XXXXXX";
static struct listen_address local = {.address.local.sun_family = AF_UNIX};
static char *const path = local.address.local.sun_path;

static void make_folder(void) {
    cr_assert(mkdtemp(folder));
    snprintf(path, sizeof local.address.local.sun_path, "%s/socket", folder);
}

static void remove_folder(void) {
    remove(path);
    remove(folder);
}

TestSuite(listen, .init = make_folder, .fini = remove_folder);

/* "*" is the dual-stack wildcard. */
static struct listen_address at(const char *ip_text, uint16_t port) {
    const bool dual_stack = strcmp(ip_text, "*") == 0;
    const struct ip ip = ip_of(dual_stack ? "::" : ip_text);
    return (struct listen_address){address_from_ip(&ip, port), dual_stack};
}

static int open_listener(struct listen_address address, bool share) {
    cleanup_close int fd = listen_bind(&address, share);
    const int result = fd < 0 ? fd : listen_start(fd);
    return result < 0 ? result : fd_take(&fd);
}

static uint16_t port_of(int fd) {
    struct listen_address bound;
    cr_assert_eq(listen_describe(fd, &bound), 0);
    return address_peer(&bound.address).port;
}

/* No other test can take a port there, and nothing outside can reach a wildcard. */
static void enter_private_network(void) {
    if (unshare(CLONE_NEWNET) < 0)
        cr_skip_test("a network namespace needs root");
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP};
    cleanup_close int fd = socket(AF_INET, SOCK_STREAM, 0);
    cr_assert_eq(ioctl(fd, SIOCSIFFLAGS, &loopback), 0);
    cleanup_close int trial = open_listener(at("::1", 0), false);
    if (trial < 0)
        cr_skip_test("this host has no IPv6");
}

Test(listen, overlaps_are_those_that_the_kernel_refuses) {
    static const char *const ips[] = {"127.0.0.1", "127.0.0.2", "0.0.0.0", "::1", "::", "*"};
    enter_private_network();
    for (size_t i = 0; i < ARRAY_SIZE(ips); i++) {
        const struct listen_address first = at(ips[i], 7007);
        cleanup_close int first_fd = open_listener(first, false);
        cr_assert_geq(first_fd, 0);
        for (size_t j = 0; j < 2 * ARRAY_SIZE(ips); j++) {
            const struct listen_address second = at(ips[j / 2], 7007 + j % 2);
            cleanup_close int second_fd = open_listener(second, false);
            cr_expect_eq(listen_overlaps(&first, &second), second_fd == -EADDRINUSE, "%s and %s",
                         ips[i], ips[j / 2]);
        }
    }
}

Test(listen, a_dual_stack_socket_is_described_as_one) {
    enter_private_network();
    struct listen_address bound;
    char text[ADDRESS_TEXT_MAX];
    cr_assert_eq(listen_describe(open_listener(at("*", 7007), false), &bound), 0);
    cr_expect_str_eq(listen_format(&bound, text), "*:7007");
    cr_assert_eq(listen_describe(open_listener(at("::", 7008), false), &bound), 0);
    cr_expect_str_eq(listen_format(&bound, text), "[::]:7008");
}

Test(listen, a_wider_socket_binds_beside_one_that_is_opened_up) {
    enter_private_network();
    const int narrow = open_listener(at("127.0.0.1", 7007), false);
    cr_expect_eq(open_listener(at("*", 7007), true), -EADDRINUSE);
    listen_share(narrow, true);
    cr_expect_geq(open_listener(at("*", 7007), true), 0);
}

Test(listen, free_ports_never_overlap) {
    const struct listen_address any_port = at("127.0.0.1", 0);
    cr_expect(!listen_overlaps(&any_port, &any_port));
    cr_expect_neq(port_of(open_listener(any_port, false)), port_of(open_listener(any_port, false)));
}

Test(listen, a_path_overlaps_only_itself) {
    const struct listen_address other = {.address = address_of("unix:/run/other")};
    const struct listen_address wide = at("*", 7007);
    cr_expect(listen_overlaps(&local, &local));
    cr_expect(!listen_overlaps(&local, &other) && !listen_overlaps(&local, &wide));
}

Test(listen, only_a_dead_sockets_file_is_replaced) {
    const int first = open_listener(local, false);
    cr_expect_eq(open_listener(local, false), -EADDRINUSE);
    close(first);
    cr_expect_geq(open_listener(local, false), 0);
}

Test(listen, another_kind_of_file_is_left_alone) {
    cr_assert_geq(creat(path, 0600), 0);
    cr_expect_eq(open_listener(local, false), -EEXIST);
    listen_remove_file(&local.address);
    cr_expect_eq(access(path, F_OK), 0);
}

Test(listen, a_file_is_removed_only_when_nobody_listens_there) {
    const int fd = open_listener(local, false);
    listen_remove_file(&local.address);
    cr_expect_eq(access(path, F_OK), 0);
    close(fd);
    listen_remove_file(&local.address);
    cr_expect_eq(access(path, F_OK), -1);
}
