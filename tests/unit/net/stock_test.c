#include "net/stock.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "unit/fixtures.h"
#include "unit/simulation.h"

#define MAX_PIPES (STOCK_MAX_SPARES + 1)

static struct stock stock;
static struct unsent *unsent;

static void set_up(void) {
    simulation_start();
    stock_init(&stock, simulated_loop, MAX_PIPES);
}

TestSuite(stock, .init = set_up, .fini = simulation_stop);

static bool holds(const char *text) {
    return unsent->length == strlen(text) &&
           memcmp(unsent->data + unsent->offset, text, unsent->length) == 0;
}

static bool is_open(int fd) {
    return fcntl(fd, F_GETFD) >= 0;
}

static struct unsent *take_pipe(void) {
    struct unsent *pipe = stock_take_pipe(&stock);
    cr_assert(pipe && unsent_is_pipe(pipe) && pipe->length == 0);
    return pipe;
}

Test(stock, bytes_keep_their_order_and_the_buffer_goes_back_once_empty) {
    cr_assert_eq(stock_append(&stock, &unsent, "xxbc", 4), 0);
    stock_consume(&stock, &unsent, 2);
    cr_assert_eq(stock_append(&stock, &unsent, "d", 1), 0);
    cr_assert_eq(stock_prepend(&stock, &unsent, "a", 1), 0);
    cr_assert_eq(stock_append(&stock, &unsent, "e", 1), 0);
    cr_expect(holds("abcde"));
    cr_expect_eq(stock.bytes_held, unsent->capacity);
    stock_consume(&stock, &unsent, 5);
    cr_expect(!unsent && stock.bytes_held == 0);
}

Test(stock, a_tail_takes_no_more_memory_than_it_needs) {
    cr_assert_eq(stock_prepend(&stock, &unsent, "header", 6), 0);
    cr_expect(holds("header") && stock.bytes_held == 6);
    stock_release(&stock, &unsent);
    stock_release(&stock, &unsent);
    cr_assert_eq(stock_append(&stock, &unsent, "tail", 4), 0);
    cr_expect(holds("tail") && stock.bytes_held == 4);
}

Test(stock, dribbled_bytes_are_not_copied_over_and_over) {
    size_t moves = 0;
    for (size_t i = 0; i < 64 * KIB; i++) {
        const size_t before = stock.bytes_held;
        stock_append(&stock, &unsent, "x", 1);
        moves += stock.bytes_held != before;
    }
    cr_expect(unsent->length == 64 * KIB && moves <= 20);
}

Test(stock, an_empty_pipe_is_used_again) {
    unsent = take_pipe();
    const struct unsent *first = unsent;
    cr_expect_eq(fcntl(unsent->pipe[0], F_GETPIPE_SZ), (int)PIPE_CAPACITY);
    cr_expect_eq(stock.pipes_held, 1);
    stock_release(&stock, &unsent);
    cr_expect_eq(stock.pipes_held, 0);
    unsent = take_pipe();
    cr_expect_eq(unsent, first);
}

Test(stock, a_pipe_with_bytes_in_it_is_never_used_again) {
    unsent = take_pipe();
    unsent->length = (size_t)write(unsent->pipe[1], "secret", 6);
    stock_release(&stock, &unsent);
    unsent = take_pipe();
    char byte;
    cr_expect_eq(read(unsent->pipe[0], &byte, 1), -1);
}

Test(stock, pipes_and_spares_are_bounded) {
    struct unsent *pipes[MAX_PIPES];
    int fds[MAX_PIPES];
    for (size_t i = 0; i < MAX_PIPES; i++) {
        pipes[i] = take_pipe();
        fds[i] = pipes[i]->pipe[1];
    }
    cr_expect_null(stock_take_pipe(&stock));
    for (size_t i = 0; i < MAX_PIPES; i++) {
        stock_release(&stock, &pipes[i]);
        cr_expect_eq(is_open(fds[i]), i < STOCK_MAX_SPARES);
    }
}

Test(stock, a_spare_is_closed_once_it_goes_unused) {
    int fd = -1;
    for (int i = 0; i < 5; i++) {
        unsent = take_pipe();
        fd = unsent->pipe[0];
        stock_release(&stock, &unsent);
        pass_time(SECOND);
        cr_assert(is_open(fd));
    }
    pass_time(SECOND);
    cr_expect(!is_open(fd));
}

Test(stock, after_a_refusal_no_pipe_is_asked_for_until_later) {
    capture_stderr();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    unsent = stock_take_pipe(&stock);
    setrlimit(RLIMIT_NOFILE, &limit);
    cr_expect(!unsent && stock.pipes_held == 0);
    cr_expect(strstr(captured_stderr(), "no pipe for splice (Too many open files)"));
    cr_expect_null(stock_take_pipe(&stock));
    pass_time(SECOND);
    unsent = take_pipe();
}
