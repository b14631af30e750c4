/* Reads Docker's --mount, and the names and labels of --volume. */
#include "caller/policy/docker_mounts.h"

#include "common/base/buf.h"
#include "common/base/path.h"
#include "common/base/user.h"

#include <ctype.h>

bool is_volume_name(const char *text)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    size_t length = strlen(text);
    if (length == 0 || length > NAME_MAX || strchr("_.-", *text))
        return false;
    return strspn(text, allowed) == length;
}

const char *volume_folder(struct arena *arena, const char *name)
{
    const char *data = user_folder(arena, USER_DATA);
    if (!data)
        return NULL;
    return path_join(arena, path_join(arena, data, "volumes"), name);
}

/* These tune the file sharing of Docker Desktop. On Linux, both sides always see the same. */
static bool is_consistency(const char *word)
{
    return index_of(WORDS("cached", "delegated", "consistent", "default"), word) >= 0;
}

/* No mount that is made later passes into or out of a sandbox. */
static bool is_private(const char *word)
{
    return equal(word, "private") || equal(word, "rprivate");
}

static bool is_without_effect(const char *label)
{
    /* These relabel files for SELinux, but a command keeps the label of its caller. */
    if (equal(label, "z") || equal(label, "Z"))
        return true;
    return is_consistency(label) || is_private(label);
}

int volume_read_labels(struct arena *arena, const char *labels, struct volume *volume,
                       sbx_error **err)
{
    strings words = strings_split(arena, labels, ',');
    if (strings_have(&words, "ro") && strings_have(&words, "rw"))
        return fail(err, EINVAL, "expected ro or rw, but not both");
    volume->writable = !strings_have(&words, "ro");
    volume->stays_empty = strings_have(&words, "nocopy");
    each (word, words) {
        if (index_of(WORDS("ro", "rw", "nocopy"), *word) >= 0 || is_without_effect(*word))
            continue;
        return fail(err, EINVAL,
                    "expected ro or rw, or one of the labels z, Z, cached, delegated, consistent, "
                    "private, rprivate and nocopy");
    }
    return 0;
}

/* The fields of one --mount. A text that was not given is NULL. */
struct mount_fields {
    const char *type, *source, *target;
    const char *size, *mode;
    bool read_only, no_copy;
};

/* The value is one line of CSV: a field in double quotes may hold commas, and "" is a quote. */
static int split_fields(struct arena *arena, const char *value, strings *fields, sbx_error **err)
{
    cleanup_buf struct buf field = {0};
    bool may_be_quoted = *value == '"';
    bool in_quotes = false;
    for (const char *at = value; *at; at++) {
        if (in_quotes && after(at, "\"\"")) {
            buf_add(&field, at, 1);
            at++;
        } else if (may_be_quoted && *at == '"') {
            in_quotes = !in_quotes;
        } else if (!in_quotes && *at == ',') {
            strings_add(arena, fields, buf_text(&field));
            buf_truncate(&field, 0);
            may_be_quoted = at[1] == '"';
        } else {
            buf_add(&field, at, 1);
        }
    }
    strings_add(arena, fields, buf_text(&field));
    if (field.failed || arena->failed)
        return fail_memory(err);
    if (in_quotes)
        return fail(err, EINVAL, "a double quote is not closed");
    return 0;
}

/* A key that stands alone means true. */
static int read_switch(const char *key, const char *value, bool *on, sbx_error **err)
{
    *on = !value || index_of(WORDS("1", "true", "True", "TRUE"), value) >= 0;
    if (!*on && index_of(WORDS("0", "false", "False", "FALSE"), value) < 0)
        return fail(err, EINVAL, "expected %s, %s=true or %s=false", key, key, key);
    return 0;
}

/* Where the value of `key` is kept, or NULL if it is not one of the texts. */
static const char **text_field(struct mount_fields *mount, const char *key)
{
    if (equal(key, "type"))
        return &mount->type;
    if (index_of(WORDS("source", "src"), key) >= 0)
        return &mount->source;
    if (index_of(WORDS("target", "dst", "destination"), key) >= 0)
        return &mount->target;
    if (equal(key, "tmpfs-size"))
        return &mount->size;
    if (equal(key, "tmpfs-mode"))
        return &mount->mode;
    return NULL;
}

static bool is_in_force_anyway(const char *key, const char *value)
{
    if (equal(key, "consistency"))
        return is_consistency(value);
    if (equal(key, "bind-propagation"))
        return is_private(value);
    return equal(key, "volume-driver") && equal(value, "local");
}

