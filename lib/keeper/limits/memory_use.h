/* How much memory a tree of processes holds, for the fallback, which has no cgroup to ask. */
#pragma once

#include "common/base/proc.h"

/* The memory files (memfd_create) that the processes have open, each counted once. */
uint64_t memory_in_open_files(const process_list *processes);
/* A quick sum that is too high where pages are shared. */
uint64_t memory_resident(const process_list *processes);
/* A slower sum that counts each page once. `in_files` is what tmpfs and memory files hold. */
uint64_t memory_exact(const process_list *processes, uint64_t in_files);
