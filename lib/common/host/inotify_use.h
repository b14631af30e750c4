/* Where inotify tells of every change, and how much of it sbx may use. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Whether a file system of this statfs type changes only through this kernel. */
bool file_system_is_local(unsigned long type);
/* How many watches one tree may have. The user's editor and build tools need some too. */
size_t inotify_share_of_watches(void);
