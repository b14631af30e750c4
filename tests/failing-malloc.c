/*
 * For /etc/ld.so.preload in a private mount namespace: fails one allocation among all of sbx's
 * processes and threads. They share /etc/countdown, which holds a struct countdown.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t size);

static struct countdown {
    long left;      /* How many allocations succeed first. */
    long unchecked; /* Set if the one that failed was made under a function in `careless`. */
} * countdown;

__attribute__((constructor)) static void attach(void)
{
    int fd = strncmp(program_invocation_short_name, "sbx-", 4) == 0 ? open("/etc/countdown", O_RDWR)
                                                                    : -1;
    if (fd < 0)
        return;

    /* The first backtrace loads a library, which must not happen in the middle of a failure. */
    void *frame;
    backtrace(&frame, 1);
    countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

/* These of json-c 0.16 and libarchive 3.6 do not check each of their allocations. */
static const char *const careless[] = {"json_tokener_parse_ex", "archive_read_new",
                                       "archive_read_set_callback_data2"};

static bool is_under_careless_function(void)
{
    void *frames[16];
    int count = backtrace(frames, sizeof frames / sizeof *frames);
    for (int i = 0; i < count; i++) {
        Dl_info place;
        if (!dladdr(frames[i], &place) || !place.dli_sname)
            continue;
        for (size_t k = 0; k < sizeof careless / sizeof *careless; k++)
            if (strcmp(place.dli_sname, careless[k]) == 0)
                return true;
    }
    return false;
}

static bool fails(void)
{
    if (!countdown)
        return false;
    if (__atomic_fetch_sub(&countdown->left, 1, __ATOMIC_RELAXED) != 0)
        return false;
    countdown->unchecked = is_under_careless_function();
    errno = ENOMEM;
    return true;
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
