#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define WORD_MAX 64

size_t text_decode(const char *text, size_t length, uint32_t *character) {
    static const uint32_t smallest[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    const uint8_t *bytes = (const uint8_t *)text;
    *character = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    const size_t size = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
    if (bytes[0] < 0xc0 || bytes[0] > 0xf4 || size > length)
        return 0;
    *character &= 0x7fu >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        *character = *character << 6 | (bytes[i] & 0x3f);
    }
    const bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
    return *character < smallest[size] || *character > 0x10ffff || surrogate ? 0 : size;
}

bool text_is_control(uint32_t character) {
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) || character == 0x61c ||
           character == 0x200e || character == 0x200f ||   /* direction marks */
           (character >= 0x2028 && character <= 0x202e) || /* line breaks, embeddings, overrides */
           (character >= 0x2066 && character <= 0x2069);   /* isolates */
}

bool text_is_space(uint32_t character) {
    return character == ' ' || character == 0xa0 || character == 0x1680 ||
           (character >= 0x2000 && character <= 0x200b) || character == 0x202f ||
           character == 0x205f || character == 0x3000 || character == 0xfeff;
}

size_t text_printable_length(const char *text, size_t length) {
    size_t done = 0;
    while (done < length) {
        uint32_t character;
        const size_t size = text_decode(text + done, length - done, &character);
        if (size == 0 || text_is_control(character))
            break;
        done += size;
    }
    return done;
}

void text_escape(struct buffer *out, const char *text, size_t length) {
    for (size_t done = 0; done < length;) {
        const size_t printable = text_printable_length(text + done, length - done);
        buffer_append(out, text + done, printable);
        done += printable;
        if (done < length)
            buffer_printf(out, "\\x%02x", (uint8_t)text[done++]);
    }
}

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many insertions, deletions, changes and swaps of neighbours turn one word into the other. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length) {
    uint8_t cost[WORD_MAX + 1][WORD_MAX + 1];
    for (size_t j = 0; j <= b_length; j++)
        cost[0][j] = (uint8_t)j;
    for (size_t i = 1; i <= a_length; i++) {
        cost[i][0] = (uint8_t)i;
        for (size_t j = 1; j <= b_length; j++) {
            int best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    }
    return cost[a_length][b_length];
}

const char *text_nearest(const char *word, const char *const *candidates, size_t count) {
    const size_t length = strlen(word);
    const char *nearest = NULL;
    size_t too_far = MIN(MAX(length / 3, 1), 3) + 1;
    for (size_t i = 0; i < count && length <= WORD_MAX; i++) {
        const size_t other = strlen(candidates[i]);
        if (other > WORD_MAX || other >= length + too_far || length >= other + too_far)
            continue;
        const size_t distance = edit_distance(word, length, candidates[i], other);
        if (distance < too_far) {
            too_far = distance;
            nearest = candidates[i];
        }
    }
    return nearest;
}
