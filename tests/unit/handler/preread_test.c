#include "unit/connection/one_worker.h"

Test(preread, a_dribbled_header_is_cut_at_the_handshake_timeout) {
    start_listener("mode: echo, accept_proxy: [127.0.0.1], timeouts: {handshake: 3s}");
    const int client = open_unix_client();
    for (const char *letter = "PRO"; *letter; letter++) {
        cr_assert(newest());
        put_text(client, (char[]){*letter, '\0'});
        let_pass(SECOND);
    }
    cr_expect(count(CLOSED_HANDSHAKE_TIMEOUT) == 1 && worker->buffers.bytes_held == 0);
}
