/* Git's binary hunks: a zlib stream (RFC 1950, stored blocks) in base 85, and SHA-1 blob names. */
#include "caller/changes/hunks.h"

#include <endian.h>

enum { STORED_MAX = 65535, LINE_BYTES = 52, ADLER_MODULUS = 65521 };

struct base85 {
    struct printer *out;
    char bytes[LINE_BYTES]; /* For the next line. */
    size_t count;
};

static void print_line(struct base85 *encoder)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    /* The first letter gives the count: A to Z, then a to z. */
    char line[1 + LINE_BYTES / 4 * 5] = {digits[9 + encoder->count]};
    size_t length = 1;
    for (size_t done = 0; done < encoder->count; done += 4) {
        uint32_t word = 0;
        memcpy(&word, encoder->bytes + done, smaller(4, encoder->count - done));
        word = be32toh(word);
        for (size_t i = 5; i-- > 0; word /= 85)
            line[length + i] = digits[word % 85];
        length += 5;
    }
    printer_line(encoder->out, "", line, length);
    encoder->count = 0;
}

static void encode(struct base85 *encoder, const void *data, size_t size)
{
    for (size_t at = 0; at < size;) {
        if (encoder->count == LINE_BYTES)
            print_line(encoder);
        size_t taken = smaller(LINE_BYTES - encoder->count, size - at);
        memcpy(encoder->bytes + encoder->count, (const char *)data + at, taken);
        encoder->count += taken;
        at += taken;
    }
}

static uint32_t adler32(const struct buf *contents)
{
    uint32_t low = 1, high = 0;
    for (size_t at = 0; at < contents->length; at++) {
        low = (low + (unsigned char)contents->data[at]) % ADLER_MODULUS;
        high = (high + low) % ADLER_MODULUS;
    }
    return high << 16 | low;
}

void hunks_binary(struct printer *out, const struct buf *contents)
{
    struct base85 encoder = {.out = out};
    size_t at = 0;
    printer_format(out, "GIT binary patch");
    printer_format(out, "literal %zu", contents->length);
    encode(&encoder, "\x78\x01", 2);
    do {
        size_t size = smaller(STORED_MAX, contents->length - at);
        uint16_t lengths[] = {htole16((uint16_t)size), htole16((uint16_t)~size)};
        encode(&encoder, at + size == contents->length ? "\1" : "\0", 1);
        encode(&encoder, lengths, sizeof lengths);
        encode(&encoder, buf_text(contents) + at, size);
        at += size;
    } while (at < contents->length && !out->code);
    encode(&encoder, &(uint32_t){htobe32(adler32(contents))}, 4);
    print_line(&encoder);
    printer_line(out, "", "", 0);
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

struct sha1 {
    uint32_t state[5];
    uint64_t length;
    char block[64];
};

static void sha1_add(struct sha1 *hash, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at++) {
        hash->block[hash->length++ % 64] = ((const char *)data)[at];
        if (hash->length % 64 == 0)
            sha1_block(hash->state, hash->block);
    }
}

void hunks_blob_name(struct buf *out, const struct buf *contents)
{
    static const char padding[64] = {(char)0x80};
    struct sha1 hash = {.state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    char header[32];
    snprintf(header, sizeof header, "blob %zu", contents->length);
    sha1_add(&hash, header, strlen(header) + 1);
    sha1_add(&hash, contents->data, contents->length);
    uint64_t bits = htobe64(hash.length * 8);
    sha1_add(&hash, padding, 64 - (hash.length + sizeof bits) % 64);
    sha1_add(&hash, &bits, sizeof bits);
    for (size_t i = 0; i < COUNT(hash.state); i++)
        buf_printf(out, "%08x", hash.state[i]);
}
