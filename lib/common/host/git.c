/* Reads git's configuration and its pointer files. */
#include "common/host/git.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <ctype.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

static const char *parse_value(struct arena *arena, const char **cursor)
{
    cleanup_buf struct buf value = {0};
    const char *at = *cursor + strspn(*cursor, " \t");
    size_t significant = 0;
    for (bool quoted = false; *at && *at != '\n' && (quoted || !strchr("#;", *at)); at++) {
        bool escaped = *at == '\\' && at[1];
        at += escaped;
        if (!escaped && *at == '"')
            quoted = !quoted;
        else if (*at != '\n')
            buf_add(&value, escaped && *at == 'n' ? "\n" : escaped && *at == 't' ? "\t" : at, 1);
        if (quoted || escaped || !isspace((unsigned char)*at))
            significant = value.length;
    }
    *cursor = at;
    return arena_slice(arena, buf_text(&value), significant);
}

void git_config_parse(struct arena *arena, const char *text, git_settings *settings)
{
    const char *section = "";
    for (const char *at = text; *(at += strspn(at, " \t\r\n"));) {
        if (*at == '[') {
            section = arena_slice(arena, at + 1, strspn(at + 1, NAME_CHARACTERS));
            at += strcspn(at, "]\n");
            at += *at == ']';
            continue;
        }
        int length = (int)strspn(at, NAME_CHARACTERS);
        char key[128];
        snprintf(key, sizeof key, "%s.%.*s", section, length, at);
        for (char *letter = key; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        at += length;
        at += strspn(at, " \t");
        if (length && *at == '=') {
            at++;
            struct git_setting setting = {arena_copy(arena, key), parse_value(arena, &at)};
            *vec_push(arena, settings) = setting;
        }
        at += strcspn(at, "\n");
    }
}

void git_config_read(struct arena *arena, const char *path, git_settings *settings)
{
    cleanup_buf struct buf text = {0};
    if (file_read(AT_FDCWD, path, &text, 4 * MIB) == 0)
        git_config_parse(arena, buf_text(&text), settings);
}

const char *git_config_get(const git_settings *settings, const char *key)
{
    const char *value = NULL;
    each (setting, *settings)
        if (equal(setting->key, key))
            value = setting->value;
    return value;
}

bool git_is_repository(struct arena *arena, const char *folder)
{
    return file_exists(AT_FDCWD, path_join(arena, folder, "HEAD")) &&
           file_exists(AT_FDCWD, path_join(arena, folder, "objects")) &&
           file_exists(AT_FDCWD, path_join(arena, folder, "refs"));
}

static const char *resolve(struct arena *arena, const char *base, const char *path)
{
    return path ? path_real(arena, *path == '/' ? path : path_join(arena, base, path)) : NULL;
}

const char *git_pointer(struct arena *arena, const char *file, const char *prefix)
{
    cleanup_buf struct buf text = {0};
    if (file_read(AT_FDCWD, file, &text, PATH_MAX) < 0 || !after(buf_text(&text), prefix))
        return NULL;
    return resolve(arena, path_parent(arena, file),
                   text_trim(arena, after(buf_text(&text), prefix)));
}

/*
 * The ".git" file is in the command's hands, so it is believed only if the other end agrees. The
 * shared repository is taken from the layout, REPOSITORY/worktrees/NAME, and never from a file.
 */
const char *git_outer_repository(struct arena *arena, const char *workspace)
{
    const char *file = path_join(arena, workspace, ".git");
    const char *folder = git_pointer(arena, file, "gitdir:");
    if (!folder || path_within(folder, workspace))
        return NULL;
    const char *list = path_parent(arena, folder), *shared = path_parent(arena, list);
    if (equal(path_name(list), "worktrees") && git_is_repository(arena, shared) &&
        equal(git_pointer(arena, path_join(arena, folder, "gitdir"), ""), file))
        return shared;

    git_settings settings = {0};
    git_config_read(arena, path_join(arena, folder, "config"), &settings);
    bool points_back =
        equal(resolve(arena, folder, git_config_get(&settings, "core.worktree")), workspace);
    return points_back && git_is_repository(arena, folder) ? folder : NULL;
}
