/* Makes and removes the folder `frozen`. Its lock says that an `apply` still needs it. */
#include "caller/history/frozen_layer.h"

#include "caller/history/layer_copy.h"
#include "common/base/file.h"

#include <sys/file.h>

static int open_locked(int folder)
{
    cleanup_fd int fd = open_beneath(folder, CHANGES_FROZEN, O_RDONLY | O_DIRECTORY);
    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return -1;
    return fd_take(&fd);
}

int frozen_layer_make(struct frozen_layer *frozen, const struct layers *layers,
                      const struct selection *selection, sbx_error **err)
{
    const struct changes *changes = &layers->changes;
    int upper = layers->of[LAYER_WORKSPACE].upper;
    if (upper < 0)
        return 0;
    cleanup_fd int earlier = open_locked(changes->lock);
    if (earlier < 0 && errno == EWOULDBLOCK)
        return fail(err, EBUSY, "another apply of %s is waiting for an answer (give it one)",
                    changes->name);
    if (remove_tree(changes->lock, CHANGES_FROZEN) < 0 ||
        mkdirat(changes->lock, CHANGES_FROZEN, 0700) < 0)
        return fail_errno(err, "cannot make %s/" CHANGES_FROZEN, changes->name);
    frozen->folder = open_locked(changes->lock);
    if (frozen->folder < 0)
        return fail_errno(err, "cannot lock %s/" CHANGES_FROZEN, changes->name);
    frozen->step = ledger_last_step(&layers->ledger);
    struct layer_copy copy = {
        .from = upper, .to = frozen->folder, .selection = *selection, .arena = &frozen->arena};
    if (layer_copy(&copy, err) < 0)
        return fail_advice(err, "while sandboxes may run, apply needs room for a copy of what it "
                                "takes; with --yes and no sandbox it does not");
    frozen->too_long = copy.too_long;
    return 0;
}

void frozen_layer_remove(struct frozen_layer *frozen, const struct layers *layers)
{
    struct stat status;
    /* A discard may have removed it, and the next apply have made its own. */
    if (frozen->folder >= 0 && fstat(frozen->folder, &status) == 0 && status.st_nlink > 0)
        (void)remove_tree(layers->changes.lock, CHANGES_FROZEN);
    fd_close(&frozen->folder);
    arena_free(&frozen->arena);
}
