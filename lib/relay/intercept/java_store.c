/* Writes the JKS format, which every release of Java reads: a count, entries, and a digest. */
#include "relay/intercept/java_store.h"

#include "common/base/base64.h"
#include "relay/intercept/libraries.h"

#include <ctype.h>
#include <endian.h>

#define MAGIC 0xfeedfeedU
enum { VERSION = 2, TRUSTED_CERTIFICATE = 2, DIGEST_SIZE = 20 };

static void add_number(struct buf *out, uint32_t number)
{
    uint32_t spelt = htobe32(number);
    buf_add(out, &spelt, sizeof spelt);
}

static void add_text(struct buf *out, const char *text)
{
    uint16_t length = htobe16((uint16_t)strlen(text));
    buf_add(out, &length, sizeof length);
    buf_puts(out, text);
}

/* `text` is what follows a BEGIN line. Returns false for a damaged certificate, which is left out.
 */
static bool add_entry(const char *text, uint32_t number, struct buf *out)
{
    cleanup_buf struct buf letters = {0};
    cleanup_buf struct buf certificate = {0};
    const uint64_t no_date = 0;
    char alias[16];
    for (; *text && *text != '-'; text++)
        if (!isspace((unsigned char)*text))
            buf_add(&letters, text, 1);
    if (base64_decode(buf_text(&letters), letters.length, &certificate, NULL) < 0)
        return false;
    snprintf(alias, sizeof alias, "root%u", number);
    add_number(out, TRUSTED_CERTIFICATE);
    add_text(out, alias);
    buf_add(out, &no_date, sizeof no_date);
    add_text(out, "X.509");
    add_number(out, (uint32_t)certificate.length);
    buf_add(out, buf_text(&certificate), certificate.length);
    return true;
}

/* The digest is of the password in UTF-16, a fixed phrase, and the store. */
static int add_digest(struct buf *store)
{
    static const char start[] = "\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite";
    cleanup_buf struct buf digested = {0};
    uint8_t digest[DIGEST_SIZE];
    buf_add(&digested, start, sizeof start - 1);
    buf_add(&digested, buf_text(store), store->length);
    if (digested.failed)
        return fail_with(ENOMEM);
    if (tls_library.gnutls_hash_fast(GNUTLS_DIG_SHA1, digested.data, digested.length, digest) < 0)
        return fail_with(EIO);
    buf_add(store, digest, sizeof digest);
    return 0;
}

int java_store_write(const char *pem, struct buf *out)
{
    static const char begin[] = "-----BEGIN CERTIFICATE-----";
    cleanup_buf struct buf entries = {0};
    uint32_t count = 0;
    for (const char *at = strstr(pem, begin); at; at = strstr(at + 1, begin))
        if (add_entry(at + strlen(begin), count, &entries))
            count++;
    add_number(out, MAGIC);
    add_number(out, VERSION);
    add_number(out, count);
    buf_add(out, buf_text(&entries), entries.length);
    if (entries.failed)
        return fail_with(ENOMEM);
    return add_digest(out);
}
