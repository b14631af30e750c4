/* Reads the account files directly: NSS would load modules and ask daemons on every start. */
#include "common/base/user.h"

#include "common/base/file.h"
#include "common/base/path.h"

enum { FIELDS_MIN = 4 };

strings account_find(struct arena *arena, const char *table, size_t column, const char *value)
{
    for (const char *line = table; *line;) {
        size_t length = strcspn(line, "\n");
        if (memmem(line, length, value, strlen(value))) {
            strings fields = strings_split(arena, arena_slice(arena, line, length), ':');
            if (fields.count >= FIELDS_MIN && equal(fields.items[column], value))
                return fields;
        }
        line += length;
        if (*line == '\n')
            line++;
    }
    return (strings){0};
}

static const char *account_field(struct arena *arena, uid_t uid, size_t column)
{
    cleanup_buf struct buf table = {0};
    if (file_read(AT_FDCWD, "/etc/passwd", &table, 16 * MIB) < 0)
        return NULL;
    strings fields =
        account_find(arena, buf_text(&table), COLUMN_ID, arena_printf(arena, "%u", uid));
    if (fields.count <= column)
        return NULL;
    return fields.items[column];
}

static bool is_absolute(const char *path)
{
    return path && *path == '/';
}

const char *user_name(struct arena *arena, uid_t uid)
{
    return account_field(arena, uid, COLUMN_NAME);
}

const char *user_account_home(struct arena *arena)
{
    const char *home = account_field(arena, geteuid(), COLUMN_HOME);
    if (!is_absolute(home))
        return NULL;
    return home;
}

const char *user_home(struct arena *arena)
{
    const char *home = secure_getenv("HOME");
    if (!is_absolute(home))
        return user_account_home(arena);
    return path_clean(arena, "/", home);
}

static const struct {
    const char *variable;
    const char *in_home;
} places[] = {
    [USER_CACHE] = {"XDG_CACHE_HOME", "/.cache"},
    [USER_CONFIG] = {"XDG_CONFIG_HOME", "/.config"},
    [USER_DATA] = {"XDG_DATA_HOME", "/.local/share"},
    [USER_STATE] = {"XDG_STATE_HOME", "/.local/state"},
};

const char *user_moving_variable(const char *in_home, const char **below)
{
    for (size_t i = 0; i < COUNT(places); i++) {
        *below = path_within(in_home, places[i].in_home);
        if (*below)
            return places[i].variable;
    }
    return NULL;
}

const char *user_folder(struct arena *arena, enum user_folder which)
{
    const char *base = secure_getenv(places[which].variable);
    if (!is_absolute(base)) {
        const char *home = user_home(arena);
        if (!home)
            return NULL;
        base = path_join(arena, home, places[which].in_home);
    }
    return path_clean(arena, base, "libsandbox");
}