static int read_field(const char *field, struct mount_fields *mount, sbx_error **err)
{
    char key[32] = "";
    size_t length = strcspn(field, "=");
    for (size_t i = 0; i < smaller(length, sizeof key - 1); i++)
        key[i] = (char)tolower((unsigned char)field[i]);
    const char *value = after(field + length, "=");
    if (equal(key, "readonly") || equal(key, "ro"))
        return read_switch(key, value, &mount->read_only, err);
    if (equal(key, "volume-nocopy"))
        return read_switch(key, value, &mount->no_copy, err);
    if (is_in_force_anyway(key, value))
        return 0;
    const char **text = text_field(mount, key);
    if (!text)
        return fail(err, EINVAL,
                    "'%.100s' is not supported (the keys are type, src, dst, readonly, "
                    "volume-nocopy, tmpfs-size and tmpfs-mode)",
                    field);
    /* An empty variable in "src=$DIR" must not come to mean the current directory. */
    if (!value || !*value)
        return fail(err, EINVAL, "%s needs a value", key);
    *text = value;
    return 0;
}

static int translate_tmpfs(struct arena *arena, const struct mount_fields *mount,
                           struct plain_mount *plain, sbx_error **err)
{
    if (mount->source)
        return fail(err, EINVAL, "type=tmpfs takes no src");
    const char *value = arena_printf(arena, "%s:%s", mount->target, mount->read_only ? "ro" : "rw");
    if (mount->size)
        value = arena_printf(arena, "%s,size=%s", value, mount->size);
    if (mount->mode)
        value = arena_printf(arena, "%s,mode=%s", value, mount->mode);
    *plain = (struct plain_mount){"tmpfs", value};
    return 0;
}

/* Spelt so that --volume cannot take it for a name. */
static int find_bind_source(struct arena *arena, const char **source, sbx_error **err)
{
    if (!*source)
        return fail(err, EINVAL, "type=bind needs src=PATH");
    if (is_volume_name(*source))
        *source = arena_printf(arena, "./%s", *source);
    return 0;
}

static int find_volume_source(struct arena *arena, const char **source, sbx_error **err)
{
    if (!*source)
        return fail(err, EINVAL,
                    "type=volume needs src=NAME (for a folder that does not last, use type=tmpfs)");
    if (!is_volume_name(*source))
        return fail(err, EINVAL,
                    "a volume's name has only letters, digits, '_', '.' and '-', and starts with a "
                    "letter or a digit (for a path, use type=bind)");
    *source = volume_folder(arena, *source);
    if (!*source)
        return fail(err, ENOENT, "there is no home to keep the volume in (set XDG_DATA_HOME)");
    return 0;
}

static int translate_volume(struct arena *arena, const struct mount_fields *mount,
                            struct plain_mount *plain, sbx_error **err)
{
    const char *source = mount->source;
    if (mount->size || mount->mode)
        return fail(err, EINVAL, "tmpfs-size and tmpfs-mode need type=tmpfs");
    if (equal(mount->type, "bind") && find_bind_source(arena, &source, err) < 0)
        return -1;
    if (equal(mount->type, "volume") && find_volume_source(arena, &source, err) < 0)
        return -1;
    const char *access = mount->read_only ? "ro" : "rw";
    const char *value = arena_printf(arena, "%s:%s:%s", source, mount->target, access);
    if (mount->no_copy)
        value = arena_printf(arena, "%s,nocopy", value);
    *plain = (struct plain_mount){"volume", value};
    return 0;
}

int mount_translate(struct arena *arena, const char *value, struct plain_mount *plain,
                    sbx_error **err)
{
    struct mount_fields mount = {.type = "volume"};
    strings fields = {0};
    if (!*value)
        return fail(err, EINVAL, "the value is empty");
    if (split_fields(arena, value, &fields, err) < 0)
        return -1;
    each (field, fields)
        if (read_field(*field, &mount, err) < 0)
            return -1;
    /* In the values of --volume and --tmpfs, a colon ends the path inside. */
    if (!mount.target || *mount.target != '/' || strchr(mount.target, ':'))
        return fail(err, EINVAL, "expected dst=PATH, with an absolute PATH that has no colon");
    if (equal(mount.type, "tmpfs"))
        return translate_tmpfs(arena, &mount, plain, err);
    if (equal(mount.type, "bind") || equal(mount.type, "volume"))
        return translate_volume(arena, &mount, plain, err);
    return fail(err, EINVAL, "expected type=bind, type=volume or type=tmpfs");
}
