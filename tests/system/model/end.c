#include "system/model/end.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "support/harness.h"

#define CHUNK (256 * KIB)

/* The daemon gives up on a survivor that takes nothing for five seconds. */
#define FLUSH_SECONDS 4

void ends_init(struct end ends[static 2], struct link link, uint64_t seed, bool may_be_cut) {
    for (int i = 0; i < 2; i++)
        ends[i] = (struct end){
            .fd = i == 0 ? link.client : link.server,
            .open = true,
            .peer = &ends[!i],
            .side = i == 0 ? "client" : "server",
            .may_be_cut = may_be_cut,
            .sent.seed = seed + i,
            .received.seed = seed + !i,
        };
}

static const char *describe(const struct end *end) {
    return format("the %s sent %ju (%ju acknowledged when it left) and received %ju%s%s%s%s",
                  end->side, (uintmax_t)end->sent.offset, (uintmax_t)end->acknowledged,
                  (uintmax_t)end->received.offset, end->finished ? ", finished" : "",
                  end->saw_eof ? ", saw EOF" : "", end->saw_reset ? ", saw a reset" : "",
                  end->open ? "" : ", left");
}

static void check(const struct end *end, bool allowed, const char *what) {
    if (!allowed)
        cr_assert_fail("a %s saw %s: %s; %s", end->side, what, describe(end), describe(end->peer));
}

/* The kernel says EPIPE for a reset that follows a FIN, so that FIN is still to be judged. */
static void note_error(struct end *end, int error) {
    check(end, error == ECONNRESET || error == EPIPE, strerror(error));
    check(end, end->may_be_cut || !end->peer->open, "a reset without a cause");
    end->saw_reset |= error == ECONNRESET;
}

/* Once its error has been taken, a socket that was reset reads as if at EOF. */
static void note_end_of_input(struct end *end) {
    const struct end *peer = end->peer;
    if (end->saw_reset) {
        const bool excused = end->may_be_cut || now_seconds() - peer->left_at > FLUSH_SECONDS;
        check(end, excused || end->received.offset >= peer->acknowledged, "a reset too soon");
        end_close(end);
        return;
    }
    check(end, peer->finished, "an EOF that was never sent");
    check(end, end->received.offset == peer->sent.offset, "EOF before the last byte");
    end->saw_eof = true;
}

void end_write(struct end *end, size_t most) {
    char chunk[CHUNK];
    while (end->open && !end->finished && most > 0) {
        const size_t size = MIN(most, CHUNK);
        payload_peek(&end->sent, chunk, size);
        const ssize_t sent = send(end->fd, chunk, size, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0) {
            if (errno != EAGAIN)
                note_error(end, errno);
            return;
        }
        end->sent.offset += sent;
        most -= sent;
    }
}

void end_read(struct end *end, size_t most) {
    char chunk[CHUNK];
    while (end->open && !end->saw_eof && most > 0) {
        const ssize_t got = recv(end->fd, chunk, MIN(most, CHUNK), MSG_DONTWAIT);
        if (got > 0) {
            check(end, payload_matches(&end->received, chunk, got), "wrong bytes");
            check(end, end->received.offset <= end->peer->sent.offset, "bytes never sent");
            most -= got;
        } else if (got == 0) {
            note_end_of_input(end);
        } else if (errno == EAGAIN) {
            return;
        } else {
            note_error(end, errno);
        }
    }
}

void end_finish(struct end *end) {
    if (end->open && shutdown(end->fd, SHUT_WR) == 0)
        end->finished = true;
}

static void note_leaving(struct end *end) {
    int unacknowledged = 0;
    ioctl(end->fd, SIOCOUTQ, &unacknowledged);
    end->acknowledged = end->sent.offset - MIN(end->sent.offset, (uint64_t)unacknowledged);
    end->left_at = now_seconds();
    end->open = false;
}

/* The kernel turns this into a reset if input is unread, or if more arrives. */
void end_close(struct end *end) {
    if (!end->open)
        return;
    end->finished |= !end->saw_reset;
    note_leaving(end);
    close(end->fd);
}

void end_abort(struct end *end) {
    if (!end->open)
        return;
    note_leaving(end);
    abort_connection(end->fd);
}

static bool is_behind(const struct end *end) {
    const struct end *peer = end->peer;
    return end->open && !end->saw_eof &&
           (end->received.offset < peer->sent.offset || peer->finished || !peer->open);
}

void end_catch_up(struct end *end) {
    while (is_behind(end)) {
        struct pollfd wanted = {.fd = end->fd, .events = POLLIN};
        check(end, poll(&wanted, 1, PATIENCE_SECONDS * 1000) == 1, "its stream stall");
        end_read(end, SIZE_MAX);
    }
}
