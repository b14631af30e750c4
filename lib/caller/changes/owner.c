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

struct owner_attempt {
    owner_action *action;
    void *context;
    uid_t uid;
    gid_t gid;
    int result;
    int code; /* The action's errno. */
};

static int attempt_in_namespace(void *argument)
{
    struct owner_attempt *attempt = argument;
    if (file_printf(AT_FDCWD, "/proc/self/setgroups", "deny") < 0)
        return 1;
    if (file_printf(AT_FDCWD, "/proc/self/uid_map", "%u %u 1", attempt->uid, attempt->uid) < 0)
        return 1;
    if (file_printf(AT_FDCWD, "/proc/self/gid_map", "%u %u 1", attempt->gid, attempt->gid) < 0)
        return 1;
    attempt->result = attempt->action(attempt->context);
    attempt->code = errno;
    return 0;
}

/* The child shares memory and descriptors, and this thread sleeps until it has ended. */
static void run_child(struct owner_attempt *attempt, char *stack)
{
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pid_t child = process_clone(attempt_in_namespace, stack + STACK_SIZE,
                                CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | CLONE_FILES, attempt);
    if (child > 0)
        (void)waitpid(child, NULL, __WALL);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
}

int as_owner(owner_action *action, void *context)
{
    int result = action(context);
    if (result >= 0 || errno != EACCES)
        return result;
    struct owner_attempt attempt = {.action = action,
                                    .context = context,
                                    .uid = geteuid(),
                                    .gid = getegid(),
                                    .result = -1,
                                    .code = EACCES};
    char *stack = malloc(STACK_SIZE);
    if (!stack)
        return -1;
    run_child(&attempt, stack);
    free(stack);
    errno = attempt.code;
    return attempt.result;
}
