/* Drops capabilities with libcap, and loads filters. */
#include "common/host/rights.h"

#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { CAPABILITY_BITS = 64 };

static void capabilities_free(cap_t *capabilities)
{
    int saved = errno;
    cap_free(*capabilities);
    errno = saved;
}

#define cleanup_capabilities __attribute__((cleanup(capabilities_free)))

/* The kernel may know more capabilities than libcap does, so its EINVAL ends the list. */
int rights_narrow_bounding_set(uint64_t kept)
{
    for (cap_value_t number = 0; number < CAPABILITY_BITS; number++) {
        if (kept & CAPABILITY(number))
            continue;
        if (cap_drop_bound(number) == 0)
            continue;
        if (errno == EINVAL && number > CAP_AUDIT_READ)
            return 0;
        return -1;
    }
    return 0;
}

/* Adds a capability to `wanted`, unless the process lacks it already. */
static int keep_if_held(cap_t held, cap_t wanted, cap_value_t number)
{
    cap_flag_value_t permitted;
    if (cap_get_flag(held, number, CAP_PERMITTED, &permitted) < 0)
        return -1;
    if (cap_set_flag(wanted, CAP_PERMITTED, 1, &number, permitted) < 0)
        return -1;
    return cap_set_flag(wanted, CAP_EFFECTIVE, 1, &number, permitted);
}

static int keep_all_held(cap_t wanted, uint64_t kept)
{
    cleanup_capabilities cap_t held = cap_get_proc();
    if (!held)
        return -1;
    for (cap_value_t number = 0; number < CAPABILITY_BITS; number++) {
        if (!(kept & CAPABILITY(number)))
            continue;
        if (keep_if_held(held, wanted, number) < 0)
            return -1;
    }
    return 0;
}

static bool may_narrow_bounding_set(void)
{
    cleanup_capabilities cap_t held = cap_get_proc();
    cap_flag_value_t effective = CAP_SET;
    /* If the answer cannot be had, trying is the safe choice. */
    if (held)
        (void)cap_get_flag(held, CAP_SETPCAP, CAP_EFFECTIVE, &effective);
    return effective == CAP_SET;
}

/* The kernel keeps the ambient set within the inheritable one, so that empties it as well. */
int rights_keep_only(uint64_t kept)
{
    if (may_narrow_bounding_set() && rights_narrow_bounding_set(kept) < 0)
        return -1;
    cleanup_capabilities cap_t wanted = cap_init();
    if (!wanted)
        return -1;
    if (kept != NO_CAPABILITIES && keep_all_held(wanted, kept) < 0)
        return -1;
    if (cap_set_proc(wanted) < 0)
        return -1;
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

int rights_raise_permitted(void)
{
    cleanup_capabilities cap_t held = cap_get_proc();
    if (!held)
        return -1;
    for (cap_value_t number = 0; number < CAPABILITY_BITS; number++) {
        cap_flag_value_t permitted;
        if (cap_get_flag(held, number, CAP_PERMITTED, &permitted) < 0)
            return -1;
        if (cap_set_flag(held, CAP_EFFECTIVE, 1, &number, permitted) < 0)
            return -1;
    }
    return cap_set_proc(held);
}

int rights_lower(int capability)
{
    cleanup_capabilities cap_t held = cap_get_proc();
    cap_value_t number = capability;
    if (!held || cap_set_flag(held, CAP_EFFECTIVE, 1, &number, CAP_CLEAR) < 0)
        return -1;
    return cap_set_proc(held);
}

int rights_load_filter(const program *filter)
{
    cleanup_arena struct arena arena = {0};
    program loadable = program_for_kernel(&arena, filter, false);
    if (arena.failed)
        return fail_with(ENOMEM);
    struct sock_fprog code = {(unsigned short)loadable.count, loadable.items};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &code);
}
