/*
 * Repeats a file operation in a user namespace, if a mode stood in its way.
 *
 * A command may leave a file or folder with mode 000. A chmod to get at it would be seen by running
 * commands, and would stay after a kill. In a user namespace of its own, a process overrides the
 * modes of its user's files, and of nobody else's.
 */
#include "caller/changes/owner.h"

#include "common/base/file.h"
#include "common/base/proc.h"

#include <sched.h>
#include <signal.h>
#include <sys/wait.h>

#define STACK_SIZE (256 * KIB)

struct child_call {
    owner_action *action;
    void *context;
    int result;
    int code; /* The action's errno. */
};

static int make_call(void *argument)
{
    struct child_call *call = argument;
    call->result = call->action(call->context);
    call->code = errno;
    return 0;
}

int in_child(owner_action *action, void *context, int flags)
{
    struct child_call call = {.action = action, .context = context, .result = -1, .code = ECHILD};
    sigset_t all, previous;
    char *stack = malloc(STACK_SIZE);
    if (!stack)
        return -1;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t child = process_clone(make_call, stack + STACK_SIZE,
                                flags | CLONE_VM | CLONE_VFORK | CLONE_FILES, &call);
    if (child > 0)
        (void)waitpid(child, NULL, __WALL);
    else
        call.code = errno;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    free(stack);
    errno = call.code;
    return call.result;
}

struct owner_attempt {
    owner_action *action;
    void *context;
    uid_t uid;
    gid_t gid;
    bool was_made;
};

static int attempt_in_namespace(void *argument)
{
    struct owner_attempt *attempt = argument;
    if (file_printf(AT_FDCWD, "/proc/self/setgroups", "deny") < 0)
        return -1;
    if (file_printf(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", attempt->uid, attempt->uid) < 0)
        return -1;
    if (file_printf(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", attempt->gid, attempt->gid) < 0)
        return -1;
    attempt->was_made = true;
    return attempt->action(attempt->context);
}

int as_owner(owner_action *action, void *context)
{
    int result = action(context);
    if (result >= 0 || errno != EACCES)
        return result;
    struct owner_attempt attempt = {action, context, geteuid(), getegid(), false};
    result = in_child(attempt_in_namespace, &attempt, CLONE_NEWUSER);
    if (!attempt.was_made && errno != ENOMEM)
        return fail_with(EACCES);
    return result;
}
