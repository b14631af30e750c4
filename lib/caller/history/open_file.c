/* Finds a writer by asking for a lease, and writes through the live mount. See open_file.h. */
#include "caller/history/open_file.h"

#include "caller/changes/git_folder.h"
#include "caller/changes/layer.h"
#include "caller/changes/text_merge.h"
#include "caller/history/layer_ops.h"
#include "common/base/file.h"

#include <signal.h>

bool open_file_is_at(const struct layers *layers, const char *path)
{
    const struct layer *layer = layer_of(layers, path);
    /* Git keeps none of its files open, and must never see one half written. */
    if (layer->merged < 0 || git_folder_rest(path))
        return false;
    cleanup_fd int file = layer_open(layer->upper, path);
    /* A process that opens the file during the lease causes a signal, and this one is harmless. */
    if (file < 0 || fcntl(file, F_SETSIG, SIGURG) < 0)
        return false;
    if (fcntl(file, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    /* A child of another thread may have a copy of the descriptor, so closing is not enough. */
    (void)fcntl(file, F_SETLEASE, F_UNLCK);
    return false;
}

/* With the room taken first, a full disk cannot leave a mix of the two versions. */
static int reserve_room(int file, size_t size)
{
    if (fallocate(file, 0, 0, (off_t)size) < 0 && errno != EOPNOTSUPP)
        return -1;
    return 0;
}

int open_file_overwrite(const struct layers *layers, const char *path, const struct buf *text,
                        mode_t mode)
{
    const struct layer *layer = layer_of(layers, path);
    struct layer_entry known = node_entry(ledger_find(&layers->ledger, path));
    struct layer_entry now;
    if (file_size_allowed(text->length) < 0)
        return -1;
    cleanup_fd int file = open_beneath(layer->merged, path, O_WRONLY | O_NONBLOCK);
    if (file < 0 || op_look(layer->upper, path, &now) < 0)
        return -1;
    if (!S_ISREG(now.mode) || !entry_is_unchanged(&known, &now))
        return fail_with(EAGAIN);
    if (text->length > now.size && reserve_room(file, text->length) < 0)
        return -1;
    if (text->length < now.size && ftruncate(file, (off_t)text->length) < 0)
        return -1;
    if (fd_write_all(file, text->data, text->length) < 0)
        return -1;
    return fchmod(file, mode & 0777);
}

bool open_file_follow_host(const struct layers *layers, const char *path)
{
    const struct layer *layer = layer_of(layers, path);
    cleanup_buf struct buf text = {0};
    struct stat host, upper;
    if (layer_look(layer->lower, path, &host) < 0 || layer_look(layer->upper, path, &upper) < 0)
        return false;
    if (!S_ISREG(host.st_mode))
        return false;
    bool has_same_bytes =
        host.st_size == upper.st_size && layer_same(layer->upper, layer->lower, path, &host);
    if (has_same_bytes && host.st_mode == upper.st_mode)
        return true;
    if (has_same_bytes)
        return op_set_mode(layer->merged, path, host.st_mode & 0777) == 0;
    if (!text_merge_read(layer->lower, path, &text))
        return false;
    return open_file_overwrite(layers, path, &text, host.st_mode) == 0;
}
