/* Checks and repairs UTF-8. */
#include "common/base/text.h"

/*
 * The well-formed sequences of more than one byte, from table 3-7 of the Unicode Standard. The
 * range of the second byte rules out overlong forms, surrogates and values past U+10FFFF.
 */
static const struct utf8_form {
    unsigned char last_lead, length, second_low, second_high;
} forms[] = {
    {0xc1, 0, 0, 0},       {0xdf, 2, 0x80, 0xbf}, {0xe0, 3, 0xa0, 0xbf}, {0xec, 3, 0x80, 0xbf},
    {0xed, 3, 0x80, 0x9f}, {0xef, 3, 0x80, 0xbf}, {0xf0, 4, 0x90, 0xbf}, {0xf3, 4, 0x80, 0xbf},
    {0xf4, 4, 0x80, 0x8f}, {0xff, 0, 0, 0},
};

int utf8_length(const char *text, size_t size)
{
    const unsigned char *bytes = (const unsigned char *)text;
    if (bytes[0] < 0x80)
        return 1;
    const struct utf8_form *form = forms;
    while (bytes[0] > form->last_lead)
        form++;
    unsigned char low = form->second_low;
    unsigned char high = form->second_high;
    for (size_t i = 1; i < form->length; i++) {
        if (i == size)
            return -1;
        if (bytes[i] < low || bytes[i] > high)
            return 0;
        low = 0x80;
        high = 0xbf;
    }
    return form->length;
}

size_t utf8_valid_prefix(const char *text, size_t size)
{
    size_t at = 0;
    while (at < size && text[at]) {
        int length = utf8_length(text + at, size - at);
        if (length <= 0)
            break;
        at += (size_t)length;
    }
    return at;
}

bool utf8_valid(const char *text, size_t size)
{
    return utf8_valid_prefix(text, size) == size;
}

void utf8_add_repaired(struct buf *out, const char *text, size_t size)
{
    size_t at = 0;
    while (at < size) {
        size_t valid = utf8_valid_prefix(text + at, size - at);
        buf_add(out, text + at, valid);
        at += valid;
        if (at == size)
            return;
        buf_puts(out, "\xef\xbf\xbd");
        at++;
    }
}
