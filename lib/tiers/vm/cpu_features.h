/* Says whether the CPU can run a guest's kernel unchanged. */
#pragma once

#include <stdbool.h>

/* Whether the first "flags" line in the text of /proc/cpuinfo has vmx or svm. */
bool cpuinfo_has_virtualization(const char *text);
/* The same for this host. It is false if that cannot be read. */
bool cpu_has_virtualization(void);
