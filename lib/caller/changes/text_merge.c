/* Reads the three versions of a text file, and has libgit2 merge them. */
#include "caller/changes/text_merge.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/former.h"
#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"

bool text_merge_read(int root, const char *path, struct buf *text)
{
    if (layer_read(root, path, S_IFREG, text, FORMER_TEXT_MAX) < 0)
        return false;
    return strlen(buf_text(text)) == text->length;
}

static bool merge_modes(mode_t base, mode_t hosts, mode_t *commands)
{
    if (*commands == base)
        *commands = hosts;
    return hosts == base || hosts == *commands;
}

/* Whether taking the host's edits out of the merge again would take some of the command's along. */
static bool shares_edits(struct libgit *git, const struct buf *former, const struct buf *hosts,
                         const struct buf *commands, const struct buf *merged)
{
    cleanup_buf struct buf rest = {0};
    if (libgit_merge(git, hosts, former, merged, &rest, NULL) <= 0)
        return false;
    return !equal(buf_text(&rest), buf_text(commands));
}

bool text_merge_file(struct text_merge *merge, const char *path, const char *base,
                     struct buf *merged, mode_t *mode)
{
    cleanup_buf struct buf former = {0};
    cleanup_buf struct buf hosts = {0};
    cleanup_buf struct buf commands = {0};
    struct stat host;
    /* Git's own files have rules of their own: repo_merge.h. */
    if (git_folder_rest(path))
        return false;
    if (former_read_text(merge->changes, base, &former) < 0)
        return false;
    if (layer_look(merge->lower, path, &host) < 0)
        return false;
    if (!text_merge_read(merge->lower, path, &hosts) ||
        !text_merge_read(merge->upper, path, &commands))
        return false;
    if (libgit_merge(merge->git, &former, &hosts, &commands, merged, NULL) <= 0)
        return false;
    merge->shares_edits = shares_edits(merge->git, &former, &hosts, &commands, merged);
    return merge_modes(fingerprint_mode(base), host.st_mode, mode);
}

void text_merge_all(struct survey *survey, const struct changes *changes, struct libgit *git)
{
    struct text_merge merge = {changes, git, survey->upper, survey->lower};
    each (change, survey->changes) {
        cleanup_buf struct buf merged = {0};
        mode_t mode = change->after;
        if (!change->conflict || !S_ISREG(change->before) || !S_ISREG(change->after))
            continue;
        if (!text_merge_file(&merge, change->path, change->known, &merged, &mode))
            continue;
        change->contents = arena_copy(&survey->arena, buf_text(&merged));
        change->size = (off_t)merged.length;
        change->after = mode;
        change->conflict = false;
        change->is_merged = true;
    }
}
