/* Lists the spellings of each secret, and searches for them. */
#include "relay/intercept/scrub.h"

#include "common/base/base64.h"

#include <ctype.h>

static void add(struct arena *arena, struct scrub_list *list, const char *from, const char *to)
{
    size_t length = strlen(from);
    each (known, list->replacements)
        if (equal(known->from, from))
            return;
    /* An escaped value is longer than its placeholder, and a response must keep its length. */
    char *padded = arena_alloc(arena, length + 1);
    if (!padded || length == 0)
        return;
    memset(padded, '0', length);
    memcpy(padded, to, strnlen(to, length));
    *vec_push(arena, &list->replacements) = (struct replacement){from, padded, length};
    list->longest = larger(list->longest, length);
    for (; *from; from++)
        list->may_be_in_one[(unsigned char)*from] = true;
}

/* The letters that depend on `text` alone, when it starts `offset` bytes into a group of three. */
static const char *in_base64(struct arena *arena, const char *text, size_t offset)
{
    cleanup_buf struct buf encoded = {0};
    const char *shifted = arena_printf(arena, "%*s%s", (int)offset, "", text);
    size_t first = (offset * 8 + 5) / 6;
    size_t end = strlen(shifted) * 8 / 6;
    if (arena->failed || base64_encode(shifted, strlen(shifted), &encoded, NULL) < 0 ||
        encoded.failed) {
        arena->failed = true;
        return "";
    }
    return arena_slice(arena, encoded.data + first, end - first);
}

static const char *with_replaced(struct arena *arena, const char *text, char letter,
                                 const char *with)
{
    cleanup_buf struct buf out = {0};
    for (; *text; text++) {
        if (*text == letter)
            buf_puts(&out, with);
        else
            buf_add(&out, text, 1);
    }
    if (out.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&out));
}

static const char *for_urls(struct arena *arena, const char *base64)
{
    return with_replaced(arena, with_replaced(arena, base64, '+', "-"), '/', "_");
}

static const char *percent_encoded(struct arena *arena, const char *text)
{
    cleanup_buf struct buf out = {0};
    for (; *text; text++) {
        if (isalnum((unsigned char)*text) || strchr("-._~", *text))
            buf_add(&out, text, 1);
        else
            buf_printf(&out, "%%%02X", (unsigned char)*text);
    }
    if (out.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&out));
}

static void add_spellings(struct arena *arena, struct scrub_list *list, const struct secret *secret)
{
    const char *in_json =
        with_replaced(arena, with_replaced(arena, secret->value, '\\', "\\\\"), '"', "\\\"");
    const char *in_url = percent_encoded(arena, secret->value);
    add(arena, list, secret->value, secret->placeholder);
    add(arena, list, in_json, secret->placeholder);
    add(arena, list, with_replaced(arena, in_json, '/', "\\/"), secret->placeholder);
    add(arena, list, in_url, secret->placeholder);
    for (size_t offset = 0; offset < 3; offset++) {
        const char *from = in_base64(arena, secret->value, offset);
        const char *to = in_base64(arena, secret->placeholder, offset);
        add(arena, list, from, to);
        add(arena, list, for_urls(arena, from), for_urls(arena, to));
    }
}

/* One secret may be a part of another. */
static int longest_first(const void *a, const void *b)
{
    size_t first = ((const struct replacement *)a)->length;
    size_t second = ((const struct replacement *)b)->length;
    if (first == second)
        return 0;
    return first > second ? -1 : 1;
}

int scrub_list_make(struct arena *arena, const secret_list *secrets, struct scrub_list *list)
{
    *list = (struct scrub_list){0};
    for (int byte = 1; byte <= UCHAR_MAX; byte++)
        list->may_be_in_one[byte] = isalnum(byte) || strchr("-._~+/=%\\", byte);
    each (secret, *secrets)
        add_spellings(arena, list, secret);
    if (arena->failed)
        return fail_with(ENOMEM);
    if (list->replacements.count)
        qsort(list->replacements.items, list->replacements.count, sizeof(struct replacement),
              longest_first);
    return 0;
}

bool replace_all(char *data, size_t size, const struct replacement *replacement)
{
    bool has_replaced = false;
    while (size >= replacement->length) {
        char *found = memmem(data, size, replacement->from, replacement->length);
        if (!found)
            break;
        memcpy(found, replacement->to, replacement->length);
        has_replaced = true;
        size -= (size_t)(found - data) + replacement->length;
        data = found + replacement->length;
    }
    return has_replaced;
}

void scrub_in_place(const struct scrub_list *list, char *data, size_t size)
{
    each (replacement, list->replacements)
        (void)replace_all(data, size, replacement);
}

/*
 * What is held back must not depend on the secret: a command could have a server echo guesses, and
 * see which of them are late. A line's end is in no secret, so each event of a stream leaves at
 * once.
 */
size_t scrub_add(const struct scrub_list *list, struct buf *held, const char *data, size_t size)
{
    buf_add(held, data, size);
    scrub_in_place(list, held->data, held->length);
    size_t ready = held->length;
    while (ready > 0 && held->length - ready + 1 < list->longest &&
           list->may_be_in_one[(unsigned char)held->data[ready - 1]])
        ready--;
    return ready;
}
