/* Compares what a layer has at a path with what commands saw there before. */
#include "caller/history/real_change.h"

#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "caller/changes/survey.h"
#include "caller/history/kept_contents.h"
#include "common/git/git_index.h"

/* What commands saw. Unless `is_hosts`, its bytes are the kept ones, if any are. */
struct seen {
    struct layer_entry entry;
    bool is_hosts;
};

static struct seen seen_before(const struct layers *layers, const char *path)
{
    struct seen seen = {.entry = node_entry(ledger_find(&layers->ledger, path))};
    struct stat host;
    if (seen.entry.mode) {
        seen.is_hosts = seen.entry.flags & ENTRY_COPY;
        return seen;
    }
    if (ledger_is_hidden(&layers->ledger, path))
        return seen;
    if (layer_look(layer_of(layers, path)->lower, path, &host) == 0)
        seen = (struct seen){entry_from_status(&host), true};
    return seen;
}

static bool has_same_bytes(struct layers *layers, const struct seen *seen,
                           struct layer_difference *difference)
{
    const struct layer *layer = layer_of(layers, difference->path);
    struct layer_entry *now = &difference->entry;
    struct stat host;
    if (seen->entry.size != now->size || (seen->entry.mode & S_IFMT) != (now->mode & S_IFMT))
        return false;
    if (seen->is_hosts) {
        if (layer_look(layer->lower, difference->path, &host) < 0)
            return false;
        return (uint64_t)host.st_size == now->size &&
               layer_same(layer->upper, layer->lower, difference->path, &host);
    }
    if (!(seen->entry.flags & ENTRY_KEPT) ||
        !contents_equal(layers, difference->path, &seen->entry))
        return false;
    now->flags |= ENTRY_KEPT;
    now->kept_at = seen->entry.kept_at;
    return true;
}

static int read_seen(struct layers *layers, const char *path, const struct seen *seen,
                     struct buf *out)
{
    if (seen->is_hosts)
        return layer_read(layer_of(layers, path)->lower, path, S_IFREG, out, INDEX_SIZE_MAX);
    if (!(seen->entry.flags & ENTRY_KEPT) || seen->entry.size > INDEX_SIZE_MAX)
        return -1;
    return contents_read(layers, &seen->entry, out);
}

static bool is_index_that_stages_same(struct layers *layers, const char *path,
                                      const struct seen *seen)
{
    cleanup_buf struct buf old = {0};
    cleanup_buf struct buf new = {0};
    if (!git_folder_is_index(path) || read_seen(layers, path, seen, &old) < 0)
        return false;
    if (layer_read(layer_of(layers, path)->upper, path, S_IFREG, &new, INDEX_SIZE_MAX) < 0)
        return false;
    return git_index_stages_same(&old, &new);
}

/* Whether the layer's index stages what the host's does: still, or again, as after `git reset`. */
static bool is_hosts_index(struct layers *layers, const char *path, const struct seen *seen,
                           bool is_change)
{
    if (seen->is_hosts)
        return git_folder_is_index(path) && !is_change;
    return is_change && is_index_that_stages_same(layers, path, &(struct seen){.is_hosts = true});
}

static bool is_there(const struct layer_entry *entry)
{
    return entry->mode && !entry_is_whiteout(entry);
}

bool is_real_change(struct layers *layers, struct layer_difference *difference)
{
    struct seen seen = seen_before(layers, difference->path);
    struct layer_entry *now = &difference->entry;
    if (!is_there(&seen.entry) || !is_there(now))
        return is_there(&seen.entry) != is_there(now);
    if (S_ISDIR(now->mode)) {
        bool keeps_opacity = (seen.entry.flags & ENTRY_OPAQUE) == (now->flags & ENTRY_OPAQUE);
        if (keeps_opacity)
            now->flags |= seen.entry.flags & ENTRY_COPY;
        return seen.entry.mode != now->mode || !keeps_opacity;
    }
    if (!entry_has_contents(now))
        return seen.entry.mode != now->mode;
    bool is_same = has_same_bytes(layers, &seen, difference);
    if (is_same && seen.entry.mode != now->mode)
        return true;
    /* `git status` rewrites the index. As a step, that would be what the next undo takes back. */
    bool is_change = !is_same && !is_index_that_stages_same(layers, difference->path, &seen);
    /* Otherwise it would hide the host's index after the person's next commit. */
    if (is_hosts_index(layers, difference->path, &seen, is_change))
        now->flags |= ENTRY_COPY;
    return is_change;
}
