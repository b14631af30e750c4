/*
 * For /etc/ld.so.preload in a private mount namespace: fails one allocation among all of sbx's
 * processes. /etc/countdown, which they share, holds how many succeed first.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static long *countdown;

__attribute__((constructor)) static void attach(void)
{
    int fd = strncmp(program_invocation_short_name, "sbx-", 4) == 0 ? open("/etc/countdown", O_RDWR)
                                                                    : -1;
    if (fd < 0)
        return;
    countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

static bool fails(void)
{
    return countdown && __atomic_fetch_sub(countdown, 1, __ATOMIC_RELAXED) == 0 && (errno = ENOMEM);
}

void *malloc(size_t size)
{
    return fails() ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails() ? NULL : __libc_calloc(count, size);
}

void *realloc(void *old, size_t size)
{
    return fails() ? NULL : __libc_realloc(old, size);
}
