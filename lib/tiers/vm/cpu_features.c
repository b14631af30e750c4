/* Reads the CPU's flags as the kernel lists them, which leaves out what the firmware turned off. */
#include "tiers/vm/cpu_features.h"

#include "common/base/file.h"
#include "common/base/text.h"

bool cpuinfo_has_virtualization(const char *text)
{
    cleanup_arena struct arena arena = {0};
    const char *line = strstr(text, "\nflags");
    if (!line)
        return false;
    line++;
    strings flags = strings_split(&arena, arena_slice(&arena, line, strcspn(line, "\n")), ' ');
    return strings_have(&flags, "vmx") || strings_have(&flags, "svm");
}

bool cpu_has_virtualization(void)
{
    /* Enough for the first CPU. The whole file is long on a large host. */
    char text[8 * KIB];
    if (file_read_short(AT_FDCWD, "/proc/cpuinfo", text, sizeof text) < 0)
        return false;
    return cpuinfo_has_virtualization(text);
}
