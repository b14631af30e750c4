/* Notices when the host replaces what a session has mounted. */
#include "caller/run/sources.h"

#include "common/base/quote.h"

static void add_source(struct arena *arena, source_list *sources, const char *path)
{
    struct stat status;
    if (!path)
        return;
    if (stat(path, &status) < 0)
        return;
    *vec_push(arena, sources) = (struct source){.path = path,
                                                .device = status.st_dev,
                                                .inode = status.st_ino,
                                                .is_folder = S_ISDIR(status.st_mode)};
}

source_list sources_look(struct arena *arena, const struct resolved_policy *resolved)
{
    source_list sources = {0};
    add_source(arena, &sources, resolved->workspace);
    add_source(arena, &sources, resolved->settings.home);
    each (volume, resolved->settings.volumes)
        add_source(arena, &sources, volume->source);
    return sources;
}

/* The mount keeps the old file's inode in use, so a new file cannot have its number. */
static bool is_replaced(const struct source *source)
{
    struct stat status;
    if (stat(source->path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR;
    return status.st_dev != source->device || status.st_ino != source->inode;
}

int sources_check(const source_list *sources, struct arena *arena, strings *notes, sbx_error **err)
{
    each (source, *sources) {
        if (!is_replaced(source))
            continue;
        const char *name = quote_word(arena, source->path);
        if (source->is_folder)
            return fail(err, ESTALE,
                        "nothing was run: the host has moved, removed or replaced %s since this "
                        "session opened (open a new session)",
                        name);
        strings_add(arena, notes,
                    arena_printf(arena,
                                 "the host has replaced %s, and this session still has the old "
                                 "one (open a new session, or mount its folder)",
                                 name));
    }
    return 0;
}
