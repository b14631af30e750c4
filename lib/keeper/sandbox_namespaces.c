/* Moves a helper of the keeper into the sandbox's namespaces. */
#include "keeper/sandbox_namespaces.h"

#include <sched.h>

/* The user namespace comes first, because it gives the capabilities that the other one asks for. */
int namespaces_enter(const int namespaces[NAMESPACE_COUNT])
{
    if (setns(namespaces[NAMESPACE_USER], CLONE_NEWUSER) < 0)
        return -1;
    return setns(namespaces[NAMESPACE_MOUNT], CLONE_NEWNS);
}
