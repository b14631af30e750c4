/* Reads the value of each --secret, and makes the placeholder that commands get in its place. */
#include "caller/plan/steps.h"
#include "common/base/text.h"
#include "common/protect/glob.h"

#include <sys/random.h>

/* A shorter value would turn up in responses by chance, and be replaced there. */
enum { VALUE_MIN = 8, VALUE_MAX = 16 * 1024 };

/* Clients check these. Only a listed start is kept, since any other may be a part of the secret. */
static size_t public_prefix_length(const char *value)
{
    static const char *const prefixes[] = {
        "github_pat_", "ghp_",      "gho_",      "ghu_",  "ghs_",          "ghr_",
        "glpat-",      "npm_",      "pypi-",     "hf_",   "sk-ant-api03-", "sk-ant-oat01-",
        "sk-ant-",     "sk-proj-",  "sk-or-v1-", "sk-",   "sk_live_",      "sk_test_",
        "rk_live_",    "xoxb-",     "xoxp-",     "xapp-", "AIza",          "lin_api_",
        "ntn_",        "dckr_pat_", "sntrys_",   "gsk_",  "xai-"};
    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (after(value, prefixes[i]) && strlen(after(value, prefixes[i])) >= VALUE_MIN)
            return strlen(prefixes[i]);
    return 0;
}

/*
 * An agent keeps its key, or the person's yes to it, in its home. So its placeholder is the same
 * in each run. It says nothing of the value either way.
 */
static int fill_placeholder(const struct settings *settings, const char *name, char *bytes,
                            size_t length)
{
    if (!settings->agent)
        return getrandom(bytes, length, 0) == (ssize_t)length ? 0 : -1;
    for (size_t i = 0; i < length; i++) {
        const char *seed = arena_printf(settings->arena, "%zu %s %s", i, name, settings->agent);
        bytes[i] = (char)(text_hash(seed) >> 32);
    }
    return 0;
}

/* Hexadecimal digits fit every alphabet of tokens. The dashes of a UUID and the dots of a JWT stay.
 */
static int make_placeholder(const struct settings *settings, struct secret *secret, sbx_error **err)
{
    const char *value = secret->value;
    size_t length = strlen(value);
    size_t kept = public_prefix_length(value);
    bool is_uuid = length == 36 && strspn(value, "0123456789abcdefABCDEF-") == length;
    bool is_jwt = after(value, "eyJ") != NULL;
    char *placeholder = arena_alloc(settings->arena, length + 1);
    if (!placeholder)
        return fail_memory(err);
    if (fill_placeholder(settings, secret->name, placeholder, length) < 0)
        return fail_errno(err, "cannot make a placeholder for %s", secret->name);
    for (size_t i = 0; i < length; i++) {
        bool is_separator = (is_uuid && value[i] == '-') || (is_jwt && value[i] == '.');
        if (i < kept || is_separator)
            placeholder[i] = value[i];
        else
            placeholder[i] = "0123456789abcdef"[placeholder[i] & 0xf];
    }
    secret->placeholder = placeholder;
    return 0;
}

static int read_value(struct settings *settings, struct secret *secret, sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    if (!secret->file) {
        const char *value = secure_getenv(secret->name);
        if (!value || !*value)
            return fail(err, ENOENT, "--secret: %s is not set (export it, or add src=FILE)",
                        secret->name);
        secret->value = text_trim(settings->arena, value);
        return 0;
    }
    if (text_load(secret->file, &text, err) < 0)
        return fail_advice(err, "check src= in --secret");
    secret->value = text_trim(settings->arena, buf_text(&text));
    /* A mount may take the file in. */
    const char *real = path_real(settings->arena, secret->file);
    if (real)
        strings_add(settings->arena, &settings->hide, glob_escape(settings->arena, real));
    return 0;
}

static int check_value(const struct resolved_policy *resolved, const struct secret *secret,
                       sbx_error **err)
{
    size_t length = strlen(secret->value);
    if (length < VALUE_MIN || length > VALUE_MAX)
        return fail(err, EINVAL, "--secret: the value of %s must have %d to %d bytes", secret->name,
                    VALUE_MIN, VALUE_MAX);
    for (const char *byte = secret->value; *byte; byte++)
        if (*byte < ' ' || *byte > '~')
            return fail(err, EINVAL,
                        "--secret: the value of %s must be one line of ASCII, to fit in a header",
                        secret->name);
    each (variable, resolved->variables) {
        size_t name_length = strcspn(*variable, "=");
        const char *name = arena_slice(resolved->settings.arena, *variable, name_length);
        if (!equal(name, secret->name) && strstr(*variable + name_length, secret->value))
            return fail(err, EINVAL,
                        "the variable %s would bring the value of %s inside (drop it, or give it a "
                        "--secret of its own)",
                        name, secret->name);
    }
    return 0;
}

int resolve_secrets(struct resolved_policy *resolved, sbx_error **err)
{
    struct settings *settings = &resolved->settings;
    each (secret, settings->interception.secrets) {
        if (read_value(settings, secret, err) < 0)
            return -1;
        if (settings->arena->failed)
            return fail_memory(err);
        if (check_value(resolved, secret, err) < 0)
            return -1;
        if (make_placeholder(settings, secret, err) < 0)
            return -1;
    }
    return 0;
}
