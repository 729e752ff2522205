#include "net/buffer_pool.h"

#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>

#include "unit/fixtures.h"
#include "unit/simulation.h"

#define MAX_PIPES (MAX_SPARE_PIPES + 1)

static struct buffer_pool buffers;
static struct output *output;

static void set_up(void) {
    simulation_start();
    buffer_pool_init(&buffers, simulated_loop, MAX_PIPES);
}

TestSuite(buffers, .init = set_up, .fini = simulation_stop);

static bool holds(const char *text) {
    return output->length == strlen(text) &&
           memcmp(output->data + output->offset, text, output->length) == 0;
}

static bool is_open(int fd) {
    return fcntl(fd, F_GETFD) >= 0;
}

static struct output *take_pipe(void) {
    struct output *pipe = buffer_pool_take_pipe(&buffers);
    cr_assert(pipe && output_is_pipe(pipe) && pipe->length == 0);
    return pipe;
}

Test(buffers, bytes_keep_their_order_and_the_buffer_goes_back_once_empty) {
    cr_assert_eq(output_append(&buffers, &output, "xxbc", 4), 0);
    output_consume(&buffers, &output, 2);
    cr_assert_eq(output_append(&buffers, &output, "d", 1), 0);
    cr_assert_eq(output_prepend(&buffers, &output, "a", 1), 0);
    cr_assert_eq(output_append(&buffers, &output, "e", 1), 0);
    cr_expect(holds("abcde"));
    cr_expect_eq(buffers.bytes_held, output->capacity);
    output_consume(&buffers, &output, 5);
    cr_expect(!output && buffers.bytes_held == 0);
}

Test(buffers, a_tail_takes_no_more_memory_than_it_needs) {
    cr_assert_eq(output_prepend(&buffers, &output, "header", 6), 0);
    cr_expect(holds("header") && buffers.bytes_held == 6);
    output_release(&buffers, &output);
    output_release(&buffers, &output);
    cr_assert_eq(output_append(&buffers, &output, "tail", 4), 0);
    cr_expect(holds("tail") && buffers.bytes_held == 4);
}

Test(buffers, dribbled_bytes_are_not_copied_over_and_over) {
    size_t moves = 0;
    for (size_t i = 0; i < 64 * KIB; i++) {
        const size_t before = buffers.bytes_held;
        output_append(&buffers, &output, "x", 1);
        moves += buffers.bytes_held != before;
    }
    cr_expect(output->length == 64 * KIB && moves <= 20);
}

Test(buffers, an_empty_pipe_is_used_again) {
    output = take_pipe();
    const struct output *first = output;
    cr_expect_eq(fcntl(output->pipe[0], F_GETPIPE_SZ), (int)PIPE_CAPACITY);
    cr_expect_eq(buffers.pipes_held, 1);
    output_release(&buffers, &output);
    cr_expect_eq(buffers.pipes_held, 0);
    output = take_pipe();
    cr_expect_eq(output, first);
}

Test(buffers, a_pipe_with_bytes_in_it_is_never_used_again) {
    output = take_pipe();
    output->length = (size_t)write(output->pipe[1], "secret", 6);
    output_release(&buffers, &output);
    output = take_pipe();
    char byte;
    cr_expect_eq(read(output->pipe[0], &byte, 1), -1);
}

Test(buffers, pipes_and_spares_are_bounded) {
    struct output *pipes[MAX_PIPES];
    int fds[MAX_PIPES];
    for (size_t i = 0; i < MAX_PIPES; i++) {
        pipes[i] = take_pipe();
        fds[i] = pipes[i]->pipe[1];
    }
    cr_expect_null(buffer_pool_take_pipe(&buffers));
    for (size_t i = 0; i < MAX_PIPES; i++) {
        output_release(&buffers, &pipes[i]);
        cr_expect_eq(is_open(fds[i]), i < MAX_SPARE_PIPES);
    }
}

Test(buffers, a_spare_is_closed_once_it_goes_unused) {
    int fd = -1;
    for (int i = 0; i < 5; i++) {
        output = take_pipe();
        fd = output->pipe[0];
        output_release(&buffers, &output);
        pass_time(SECOND);
        cr_assert(is_open(fd));
    }
    pass_time(SECOND);
    cr_expect(!is_open(fd));
}

Test(buffers, after_a_refusal_no_pipe_is_asked_for_until_later) {
    capture_stderr();
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, limit.rlim_max});
    output = buffer_pool_take_pipe(&buffers);
    setrlimit(RLIMIT_NOFILE, &limit);
    cr_expect(!output && buffers.pipes_held == 0);
    cr_expect(strstr(captured_stderr(), "no pipe for splice (Too many open files)"));
    cr_expect_null(buffer_pool_take_pipe(&buffers));
    pass_time(SECOND);
    output = take_pipe();
}
