/* Looks up syscalls by name and number, and knows the kernel's quirks that a filter must heed. */
#include "common/bpf/syscalls.h"

static int compare_name(const void *name, const void *entry)
{
    return strcmp(name, ((const struct syscall *)entry)->name);
}

const struct syscall *syscall_find(const char *name)
{
    return bsearch(name, syscalls, syscall_count, sizeof *syscalls, compare_name);
}

const char *syscall_name(uint32_t audit, int32_t number)
{
    if (number < 0)
        return NULL;
    for (size_t abi = 0; abi < abi_count; abi++) {
        if (abis[abi].audit != audit)
            continue;
        for (size_t i = 0; i < syscall_count; i++)
            if (syscalls[i].numbers[abi] == number)
                return syscalls[i].name;
    }
    return NULL;
}

/*
 * Comparing all 64 bits of such an argument would let junk in the upper half slip past a rule.
 * These are the calls that profiles commonly filter; each digit is an argument's position.
 */
bool syscall_argument_is_int(const char *name, unsigned index)
{
    static const struct {
        char name[20];
        char positions[4];
    } table[] = {
        {"arch_prctl", "0"},   {"chmod", "1"},
        {"clone", "0"},        {"creat", "1"},
        {"fchmod", "01"},      {"fchmodat", "02"},
        {"fchmodat2", "023"},  {"fcntl", "01"},
        {"fcntl64", "01"},     {"getsockopt", "012"},
        {"ioctl", "01"},       {"ioprio_set", "012"},
        {"keyctl", "0"},       {"kill", "01"},
        {"madvise", "2"},      {"mkdir", "1"},
        {"mkdirat", "02"},     {"mknod", "12"},
        {"mknodat", "023"},    {"open", "12"},
        {"openat", "023"},     {"personality", "0"},
        {"prctl", "0"},        {"prlimit64", "01"},
        {"read", "0"},         {"sched_setaffinity", "0"},
        {"seccomp", "01"},     {"sendto", "035"},
        {"setns", "01"},       {"setpriority", "012"},
        {"setsockopt", "012"}, {"socket", "012"},
        {"socketcall", "0"},   {"socketpair", "012"},
        {"tgkill", "012"},     {"tkill", "01"},
        {"write", "0"},
    };
    for (size_t i = 0; i < COUNT(table); i++)
        if (equal(table[i].name, name))
            return strchr(table[i].positions, '0' + (int)index) != NULL;
    return false;
}

const struct syscall *syscall_multiplexer(const char *name, uint32_t *selector)
{
    /* In the order of <linux/net.h> and <linux/ipc.h>, which count from 1. "" is an unused number.
     */
    static const char *const socket_calls[] = {
        "socket",     "bind",    "connect", "listen",  "accept",   "getsockname", "getpeername",
        "socketpair", "send",    "recv",    "sendto",  "recvfrom", "shutdown",    "setsockopt",
        "getsockopt", "sendmsg", "recvmsg", "accept4", "recvmmsg", "sendmmsg",    NULL};
    static const char *const ipc_calls[] = {
        "semop", "semget", "semctl", "semtimedop", "",       "",       "",  "", "",
        "",      "msgsnd", "msgrcv", "msgget",     "msgctl", "",       "",  "", "",
        "",      "",       "shmat",  "shmdt",      "shmget", "shmctl", NULL};
    int position = index_of(socket_calls, name);
    if (position >= 0) {
        *selector = (uint32_t)position + 1;
        return syscall_find("socketcall");
    }
    position = index_of(ipc_calls, name);
    if (position >= 0) {
        *selector = (uint32_t)position + 1;
        return syscall_find("ipc");
    }
    return NULL;
}
