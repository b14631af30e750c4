/* Finds built-in filters, and compiles and caches users' filters. */
#include "caller/filter/filter.h"

#include "caller/filter/compile.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/sha256.h"
#include "common/base/text.h"
#include "config.h"

#include <sys/utsname.h>

program filter_builtin(const char *name)
{
    for (const struct builtin_filter *filter = builtin_filters; filter->name; filter++)
        if (equal(filter->name, name))
            return (program){(struct sock_filter *)filter->code, filter->count};
    return (program){0};
}

/*
 * The key covers all that the result depends on. The compiled default profile is part of it,
 * since a change to the compiler or to the syscall table shows there.
 */
static const char *cache_path(struct arena *arena, const char *cache, const struct buf *text,
                              unsigned kernel)
{
    struct sha256 hash;
    char key[SHA256_HEX_SIZE];
    program sample = filter_builtin("default");
    sha256_start(&hash);
    sha256_add(&hash, SBX_BUILD_VERSION, sizeof SBX_BUILD_VERSION);
    sha256_add(&hash, sample.items, sample.count * sizeof *sample.items);
    sha256_add(&hash, &syscall_count, sizeof syscall_count);
    sha256_add(&hash, &kernel, sizeof kernel);
    sha256_add(&hash, text->data, text->length);
    sha256_finish(&hash, key);
    return path_join(arena, cache, key);
}

/* Whoever else could write an entry could choose the filter. */
static int read_own_file(const char *path, struct buf *out)
{
    struct stat status;
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) < 0)
        return -1;
    if (status.st_uid != geteuid() || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return -1;
    return fd_read_all(fd, out, 64 * KIB);
}

/* An entry is the digest of the code, and then the code. A damaged entry is ignored. */
static bool cache_read(struct arena *arena, const char *path, program *out)
{
    cleanup_buf struct buf entry = {0};
    char digest[SHA256_HEX_SIZE];
    if (read_own_file(path, &entry) < 0)
        return false;
    if (entry.length <= sizeof digest)
        return false;
    const char *code = entry.data + sizeof digest;
    size_t size = entry.length - sizeof digest;
    if (sha256_of(code, size, digest) < 0)
        return false;
    if (memcmp(digest, entry.data, sizeof digest) != 0)
        return false;
    for (size_t at = 0; at + sizeof *out->items <= size; at += sizeof *out->items)
        memcpy(vec_push(arena, out), code + at, sizeof *out->items);
    return true;
}

/* A cache that cannot be written costs only time. */
static void cache_write(const char *cache, const char *path, const program *filter)
{
    cleanup_buf struct buf entry = {0};
    char digest[SHA256_HEX_SIZE];
    size_t size = filter->count * sizeof *filter->items;
    if (sha256_of(filter->items, size, digest) < 0)
        return;
    buf_add(&entry, digest, sizeof digest);
    buf_add(&entry, filter->items, size);
    if (entry.failed)
        return;
    if (make_folders(cache, 0700) < 0)
        return;
    (void)file_replace(AT_FDCWD, path, entry.data, entry.length, 0600);
}

static int compile_text(struct arena *arena, const char *text, unsigned kernel, program *out,
                        sbx_error **err)
{
    struct profile profile;
    if (profile_parse(arena, text, (struct profile_options){.kernel = kernel}, &profile, err) < 0)
        return -1;
    return profile_compile(arena, &profile, out, err);
}

int filter_from_file(struct arena *arena, const char *path, const char *cache, program *out,
                     sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    cleanup_arena struct arena scratch = {0};
    struct utsname system;
    *out = (program){0};
    if (text_load(path, &text, err) < 0)
        return -1;
    if (uname(&system) < 0)
        return fail_errno(err, "cannot read the kernel's version");
    unsigned kernel = kernel_number(system.release);

    const char *entry = NULL;
    if (cache) {
        if (sha256_load(err) < 0)
            return -1;
        entry = cache_path(&scratch, cache, &text, kernel);
        if (cache_read(arena, entry, out))
            return 0;
    }
    program compiled;
    if (compile_text(&scratch, buf_text(&text), kernel, &compiled, err) < 0)
        return fail_context(err, "%s", path);
    if (cache)
        cache_write(cache, entry, &compiled);
    program_chain(arena, out, &compiled);
    return 0;
}
