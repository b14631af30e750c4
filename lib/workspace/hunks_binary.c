/* Git's binary hunks: a zlib stream (RFC 1950, stored blocks) in base 85, and SHA-1 blob names. */
#include "workspace/hunks.h"

#include <endian.h>

enum { STORED_MAX = 65535, LINE_BYTES = 52, ADLER_MODULUS = 65521 };

static void wrap_in_zlib(struct buf *out, const struct buf *contents)
{
    uint32_t low = 1, high = 0;
    size_t at = 0;
    buf_add(out, "\x78\x01", 2);
    do {
        size_t size = smaller(STORED_MAX, contents->length - at);
        uint16_t lengths[] = {htole16((uint16_t)size), htole16((uint16_t)~size)};
        buf_add(out, at + size == contents->length ? "\1" : "\0", 1);
        buf_add(out, lengths, sizeof lengths);
        buf_add(out, buf_text(contents) + at, size);
        at += size;
    } while (at < contents->length);
    for (at = 0; at < contents->length; at++) {
        low = (low + (unsigned char)contents->data[at]) % ADLER_MODULUS;
        high = (high + low) % ADLER_MODULUS;
    }
    buf_add(out, &(uint32_t){htobe32(high << 16 | low)}, 4);
}

void hunks_binary(struct buf *out, const struct buf *contents)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    cleanup_buf struct buf stream = {0};
    wrap_in_zlib(&stream, contents);
    out->failed |= stream.failed;
    buf_printf(out, "GIT binary patch\nliteral %zu\n", contents->length);
    for (size_t at = 0; at < stream.length; at += LINE_BYTES) {
        size_t size = smaller(LINE_BYTES, stream.length - at);
        buf_add(out, &digits[9 + size], 1);
        for (size_t done = 0; done < size; done += 4) {
            uint32_t word = 0;
            char five[5];
            memcpy(&word, stream.data + at + done, smaller(4, size - done));
            word = be32toh(word);
            for (int i = 4; i >= 0; i--, word /= 85)
                five[i] = digits[word % 85];
            buf_add(out, five, sizeof five);
        }
        buf_puts(out, "\n");
    }
    buf_puts(out, "\n");
}

static uint32_t rotate_left(uint32_t word, int by)
{
    return word << by | word >> (32 - by);
}

static void sha1_block(uint32_t state[5], const char *block)
{
    static const uint32_t constants[] = {0x5a827999, 0x6ed9eba1, 0x8f1bbcdc, 0xca62c1d6};
    uint32_t w[80], v[5];
    memcpy(w, block, 64);
    memcpy(v, state, sizeof v);
    for (int t = 0; t < 80; t++) {
        w[t] = t < 16 ? be32toh(w[t]) : rotate_left(w[t - 3] ^ w[t - 8] ^ w[t - 14] ^ w[t - 16], 1);
        uint32_t mixed = t / 20 == 0   ? (v[1] & v[2]) | (~v[1] & v[3])
                         : t / 20 == 2 ? (v[1] & v[2]) | (v[1] & v[3]) | (v[2] & v[3])
                                       : v[1] ^ v[2] ^ v[3];
        uint32_t next = rotate_left(v[0], 5) + mixed + v[4] + constants[t / 20] + w[t];
        v[4] = v[3], v[3] = v[2], v[2] = rotate_left(v[1], 30), v[1] = v[0], v[0] = next;
    }
    for (int i = 0; i < 5; i++)
        state[i] += v[i];
}

void hunks_blob_name(struct buf *out, const struct buf *contents)
{
    uint32_t state[] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0};
    static const char padding[64] = {(char)0x80};
    cleanup_buf struct buf blob = {0};
    buf_printf(&blob, "blob %zu%c", contents->length, '\0');
    buf_add(&blob, contents->data, contents->length);
    uint64_t bits = htobe64((uint64_t)blob.length * 8);
    buf_add(&blob, padding, 64 - (blob.length + sizeof bits) % 64);
    buf_add(&blob, &bits, sizeof bits);
    out->failed |= blob.failed;
    for (size_t at = 0; !blob.failed && at < blob.length; at += 64)
        sha1_block(state, blob.data + at);
    for (size_t i = 0; i < COUNT(state); i++)
        buf_printf(out, "%08x", state[i]);
}
