/* Reads and replaces a host's configuration file. */
#include "admin/hosts/host_file.h"

#include "admin/hosts/document_text.h"
#include "admin/hosts/replace.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"

#define BOM "\xef\xbb\xbf"
#define HOST_FILE_MAX (64 * MIB)

static int parse(struct host_file *file, sbx_error **err)
{
    const char *text = buf_text(&file->old_text);
    const char *after_bom = after(text, BOM);
    file->has_bom = after_bom != NULL;
    buf_puts(&file->text, text_or(after_bom, text));
    if (file->text.failed)
        return fail_memory(err);
    if (!utf8_valid(text, file->old_text.length))
        return fail(err, EILSEQ, "it is not UTF-8");
    file->old = file->format->read(buf_text(&file->text), err);
    if (!file->old)
        return -1;
    file->wanted = file->format->read(buf_text(&file->text), err);
    if (!file->wanted)
        return -1;
    return 0;
}

int host_file_load(struct host_file *file, sbx_error **err)
{
    if (file_read(AT_FDCWD, file->path, &file->old_text, HOST_FILE_MAX) < 0 && errno != ENOENT)
        return fail_errno(err, "cannot read %s", file->path);
    if (parse(file, err) == 0)
        return 0;
    error_prefix(err, "cannot parse %s", file->path);
    return fail_advice(err, "it was left as it is: mend it, or add the entry from --print by hand");
}

int host_file_start_empty(struct host_file *file, sbx_error **err)
{
    host_file_free(file);
    return parse(file, err);
}

bool host_file_differs(const struct host_file *file)
{
    return !document_same(file->old, file->wanted);
}

int host_file_edit(struct host_file *file, sbx_error **err)
{
    if (document_update(file->format, &file->text, file->old, file->wanted, err) == 0)
        return 0;
    error_prefix(err, "cannot edit %s", file->path);
    return fail_advice(err, "it was left as it is: make the change that --print shows by hand");
}

static const char *unused_backup_name(struct arena *arena, const char *path)
{
    const char *backup = arena_printf(arena, "%s.bak", path);
    for (int number = 2; file_exists(AT_FDCWD, backup); number++)
        backup = arena_printf(arena, "%s.bak.%d", path, number);
    return backup;
}

/* The old text may hold tokens, and nobody but its owner needs a backup. */
static int write_backup(const struct host_file *file, const char *backup,
                        const struct permissions *old)
{
    struct permissions owner_only = {.mode = 0600, .uid = old->uid, .gid = old->gid};
    return replace_as(backup, &file->old_text, &owner_only);
}

int host_file_save(struct arena *arena, struct host_file *file, struct buf *summary,
                   sbx_error **err)
{
    if (sticky_error_check("look at the host's configuration", err) < 0)
        return -1;
    /* If the file is a link, as dotfile managers make them, the link stays. */
    const char *path = path_real_so_far(arena, file->path);
    const char *backup_name = unused_backup_name(arena, path);
    struct permissions found = {0};
    const struct permissions *old = NULL;
    if (file->has_bom)
        document_splice(&file->text, buf_text(&file->text), buf_text(&file->text), BOM);
    if (permissions_read(arena, path, &found) == 0)
        old = &found;
    else if (errno != ENOENT)
        return fail_errno(err, "cannot look at %s", path);
    if (file->text.failed || arena->failed)
        return fail_memory(err);

    if (old) {
        if (write_backup(file, backup_name, old) < 0)
            return fail_errno(err, "cannot write the backup %s", backup_name);
        file->has_backup = true;
        buf_printf(summary, "The old file is kept as %s.\n", backup_name);
    }
    if (make_folders(path_parent(arena, path), 0755) < 0)
        return fail_errno(err, "cannot make the folder of %s", path);
    if (replace_as(path, &file->text, old) < 0)
        return fail_errno(err, "cannot write %s", path);
    return 0;
}

void host_file_free(struct host_file *file)
{
    buf_free(&file->old_text);
    buf_free(&file->text);
    json_release(&file->old);
    json_release(&file->wanted);
}
