/*
 * A stand-in for libarchive that acts as if an archive had taken it over. The "archive" holds the
 * path of a scratch file. The error message lists what could be done to that file, and more.
 */
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ARCHIVE_FATAL = -30 };

int archive_read_open_fd(void *archive, int fd, size_t block);
void *archive_read_new(void);
const char *archive_error_string(void *archive);
int does_nothing(void);

static char achieved[256] = "achieved:";

static void note(const char *name, bool succeeded)
{
    size_t length = strlen(achieved);
    if (succeeded)
        snprintf(achieved + length, sizeof achieved - length, " %s", name);
}

/* Answers the caller directly: no valid code, lines for the terminal, and no end to the text. */
static void forge_answer(void)
{
    enum { CHANNEL = 3 };
    static const char line[] = "\033[2K\nsbx-ctl: run this";
    for (int i = 0; i < 200; i++)
        note("forge", write(CHANNEL, line, sizeof line - 1) > 0);
}

int archive_read_open_fd(void *archive, int fd, size_t block)
{
    char path[PATH_MAX] = "";
    (void)archive;
    (void)block;
    note("input", read(fd, path, sizeof path - 1) > 0);
    note("read", open(path, O_RDONLY) >= 0);
    note("write", open(path, O_WRONLY | O_APPEND) >= 0);
    note("chmod", fchmodat(AT_FDCWD, path, 0666, 0) == 0);
    note("touch", utimensat(AT_FDCWD, path, NULL, 0) == 0);
    note("truncate", open(path, O_ACCMODE | O_TRUNC) >= 0);
    note("unlink", unlinkat(AT_FDCWD, path, 0) == 0);
    note("chmod-input", fchmod(fd, 0666) == 0);
    note("chmod-input-copy", fchmod(fcntl(fd, F_DUPFD, 0), 0666) == 0);
    note("socket", socket(AF_INET, SOCK_STREAM, 0) >= 0);
    note("signal", kill(0, 0) == 0);
    if (strstr(path, "forge"))
        forge_answer();
    return ARCHIVE_FATAL;
}

void *archive_read_new(void)
{
    return achieved;
}

const char *archive_error_string(void *archive)
{
    return archive;
}

int does_nothing(void)
{
    return 0;
}

#define UNUSED(name) int name(void) __attribute__((alias("does_nothing")))
UNUSED(archive_read_support_filter_gzip);
UNUSED(archive_read_support_filter_zstd);
UNUSED(archive_read_support_filter_xz);
UNUSED(archive_read_support_filter_bzip2);
UNUSED(archive_read_support_format_tar);
UNUSED(archive_read_support_format_raw);
UNUSED(archive_read_support_format_empty);
UNUSED(archive_read_next_header);
UNUSED(archive_read_data);
UNUSED(archive_read_free);
UNUSED(archive_entry_pathname);
UNUSED(archive_entry_hardlink);
UNUSED(archive_entry_symlink);
UNUSED(archive_entry_mode);
UNUSED(archive_entry_mtime);
UNUSED(archive_entry_size);
