#include "tls/certificate_bundle.h"

#include <endian.h>
#include <openssl/ssl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "base/memory.h"
#include "tls/certificate_name.h"

/* More would swell each handshake. A client that is told of none shows what it has. */
#define NAMED_AUTHORITIES_MAX 32

enum {
    TAG_CERTIFICATES = 1,
    TAG_INDEX = 2,
    TAG_COUNT = 3,
    TAG_DIGEST = 4,
};

/* What the index finds a certificate by. Each seeds the hash. */
enum index_kind {
    BY_NAME = 1, /* the empty name has those for clients that ask for no known one */
    BY_PATH = 2,
    BY_SUBJECT = 3,
};

/* Little-endian, and sorted by hash and then by number. */
struct __attribute__((packed)) index_row {
    uint64_t hash;
    uint32_t number;
    uint32_t offset; /* of its field among the certificates */
};

struct certificate_bundle {
    _Atomic size_t references;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    size_t count;

    pthread_mutex_t lock; /* for the rest */
    struct buffer own;    /* empty while the bytes are borrowed */
    struct state_record bytes;
    struct parsed_certificate *parsed; /* by number; each is made on first use */
};

struct rows {
    const struct index_row *first, *end;
};

static uint64_t hash_text(enum index_kind kind, const char *text) {
    return XXH3_64bits_withSeed(text, strlen(text), kind);
}

/* Names that differ only in case or string type are the same, and OpenSSL's hash knows that. */
static uint64_t hash_subject(const X509_NAME *subject) {
    return (uint64_t)BY_SUBJECT << 32 | X509_NAME_hash_ex(subject, NULL, NULL, NULL);
}

/* Returns the row of the certificate that is written next, without its hash. */
static struct index_row next_row(struct bundle_builder *builder) {
    if (builder->count == 0)
        builder->begun = state_begin(&builder->writer, TAG_CERTIFICATES);
    return (struct index_row){.number = htole32(builder->count++),
                              .offset = htole32(builder->writer.out.length - builder->begun)};
}

static void add_row(struct bundle_builder *builder, struct index_row row, uint64_t hash) {
    row.hash = htole64(hash);
    buffer_append(&builder->index, &row, sizeof row);
}

void bundle_builder_add(struct bundle_builder *builder, struct state_record certificate) {
    const struct index_row row = next_row(builder);
    state_put_bytes(&builder->writer, BUNDLE_CERTIFICATE, certificate.data, certificate.length);
    add_row(builder, row, hash_text(BY_PATH, certificate_path(certificate)));
    uint64_t names = 0;
    state_for_each (name, certificate, CERTIFICATE_NAME) {
        const uint64_t hash = hash_text(BY_NAME, state_text(name) ?: "");
        add_row(builder, row, hash);
        names += hash;
    }
    if (builder->count == 1)
        builder->first_names = names;
    if (names == builder->first_names)
        add_row(builder, row, hash_text(BY_NAME, ""));
}

void bundle_builder_add_authority(struct bundle_builder *builder, X509 *authority) {
    add_row(builder, next_row(builder), hash_subject(X509_get_subject_name(authority)));
    const size_t record = state_begin(&builder->writer, BUNDLE_CERTIFICATE);
    certificate_write_authority(authority, &builder->writer);
    state_end(&builder->writer, record);
}

static int compare_rows(const void *left, const void *right) {
    const struct index_row *a = left, *b = right;
    if (a->hash != b->hash)
        return le64toh(a->hash) < le64toh(b->hash) ? -1 : 1;
    return (int)le32toh(a->number) - (int)le32toh(b->number);
}

struct certificate_bundle *bundle_builder_finish(struct bundle_builder *builder,
                                                 struct certificate_bundle *previous) {
    struct state_writer *writer = &builder->writer;
    uint8_t digest[SHA256_DIGEST_LENGTH];
    state_end(writer, builder->begun);
    if (builder->index.failed || writer->out.failed ||
        !SHA256((const uint8_t *)writer->out.data, writer->out.length, digest))
        return NULL;
    if (previous && certificate_bundle_all(previous).data &&
        memcmp(previous->digest, digest, sizeof digest) == 0)
        return certificate_bundle_get(previous);
    qsort(builder->index.data, builder->index.length / sizeof(struct index_row),
          sizeof(struct index_row), compare_rows);
    state_put_bytes(writer, TAG_INDEX, builder->index.data, builder->index.length);
    state_put_number(writer, TAG_COUNT, builder->count);
    state_put_bytes(writer, TAG_DIGEST, digest, sizeof digest);
    struct certificate_bundle *bundle =
        writer->out.failed ? NULL
                           : certificate_bundle_borrow(
                                 (struct state_record){writer->out.data, writer->out.length});
    if (bundle) {
        bundle->own = writer->out;
        writer->out = (struct buffer){0};
    }
    return bundle;
}

