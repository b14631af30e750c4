/* A seccomp profile in Docker's format, read and resolved for this machine. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"
#include "common/bpf/syscalls.h"

enum comparison { CMP_NE, CMP_LT, CMP_LE, CMP_EQ, CMP_GE, CMP_GT, CMP_MASKED_EQ };

struct condition {
    unsigned index;
    enum comparison comparison;
    uint64_t value;
    uint64_t mask; /* Applied to the argument before it is compared with `value`. */
};

/* Of the rules that match a call, the most restrictive decides; of equals, the first. */
struct rule {
    const struct syscall *syscall;
    uint32_t action;                  /* A SECCOMP_RET_ value. */
    VEC(struct condition) conditions; /* All must hold. */
};

struct profile {
    uint32_t default_action;
    bool covers[ABI_MAX]; /* A call through any other ABI gets ENOSYS. */
    VEC(struct rule) rules;
};

struct profile_options {
    unsigned kernel;  /* For "minKernel": see kernel_number. */
    bool keep_notify; /* Only sbx's own profiles can ask for its listener. */
};

/* "6.1" and the like as one comparable number, or 0. */
unsigned kernel_number(const char *release);

int profile_parse(struct arena *arena, const char *text, struct profile_options options,
                  struct profile *profile, sbx_error **err);
