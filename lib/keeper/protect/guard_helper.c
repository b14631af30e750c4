/* The keeper's child that enters the sandbox and mounts the guards, which init has no right to. */
#include "common/base/file.h"
#include "common/base/proc.h"
#include "common/base/quote.h"
#include "init/guards.h"
#include "init/mount_api.h"
#include "init/privileges.h"
#include "keeper/protect/protect_parts.h"
#include "keeper/sandbox_namespaces.h"

#include <linux/openat2.h>
#include <sys/statvfs.h>

enum target_state {
    TARGET_WRONG, /* It is missing, or another file than the keeper has read. */
    TARGET_FREE,
    TARGET_MOUNTED, /* It is the way to a hidden file, or to one of sbx's own. */
    TARGET_READ_ONLY
};

struct target {
    int fd;
    enum target_state state;
};

typedef VEC(struct target) target_list;

static void answer_codec(struct codec *codec, void *structure)
{
    struct guard_answer *answer = structure;
    codec_vec(codec, answer->guards, NULL);
    codec_strings(codec, &answer->masks);
    lookup_record_codec(codec, &answer->lookups);
}

/* A process could swap a folder on the way, to leave the file that the keeper trusts unguarded. */
static struct target open_target(const struct guard_order *order, const char *path)
{
    struct target target = {.state = TARGET_WRONG};
    struct statvfs mounted;
    struct statx extended;
    struct stat status = {0};
    target.fd = open_resolved(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
    if (sticky_error_if(target.fd < 0))
        return target;
    if (sticky_error_if(fstatvfs(target.fd, &mounted) < 0 || fstat(target.fd, &status) < 0))
        return target;
    if (sticky_error_if(statx(target.fd, "", AT_EMPTY_PATH, STATX_TYPE, &extended) < 0))
        return target;
    if (mounted.f_flag & ST_RDONLY)
        target.state = TARGET_READ_ONLY;
    else if (status.st_ino != order->inode || status.st_dev != order->device)
        target.state = TARGET_WRONG;
    else if (extended.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        target.state = TARGET_MOUNTED;
    else
        target.state = TARGET_FREE;
    return target;
}

static bool all_are(const target_list *targets, enum target_state state)
{
    each (target, *targets)
        if (target->state != state)
            return false;
    return true;
}

static bool any_is(const target_list *targets, enum target_state state)
{
    each (target, *targets)
        if (target->state == state)
            return true;
    return false;
}

static int mount_stand_in(int stand_ins, unsigned number, const target_list *targets)
{
    char name[16];
    snprintf(name, sizeof name, "%u", number);
    cleanup_fd int source = openat(stand_ins, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (source < 0)
        return -1;
    each (target, *targets) {
        cleanup_fd int tree = tree_clone(source, "", false, mount_attributes(MOUNT_WRITABLE));
        if (tree < 0 || tree_attach(tree, target->fd, "") < 0)
            return -1;
    }
    return 0;
}

/* The folders above a read-only mount cannot be renamed, so what is there afterwards stays. */
static int make_read_only(const struct guard_order *order, enum guard *guard, sbx_error **err)
{
    *guard = GUARD_READ_ONLY;
    each (alias, order->aliases) {
        struct stat status;
        struct target before = open_target(order, *alias);
        fd_close(&before.fd);
        if (before.state == TARGET_READ_ONLY)
            continue;
        if (guard_read_only(*alias, err) < 0)
            return -1;
        bool exists = !sticky_error_if(lstat(*alias, &status) < 0);
        if (!exists || status.st_ino != order->inode || status.st_dev != order->device)
            *guard = GUARD_NONE;
    }
    return 0;
}

static int cover(const struct protector *protector, const struct guard_order *order,
                 const target_list *targets, enum guard *guard, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    *guard = GUARD_NONE;
    if (any_is(targets, TARGET_WRONG))
        return 0;
    if (!all_are(targets, TARGET_FREE))
        return make_read_only(order, guard, err);
    if (mount_stand_in(protector->stand_ins, order->stand_in, targets) == 0) {
        *guard = GUARD_STAND_IN;
        return 0;
    }
    /* The file has just been removed. */
    if (errno == ENOENT)
        return 0;
    int code = errno;
    return fail(err, code, "cannot protect %s: %s", quote_word(&arena, order->aliases.items[0]),
                strerror(code));
}

static int lay_stand_in(const struct protector *protector, const struct guard_order *order,
                        enum guard *guard, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    target_list targets = {0};
    each (alias, order->aliases)
        *vec_push(&arena, &targets) = open_target(order, *alias);
    if (arena.failed)
        return fail_memory(err);
    int result = cover(protector, order, &targets, guard, err);
    each (target, targets)
        fd_close(&target->fd);
    return result;
}

static int lay_masks(const struct guard_request *request, struct mask_list *masks,
                     struct lookup_record *lookups, sbx_error **err)
{
    if (!request->hidden)
        return 0;
    if (sticky_error_check("guard the protected files", err) < 0)
        return -1;
    masks->paths = (strings){0};
    if (request->wants_lookups)
        lookup_record_begin(lookups);
    int result = guards_apply(&request->read_only, request->hidden, masks, err);
    lookup_record_end(lookups);
    return result;
}

/*
 * Read-only mounts and masks come first. They make a mount of each folder above them, and so tell
 * which folders a stand-in must not cover.
 */
static int lay_guards(const struct protector *protector, const struct guard_request *request,
                      struct guard_answer *answer, struct arena *arena, sbx_error **err)
{
    struct mask_list masks = {.arena = arena};
    bool shows_new_files = false;
    each (order, request->orders) {
        enum guard *guard = vec_push(arena, &answer->guards);
        if (!order->stand_in && make_read_only(order, guard, err) < 0)
            return -1;
    }
    if (arena->failed)
        return fail_memory(err);
    if (lay_masks(request, &masks, &answer->lookups, err) < 0)
        return -1;
    each (guard, answer->guards) {
        const struct guard_order *order = &request->orders.items[guard - answer->guards.items];
        if (order->stand_in && lay_stand_in(protector, order, guard, err) < 0)
            return -1;
        if (order->has_pending)
            shows_new_files = true;
    }
    if (shows_new_files && lay_masks(request, &masks, &answer->lookups, err) < 0)
        return -1;
    answer->masks = masks.paths;
    return sticky_error_check("guard the protected files", err);
}

static int enter(const struct protector *protector, sbx_error **err)
{
    const struct identity *identity = &protector->plan->identity;
    if (namespaces_enter(protector->namespaces) < 0)
        return fail_errno(err, "cannot enter the sandbox to guard its files");
    return become(identity->uid, identity->gid, err);
}

static void send_answer(struct channel *keeper, const struct guard_answer *answer)
{
    cleanup_fd int root = -1;
    struct outgoing ready = {
        .type = MSG_READY, .codec = answer_codec, .data = answer, .fds = &root};
    if (answer->lookups.is_whole)
        root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (root >= 0)
        ready.fd_count = 1;
    (void)channel_send_blocking(keeper, &ready);
}

/* The keeper reads no exit status: a helper that sends no answer has failed. */
static _Noreturn void run_helper(const struct protector *protector,
                                 const struct guard_request *request, struct channel *keeper)
{
    struct arena arena = {0};
    struct guard_answer answer = {0};
    sbx_error *error = NULL;
    if (enter(protector, &error) == 0 &&
        lay_guards(protector, request, &answer, &arena, &error) == 0)
        send_answer(keeper, &answer);
    else
        (void)send_last_failure(keeper, error);
    _exit(EXIT_SUCCESS);
}

int guard_helper_run(const struct protector *protector, const struct guard_request *request,
                     struct arena *arena, struct guard_answer *answer, sbx_error **err)
{
    int pair[2];
    if (arena->failed)
        return fail_memory(err);
    if (channel_pair(pair) < 0)
        return fail_errno(err, "cannot guard the protected files");
    cleanup_channel struct channel ours = {.fd = pair[0]};
    cleanup_channel struct channel theirs = {.fd = pair[1]};
    cleanup_message struct message message = {0};
    pid_t helper = fork();
    if (helper < 0)
        return fail_errno(err, "cannot guard the protected files");
    if (helper == 0)
        run_helper(protector, request, &theirs);
    channel_close(&theirs);
    int result = expect_message(&ours, MSG_READY, "the keeper's helper", &message, err);
    child_reap(helper);
    if (result < 0)
        return -1;
    if (message_decode(&message, answer_codec, answer, arena) < 0)
        return fail_errno(err, "cannot read what the keeper's helper has guarded");
    answer->root = message_take_fd(&message);
    return 0;
}
