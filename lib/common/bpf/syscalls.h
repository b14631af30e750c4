/* The syscall names and numbers of each ABI that this machine's kernel can be entered through. */
#pragma once

#include "common/base/base.h"

enum { ABI_MAX = 3, NO_SYSCALL = -1 };

struct abi {
    const char *name; /* As profiles spell it: SCMP_ARCH_X86_64. */
    uint32_t audit;   /* seccomp_data.arch */
    uint32_t first;   /* The ABI owns the numbers from here up to the next ABI's `first`. */
    bool narrow;      /* Arguments have 32 bits. */
};

struct syscall {
    char name[32];
    int32_t numbers[ABI_MAX];
};

/* Generated when the project is built. The native ABI is first; syscalls are sorted by name. */
extern const struct abi abis[];
extern const size_t abi_count;
extern const char native_machine[]; /* As "includes.arches" spells it: amd64. */
extern const struct syscall syscalls[];
extern const size_t syscall_count;

const struct syscall *syscall_find(const char *name);
/* The name of a call as the kernel saw it, or NULL. */
const char *syscall_name(uint32_t audit, int32_t number);
/* Whether the kernel ignores the upper half of this argument. */
bool syscall_argument_is_int(const char *name, unsigned index);
/* Whether x86's socketcall or ipc also reaches this call, and with which first argument. */
const struct syscall *syscall_multiplexer(const char *name, uint32_t *selector);
