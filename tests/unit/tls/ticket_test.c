/* Ticket keys rotate, and a ticket ends with its key or its client's chain. */
#include "tls/ticket.h"

#include <criterion/criterion.h>
#include <openssl/ssl.h>

#include "support/certificates.h"
#include "support/scratch.h"
#include "tls/context.h"

static struct listener_config listener = {.name = "front", .tls.certificate_count = 1};
static struct certificate_source *sources;
static struct tls_context *context;
static SSL_CTX *client_context;
static SSL_SESSION *sessions[8];
static int expiring_link = -1;

TestSuite(ticket, .fini = scratch_remove);

static void start(const char *client_ca) {
    static const char *path;
    path = certificate_issue("server")->path;
    listener.tls.certificate = &path;
    listener.tls.client_ca = client_ca;
    context = tls_context_for_listener(&listener, &sources);
    hash_for_each (source, sources)
        cr_assert_eq(
            certificate_source_load(source, &(struct certificate_loader){0}, &(struct buffer){0}),
            0);
    client_context = SSL_CTX_new(TLS_client_method());
}

/* Stands in for the passing of time: that link of the chain expires once it is verified. */
static void backdate_client(const SSL *tls, int where, int value) {
    (void)where, (void)value;
    X509 *link = sk_X509_value(SSL_get0_verified_chain(tls), expiring_link);
    if (link)
        X509_gmtime_adj(X509_getm_notAfter(link), -60);
}

/* Offers `offered`, if any, and returns whether it was resumed. `issued` may be NULL. */
static bool shake_hands(SSL_SESSION *offered, SSL_SESSION **issued) {
    SSL *server = tls_accept_new(context, NULL), *client = SSL_new(client_context);
    BIO *near, *far;
    cr_assert(BIO_new_bio_pair(&near, 0, &far, 0));
    SSL_set_bio(client, near, near);
    SSL_set_bio(server, far, far);
    SSL_SESSION *copy = offered ? SSL_SESSION_dup(offered) : NULL; /* a use spoils it */
    SSL_set_session(client, copy);
    SSL_SESSION_free(copy);
    SSL_set_info_callback(server, backdate_client);
    SSL_set_connect_state(client);
    for (int flight = 0; flight < 3; flight++) {
        SSL_read(client, &(char){0}, 1);
        SSL_do_handshake(server);
    }
    const bool is_resumed = SSL_session_reused(server);
    SSL_shutdown(client);
    if (issued)
        *issued = SSL_get1_session(client);
    SSL_free(client);
    SSL_free(server);
    return is_resumed;
}

static size_t count_keys(void) {
    cleanup(state_writer_free) struct state_writer writer = {.fd = -1};
    ticket_keys_save(&writer);
    size_t count = 0;
    state_for_each (key, ((struct state_record){writer.out.data, writer.out.length}),
                    STATE_TICKET_KEY)
        count++;
    return count;
}

Test(ticket, a_key_seals_for_an_hour_opens_for_two_more_and_is_erased) {
    start(NULL);
    cr_assert_not(shake_hands(NULL, &sessions[0]));
    const nanos began = clock_now();
    for (size_t hour = 1; hour <= 2; hour++) {
        ticket_keys_advance(began + (nanos)hour * HOUR);
        cr_expect(shake_hands(sessions[0], &sessions[hour]));
        cr_expect_eq(count_keys(), hour + 1);
    }
    ticket_keys_advance(began + 3 * HOUR);
    cr_expect_eq(count_keys(), 2);
    cr_expect_not(shake_hands(sessions[0], NULL));
    cr_expect(shake_hands(sessions[1], NULL));
    ticket_keys_advance(began + 6 * HOUR);
    cr_expect_eq(count_keys(), 0);
}

Test(ticket, it_does_not_outlast_the_clients_certificate_or_its_issuer) {
    const struct test_certificate *ca = authority_make("ca"), *client = certificate_issue("c", ca);
    start(ca->path);
    cr_assert(SSL_CTX_use_cert_and_key(client_context, client->x509, client->private_key, NULL, 1));
    shake_hands(NULL, &sessions[0]);
    cr_expect(shake_hands(sessions[0], &sessions[1]));
    cr_expect(shake_hands(sessions[1], NULL));
    for (int link = 0; link < 2; link++) {
        expiring_link = link;
        shake_hands(NULL, &sessions[2 + link]);
        expiring_link = -1;
        cr_assert(SSL_SESSION_has_ticket(sessions[2 + link]));
        cr_expect_not(shake_hands(sessions[2 + link], NULL), "link %d", link);
    }
}
