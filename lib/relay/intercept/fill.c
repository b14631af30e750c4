/* Replaces a placeholder in a field's value, also within Basic authentication. */
#include "relay/intercept/fill.h"

#include "common/base/base64.h"
#include "relay/intercept/scrub.h"

#define BASIC "Basic "

/* Servers keep and show these, and take no login from them. */
static bool is_often_shown(const struct http_field *field)
{
    for (const char *const *name = WORDS("Host", "Origin", "Referer", "User-Agent", "Range"); *name;
         name++)
        if (field_is(field, *name))
            return true;
    return strncasecmp(field->name, "Content-", strlen("Content-")) == 0;
}

static bool fill(struct buf *text, const struct secret *secret)
{
    struct replacement replacement = {secret->placeholder, secret->value, strlen(secret->value)};
    return replace_all(text->data, text->length, &replacement);
}

static bool fill_login(const char *encoded, const struct secret *secret, struct buf *out)
{
    cleanup_buf struct buf login = {0};
    encoded += strspn(encoded, " ");
    if (base64_decode(encoded, strlen(encoded), &login, NULL) < 0 || !fill(&login, secret))
        return false;
    buf_truncate(out, strlen(BASIC));
    return base64_encode(login.data, login.length, out, NULL) == 0;
}

void fill_field(struct arena *arena, const struct secret *secret, struct http_field *field,
                strings *names)
{
    cleanup_buf struct buf value = {0};
    if (is_often_shown(field))
        return;
    buf_puts(&value, field->value);
    bool is_filled = fill(&value, secret);
    bool is_basic =
        field_is(field, "Authorization") && strncasecmp(field->value, BASIC, strlen(BASIC)) == 0;
    if (!is_filled && is_basic)
        is_filled = fill_login(field->value + strlen(BASIC), secret, &value);
    if (value.failed)
        arena->failed = true;
    if (!is_filled)
        return;
    field->value = arena_copy(arena, buf_text(&value));
    strings_add_once(arena, names, secret->name);
}
