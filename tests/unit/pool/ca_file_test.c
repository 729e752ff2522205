#include "pool/ca_file.h"

#include <errno.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>

#include "support/scratch.h"
#include "unit/saving.h"
#include "unit/simulation.h"

static struct ca_file *table;

TestSuite(ca_file, .init = simulation_start, .fini = scratch_remove);

static const char *write_certificate(void) {
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    X509 *certificate = X509_new();
    X509_gmtime_adj(X509_getm_notBefore(certificate), 0);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 60);
    cr_assert(X509_set_pubkey(certificate, key) && X509_sign(certificate, key, NULL));
    const char *path = scratch_path("ca.pem");
    BIO *file = BIO_new_file(path, "w");
    cr_assert(PEM_write_bio_X509(file, certificate));
    BIO_free(file);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return path;
}

Test(ca_file, a_path_is_read_once_and_outlasts_the_table) {
    const char *path = write_certificate();
    struct ca_file *file = ca_file_get(ca_files_add(&table, path));
    cr_assert_eq(ca_file_load(file, NULL), 0);
    const SSL_CTX *context = file->context;
    unlink(path);
    cr_expect(ca_files_add(&table, path) == file && ca_files_add(&table, NULL) != file);
    ca_files_clear(&table);
    cr_expect(ca_file_load(file, NULL) == 0 && file->context == context && file->references == 1);
    ca_file_put(file);
}

Test(ca_file, a_missing_file_and_one_without_certificates_are_refused) {
    cr_expect_eq(ca_file_load(ca_files_add(&table, scratch_path("missing")), NULL), -ENOENT);
    const char *path = file_write(scratch_path("text"), "no certificate");
    cr_expect_eq(ca_file_load(ca_files_add(&table, path), NULL), -EINVAL);
}

Test(ca_file, a_restored_one_is_parsed_off_the_loop_without_its_file) {
    static struct state_writer writer = {.fd = -1};
    static struct blocking *threads;
    struct state_reader reader;
    const char *path = write_certificate();
    cr_assert_eq(ca_file_load(ca_files_add(&table, path), NULL), 0);
    ca_file_save(table, &writer);
    ca_files_clear(&table);
    unlink(path);
    read_back(&writer, &reader);
    cr_assert(ca_files_restore(&table, &reader) == 0 && !table->context);
    threads = blocking_new("files", 1);
    turn_until(!ca_file_is_loading(table, threads, simulated_loop));
    cr_assert(table->context);
    cr_expect_eq(SSL_CTX_get_verify_mode(table->context), SSL_VERIFY_PEER);
}
