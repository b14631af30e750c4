/* Where, and so how, this caller can enforce limits. */
#pragma once

#include "common/base/arena.h"

/* ENFORCE_VM appears only in reports: the host and the guest each use one of the others. */
enum enforcement { ENFORCE_FALLBACK, ENFORCE_CGROUP1, ENFORCE_CGROUP2, ENFORCE_VM };

/* The v1 hierarchies. cpuset is only shown: the JVM ignores the others without it. */
enum controller { CG_MEMORY, CG_PIDS, CG_CPU, CG_CPUACCT, CG_CPUSET, CG_COUNT };

extern const char *const controller_names[CG_COUNT + 1];

struct placement {
    enum enforcement enforcement;
    const char *parents[CG_COUNT]; /* Where groups are made. v2 uses only the first. */
    bool lacks_cpu;                /* v2 without the cpu controller. */
    const char *obstacle;          /* Why it is the fallback. */
};

/* The caller's own groups, as folders; NULL where there is none. */
struct own_groups {
    const char *v1[CG_COUNT], *v2;
};

/* From the texts of /proc/self/cgroup and /proc/self/mountinfo. */
struct own_groups own_groups_parse(struct arena *arena, const char *groups, const char *mounts);
struct own_groups own_groups_read(struct arena *arena);

/* Under v2 this may move the caller into a scope, or the processes of its group into a leaf. */
struct placement placement_find(struct arena *arena);
/* The memory that the caller and its children may use. */
uint64_t placement_memory(void);
