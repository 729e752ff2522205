#include "system/model/end.h"

#include <linux/sockios.h>
#include <poll.h>
#include <sys/ioctl.h>

#include "support/harness.h"

#define CHUNK (256 * KIB)
#define RECORD_DATA_MAX (16 * KIB)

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
            .random = seed + i,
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
    const bool was_notified = end->tls && end->tls->saw_close_notify;
    if (end->saw_reset && !was_notified) {
        const bool excused = end->may_be_cut || now_seconds() - peer->left_at > FLUSH_SECONDS;
        check(end, excused || end->received.offset >= peer->acknowledged, "a reset too soon");
        end_close(end);
        return;
    }
    check(end, !end->tls || was_notified != peer->omits_close_notify,
          was_notified ? "a close_notify that was never sent" : "a FIN without close_notify");
    check(end, peer->finished, "an EOF that was never sent");
    check(end, end->received.offset == peer->sent.offset, "EOF before the last byte");
    end->saw_eof = true;
}

static bool has_queued_records(const struct end *end) {
    return end->open && end->tls && !end->cannot_send && tls_stream_queued(end->tls) > 0;
}

/* Sends its queued records but for the last `kept` bytes. Returns whether the socket took them. */
static bool flush_records(struct end *end, size_t kept) {
    if (!end->open || !end->tls || end->cannot_send)
        return false;
    const int result = tls_stream_flush(end->tls, kept);
    if (result < 0 && result != -EAGAIN) {
        end->cannot_send = true;
        note_error(end, -result);
    }
    if (end->owes_fin && tls_stream_queued(end->tls) == 0) {
        end->owes_fin = false;
        shutdown(end->fd, SHUT_WR);
    }
    return result == 0;
}

/* Now and then it keeps back the end of its last record, which the daemon must then wait for. */
static void write_records(struct end *end, size_t most) {
    while (flush_records(end, 0) && !end->finished && most > 0) {
        const uint64_t dice = random_next(&end->random);
        const size_t size = MIN(most, CHUNK / 4);
        if (dice % 16 == 0)
            tls_stream_seal_key_update(end->tls, dice >> 8 & 1);
        tls_stream_seal(end->tls, &end->sent, size);
        most -= size;
        if (most == 0 && (dice >> 16) % 4 == 0) {
            flush_records(end, 1 + (dice >> 24) % 24);
            return;
        }
    }
}

void end_write(struct end *end, size_t most) {
    if (end->tls) {
        write_records(end, most);
        return;
    }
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
        const ssize_t got = end->tls ? tls_stream_receive(end->tls, chunk, MIN(most, CHUNK))
                                     : recv(end->fd, chunk, MIN(most, CHUNK), MSG_DONTWAIT);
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

/* With close_notify, a FIN, or both. */
static void finish_records(struct end *end) {
    const uint64_t way = random_next(&end->random) % 4;
    end->omits_close_notify = way == 0;
    if (!end->omits_close_notify)
        tls_stream_seal_close_notify(end->tls);
    end->owes_fin = way != 1;
    end->finished = true;
    flush_records(end, 0);
}

void end_finish(struct end *end) {
    if (end->tls && !end->finished)
        finish_records(end);
    else if (end->open && !end->tls && shutdown(end->fd, SHUT_WR) == 0)
        end->finished = true;
}

static void note_leaving(struct end *end) {
    int unacknowledged = 0;
    ioctl(end->fd, SIOCOUTQ, &unacknowledged);
    if (end->tls) {
        /* A record that lacks its last byte yields none of its data. */
        unacknowledged += (int)tls_stream_queued(end->tls);
        unacknowledged += unacknowledged > 0 ? RECORD_DATA_MAX : 0;
        tls_stream_free(take_pointer(end->tls));
    }
    end->acknowledged = end->sent.offset - MIN(end->sent.offset, (uint64_t)unacknowledged);
    end->left_at = now_seconds();
    end->open = false;
}

/* The kernel turns this into a reset if input is unread, or if more arrives. */
void end_close(struct end *end) {
    if (!end->open)
        return;
    /* A FIN inside a record is a cut. One between two would pass for the end, so none is sent. */
    flush_records(end, 1);
    const size_t unsent = end->tls ? tls_stream_queued(end->tls) : 0;
    end->omits_close_notify |= end->tls && !end->finished;
    end->finished = unsent == 0 && (end->finished || !end->saw_reset);
    note_leaving(end);
    if (unsent > 1)
        abort_connection(end->fd);
    else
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
    struct end *peer = end->peer;
    for (end_read(end, SIZE_MAX); is_behind(end); end_read(end, SIZE_MAX)) {
        flush_records(peer, 0);
        struct pollfd wanted[] = {
            {.fd = end->fd, .events = POLLIN},
            {.fd = has_queued_records(peer) ? peer->fd : -1, .events = POLLOUT}};
        check(end, poll(wanted, 2, PATIENCE_SECONDS * 1000) > 0, "its stream stall");
    }
}
