/* Opens, names and renames paths without following a link or replacing a file. */
#include "common/base/file.h"
#include "common/base/path.h"
#include "tiers/guest/mirror/mirror_parts.h"

#include <linux/openat2.h>

/* How much of a name fits in NAME_MAX beside MIRROR_ASIDE, a token and a hash. */
enum { NAME_KEPT = 200 };

/* ELOOP is a link where a folder should be, since no link is followed. */
bool is_missing_error(int code)
{
    return code == ENOENT || code == ENOTDIR || code == ELOOP;
}

int open_folder_of(const char *path, const char **name)
{
    char folder[PATH_MAX];
    *name = path_name(path);
    if (strlen(path) >= sizeof folder)
        return fail_with(ENAMETOOLONG);
    snprintf(folder, sizeof folder, "%.*s", (int)(*name - path), path);
    return open_resolved(AT_FDCWD, folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
}

/* Keeps apart two long names that start alike. If it does not, the second fails with EEXIST. */
static uint32_t name_hash(const char *name)
{
    uint32_t hash = 0;
    for (; *name; name++)
        hash = hash * 131 + (unsigned char)*name;
    return hash;
}

const char *aside_path(struct arena *arena, const char *path, const char *token)
{
    const char *name = path_name(path);
    if (strlen(name) <= NAME_KEPT)
        return arena_printf(arena, "%s" MIRROR_ASIDE "%s", path, token);
    return arena_printf(arena, "%.*s" MIRROR_ASIDE "%s%08x", (int)(name - path) + NAME_KEPT, path,
                        token, name_hash(name));
}

int rename_to_new(int dir, const char *from, const char *to)
{
    if (renameat2(dir, from, dir, to, RENAME_NOREPLACE) == 0)
        return 0;
    /* NFS lacks that flag. */
    if (errno != EINVAL)
        return -1;
    if (file_exists(dir, to))
        return fail_with(EEXIST);
    return renameat(dir, from, dir, to);
}
