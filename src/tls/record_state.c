/* A record layer in the upgrade state. */
#include <errno.h>
#include <string.h>

#include "tls/record.h"

/* What the smallest max_fragment_length leaves in TLS 1.3. */
#define SMALLEST_CONTENT_MAX 511

enum {
    TAG_READ_KEYS = 1,
    TAG_WRITE_KEYS = 2,
    TAG_PARTIAL = 3,
};

#define OBJECT struct tls_keys
static const struct state_field key_fields[] = {
    STATE_BYTES(1, secret), STATE_BYTES(2, key), STATE_BYTES(3, iv), STATE_NUMBER(4, sequence), {0},
};
#undef OBJECT

#define OBJECT struct tls_record_layer
static const struct state_field layer_fields[] = {
    STATE_ENUM(4, cipher, AEAD_CIPHERS - 1),
    STATE_FLAG(5, is_tls13),
    STATE_FLAG(6, is_server),
    STATE_ENUM(7, content_max, TLS_CONTENT_MAX),
    STATE_ENUM(8, input, TLS_INPUT_REFUSED),
    STATE_NUMBER(9, alert),
    STATE_FLAG(10, output_ended),
    STATE_FLAG(11, owes_reply),
    STATE_NUMBER(12, message_type),
    STATE_ENUM(13, message_begun, TLS_MESSAGE_HEADER),
    STATE_NUMBER(14, message_left),
    STATE_TIME(15, paid_until),
    {0},
};
#undef OBJECT

static void save_keys(const struct tls_keys *keys, struct state_writer *writer, uint8_t tag) {
    const size_t begun = state_begin(writer, tag);
    state_put_fields(writer, key_fields, writer->is_rehearsal ? &(struct tls_keys){0} : keys);
    state_end(writer, begun);
}

void tls_record_save(const struct tls_record_layer *layer, struct state_writer *writer,
                     uint8_t tag) {
    const size_t begun = state_begin(writer, tag);
    save_keys(&layer->read, writer, TAG_READ_KEYS);
    save_keys(&layer->write, writer, TAG_WRITE_KEYS);
    if (layer->partial_length > 0 && !writer->is_rehearsal)
        state_put_bytes(writer, TAG_PARTIAL, layer->partial, layer->partial_length);
    state_put_fields(writer, layer_fields, layer);
    state_end(writer, begun);
}

/* No field has a default: a blank key or a sequence number of 0 would be worse than a failure. */
static bool restore_keys(struct tls_keys *keys, struct state_record record) {
    for (const struct state_field *field = key_fields; field->tag; field++) {
        const struct state_record value = state_find(record, field->tag);
        if (!value.data || (field->type == SAVED_BYTES && value.length != field->size))
            return false;
    }
    return state_get_fields(record, key_fields, keys) == 0;
}

static int restore_partial(struct tls_record_layer *layer, struct state_record partial) {
    if (partial.length == 0)
        return 0;
    const size_t whole = tls_record_known_length((const uint8_t *)partial.data, partial.length);
    if (partial.length >= whole || whole > TLS_RECORD_MAX)
        return -EBADMSG;
    layer->partial = malloc(partial.length);
    if (!layer->partial)
        return -ENOMEM;
    memcpy(layer->partial, partial.data, partial.length);
    layer->partial_length = (uint16_t)partial.length;
    return 0;
}

int tls_record_restore(struct tls_record_layer *layer, struct state_record record) {
    *layer = (struct tls_record_layer){0};
    const bool is_valid = state_get_fields(record, layer_fields, layer) == 0 &&
                          layer->content_max >= SMALLEST_CONTENT_MAX &&
                          restore_keys(&layer->read, state_find(record, TAG_READ_KEYS)) &&
                          restore_keys(&layer->write, state_find(record, TAG_WRITE_KEYS));
    const int result =
        is_valid ? restore_partial(layer, state_find(record, TAG_PARTIAL)) : -EBADMSG;
    if (result < 0)
        tls_record_free(layer);
    return result;
}
