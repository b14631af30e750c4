/*
 * A filter that refuses other users' ids with EPERM, as the kernel does outside. Inside they are
 * not mapped, and so the kernel would say EINVAL, which programs do not expect.
 */
#include "caller/plan/steps.h"
#include "common/bpf/syscalls.h"

/* Each letter stands for an argument: a uid, a gid, or something else. */
static const struct {
    const char *name, *arguments;
} calls[] = {
    {"chown", "-ug"},   {"fchown", "-ug"},    {"lchown", "-ug"},    {"fchownat", "--ug"},
    {"setuid", "u"},    {"setreuid", "uu"},   {"setresuid", "uuu"}, {"setgid", "g"},
    {"setregid", "gg"}, {"setresgid", "ggg"},
};

static void add_step(struct arena *arena, program *filter, struct sock_filter step)
{
    *vec_push(arena, filter) = step;
}

static void load(struct arena *arena, program *filter, size_t offset)
{
    add_step(arena, filter,
             (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset));
}

static void skip_by_equality(struct arena *arena, program *filter, uint32_t value, size_t if_equal,
                             size_t otherwise)
{
    add_step(arena, filter,
             (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, (uint8_t)if_equal,
                                          (uint8_t)otherwise));
}

static void end_with(struct arena *arena, program *filter, uint32_t verdict)
{
    add_step(arena, filter, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, verdict));
}

/* An id of -1 leaves it as it is. Both machines that sbx runs on have the low half first. */
static program check_arguments(struct arena *arena, const char *arguments,
                               const struct identity *identity)
{
    program check = {0};
    for (size_t i = 0; arguments[i]; i++) {
        if (arguments[i] == '-')
            continue;
        load(arena, &check, offsetof(struct seccomp_data, args) + i * sizeof(uint64_t));
        skip_by_equality(arena, &check, UINT32_MAX, 2, 0);
        skip_by_equality(arena, &check, arguments[i] == 'u' ? identity->uid : identity->gid, 1, 0);
        end_with(arena, &check, SECCOMP_RET_ERRNO | ERRNO_AS_OUTSIDE | EPERM);
    }
    end_with(arena, &check, SECCOMP_RET_ALLOW);
    return check;
}

program filter_for_foreign_ids(struct arena *arena, const struct identity *identity)
{
    program filter = {0};
    load(arena, &filter, offsetof(struct seccomp_data, arch));
    skip_by_equality(arena, &filter, abis[0].audit, 1, 0);
    end_with(arena, &filter, SECCOMP_RET_ALLOW);
    load(arena, &filter, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < COUNT(calls); i++) {
        const struct syscall *call = syscall_find(calls[i].name);
        if (!call || call->numbers[0] < 0)
            continue;
        program check = check_arguments(arena, calls[i].arguments, identity);
        skip_by_equality(arena, &filter, (uint32_t)call->numbers[0], 0, check.count);
        each (step, check)
            add_step(arena, &filter, *step);
    }
    end_with(arena, &filter, SECCOMP_RET_ALLOW);
    return filter;
}