void bundle_builder_free(struct bundle_builder *builder) {
    secret_buffer_free(&builder->writer.out);
    buffer_free(&builder->index);
}

static struct rows all_rows(struct state_record bytes) {
    const struct state_record index = state_find(bytes, TAG_INDEX);
    const struct index_row *first = (const void *)(index.data ?: "");
    return (struct rows){first, first + index.length / sizeof *first};
}

struct certificate_bundle *certificate_bundle_borrow(struct state_record bytes) {
    struct certificate_bundle *bundle = malloc(sizeof *bundle);
    if (!bundle)
        return NULL;
    const struct rows rows = all_rows(bytes);
    const struct state_record digest = state_find(bytes, TAG_DIGEST);
    *bundle = (struct certificate_bundle){
        .references = 1,
        .count = MIN(state_number(state_find(bytes, TAG_COUNT)), (size_t)(rows.end - rows.first)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .bytes = bytes};
    if (digest.length == sizeof bundle->digest)
        memcpy(bundle->digest, digest.data, digest.length);
    return bundle;
}

struct certificate_bundle *certificate_bundle_get(struct certificate_bundle *bundle) {
    if (bundle)
        bundle->references++;
    return bundle;
}

void certificate_bundle_put(struct certificate_bundle **pointer) {
    struct certificate_bundle *bundle = take_pointer(*pointer);
    if (!bundle || --bundle->references > 0)
        return;
    for (size_t i = 0; bundle->parsed && i < bundle->count; i++)
        parsed_certificate_free(&bundle->parsed[i]);
    free(bundle->parsed);
    secret_buffer_free(&bundle->own);
    free(bundle);
}

/* Handshakes must not wait for the copy, so it is made outside the bundle's own lock. */
struct state_record certificate_bundle_detach(struct certificate_bundle *bundle) {
    static pthread_mutex_t copying = PTHREAD_MUTEX_INITIALIZER;
    if (!bundle)
        return (struct state_record){0};
    pthread_mutex_lock(&copying);
    if (bundle->bytes.data != bundle->own.data) {
        buffer_append(&bundle->own, bundle->bytes.data, bundle->bytes.length);
        pthread_mutex_lock(&bundle->lock);
        bundle->bytes = (struct state_record){bundle->own.data, bundle->own.length};
        pthread_mutex_unlock(&bundle->lock);
    }
    pthread_mutex_unlock(&copying);
    return bundle->bytes;
}

struct state_record certificate_bundle_all(struct certificate_bundle *bundle) {
    return state_find(certificate_bundle_detach(bundle), TAG_CERTIFICATES);
}

static struct rows find_rows(struct state_record bytes, uint64_t hash) {
    const struct rows all = all_rows(bytes);
    struct rows found = all;
    while (found.first < found.end) {
        const struct index_row *middle = found.first + (found.end - found.first) / 2;
        if (le64toh(middle->hash) < hash)
            found.first = middle + 1;
        else
            found.end = middle;
    }
    while (found.end < all.end && le64toh(found.end->hash) == hash)
        found.end++;
    return found;
}

static struct state_record certificate_at(struct state_record bytes, const struct index_row *row) {
    const struct state_record all = state_find(bytes, TAG_CERTIFICATES);
    const size_t offset = le32toh(row->offset);
    if (offset >= all.length)
        return (struct state_record){0};
    return state_find((struct state_record){all.data + offset, all.length - offset},
                      BUNDLE_CERTIFICATE);
}

struct state_record certificate_bundle_find(struct certificate_bundle *bundle, const char *path) {
    const struct state_record bytes = certificate_bundle_detach(bundle);
    const struct rows rows = find_rows(bytes, hash_text(BY_PATH, path));
    return rows.first < rows.end ? certificate_at(bytes, rows.first) : (struct state_record){0};
}

/* Needs the lock. Returns NULL when out of memory. */
static const struct parsed_certificate *parsed_at(struct certificate_bundle *bundle,
                                                  const struct index_row *row) {
    if (!bundle->parsed)
        bundle->parsed = alloc_array(bundle->count, sizeof *bundle->parsed);
    if (!bundle->parsed || le32toh(row->number) >= bundle->count)
        return NULL;
    struct parsed_certificate *parsed = &bundle->parsed[le32toh(row->number)];
    return parsed->leaf || certificate_parse(certificate_at(bundle->bytes, row), parsed) == 0
               ? parsed
               : NULL;
}

static struct rows find_by_name(struct state_record bytes, const char *name) {
    struct rows rows = find_rows(bytes, hash_text(BY_NAME, name));
    const char *parent = strchr(name, '.');
    if (rows.first == rows.end && parent) {
        char wildcard[CERTIFICATE_NAME_SIZE + 1];
        snprintf(wildcard, sizeof wildcard, "*%s", parent);
        rows = find_rows(bytes, hash_text(BY_NAME, wildcard));
    }
    return rows.first < rows.end ? rows : find_rows(bytes, hash_text(BY_NAME, ""));
}

/* Of each key type, the one that lasts longest. Those that are not valid serve only if none is. */
static void choose(struct state_record bytes, struct rows rows,
                   const struct index_row *chosen[static KEY_TYPES]) {
    bool has_valid = false;
    for (const struct index_row *row = rows.first; row < rows.end && !has_valid; row++)
        has_valid = certificate_judge(certificate_at(bytes, row), USE_SERVER, NULL) == 0;
    for (const struct index_row *row = rows.first; row < rows.end; row++) {
        const struct state_record certificate = certificate_at(bytes, row);
        const struct index_row **best = &chosen[certificate_key_type(certificate)];
        if (has_valid && certificate_judge(certificate, USE_SERVER, NULL) < 0)
            continue;
        if (!*best ||
            certificate_expiry(certificate) > certificate_expiry(certificate_at(bytes, *best)))
            *best = row;
    }
}

bool certificate_bundle_present(struct certificate_bundle *bundle, const char *name, SSL *tls) {
    if (!bundle)
        return false;
    const struct index_row *chosen[KEY_TYPES] = {0};
    const struct parsed_certificate *parsed[KEY_TYPES];
    pthread_mutex_lock(&bundle->lock);
    choose(bundle->bytes, find_by_name(bundle->bytes, name), chosen);
    for (size_t type = 0; type < KEY_TYPES; type++)
        parsed[type] = chosen[type] ? parsed_at(bundle, chosen[type]) : NULL;
    pthread_mutex_unlock(&bundle->lock);
    bool has_any = false;
    for (size_t type = 0; type < KEY_TYPES; type++)
        has_any |= parsed[type] && SSL_use_cert_and_key(tls, parsed[type]->leaf, parsed[type]->key,
                                                        parsed[type]->issuers, 1) == 1;
    return has_any;
}

/* Those with this subject, or all. */
static int collect(struct certificate_bundle *bundle, const X509_NAME *subject,
                   STACK_OF(X509) * found) {
    const uint64_t hash = subject ? hash_subject(subject) : 0;
    bool ok = true;
    pthread_mutex_lock(&bundle->lock);
    const struct rows rows = subject ? find_rows(bundle->bytes, hash) : all_rows(bundle->bytes);
    for (const struct index_row *row = rows.first; ok && row < rows.end; row++) {
        const struct parsed_certificate *parsed = parsed_at(bundle, row);
        ok = parsed && X509_add_cert(found, parsed->leaf, X509_ADD_FLAG_NO_DUP);
    }
    pthread_mutex_unlock(&bundle->lock);
    return ok ? 0 : -ENOMEM;
}

int certificate_bundle_find_authorities(struct certificate_bundle *bundle, const X509_NAME *subject,
                                        STACK_OF(X509) * found) {
    return bundle ? collect(bundle, subject, found) : 0;
}

bool certificate_bundle_name_authorities(struct certificate_bundle *bundle, SSL *tls) {
    if (!bundle || bundle->count > NAMED_AUTHORITIES_MAX)
        return true;
    SSL_set_client_CA_list(tls, NULL); /* this may be the client's second hello */
    STACK_OF(X509) *all = sk_X509_new_null();
    bool ok = all && collect(bundle, NULL, all) == 0;
    for (int i = 0; ok && i < sk_X509_num(all); i++)
        ok = SSL_add_client_CA(tls, sk_X509_value(all, i));
    sk_X509_free(all);
    return ok;
}

const uint8_t *certificate_bundle_digest(const struct certificate_bundle *bundle) {
    static const uint8_t none[SHA256_DIGEST_LENGTH];
    return bundle ? bundle->digest : none;
}
