/* Built-in filters, and the cache of users' filters. */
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
 * The key covers all that the result depends on. The built-in default stands for the compiler and
 * the syscall table, since a change to either changes it.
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

/* An entry is the code's own digest, then the code. A damaged or foreign one is ignored. */
static bool cache_read(struct arena *arena, const char *path, program *out)
{
    cleanup_buf struct buf entry = {0};
    cleanup_fd int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    struct stat status;
    char digest[SHA256_HEX_SIZE];
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_uid != geteuid() || (status.st_mode & 022) ||
        fd_read_all(fd, &entry, 64 * KIB) < 0 || entry.length <= sizeof digest)
        return false;
    const char *code = entry.data + sizeof digest;
    size_t size = entry.length - sizeof digest;
    sha256_of(code, size, digest);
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
    sha256_of(filter->items, filter->count * sizeof *filter->items, digest);
    buf_add(&entry, digest, sizeof digest);
    buf_add(&entry, filter->items, filter->count * sizeof *filter->items);
    if (!entry.failed && make_folders(cache, 0700) == 0)
        (void)file_replace(AT_FDCWD, path, entry.data, entry.length, 0600);
}

int filter_from_file(struct arena *arena, const char *path, const char *cache, program *out,
                     sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    cleanup_arena struct arena scratch = {0};
    struct utsname system;
    struct profile profile;
    program compiled;
    *out = (program){0};
    if (text_load(path, &text, err) < 0)
        return -1;
    if (uname(&system) < 0)
        return fail_errno(err, "cannot read the kernel's version");
    if (cache && sha256_load(err) < 0)
        return -1;
    struct profile_options options = {.kernel = kernel_number(system.release)};
    const char *entry = cache ? cache_path(&scratch, cache, &text, options.kernel) : NULL;
    if (entry && cache_read(arena, entry, out))
        return 0;
    if (profile_parse(&scratch, buf_text(&text), options, &profile, err) < 0 ||
        profile_compile(&scratch, &profile, &compiled, err) < 0)
        return fail_context(err, "%s", path);
    if (entry)
        cache_write(cache, entry, &compiled);
    program_chain(arena, out, &compiled);
    return 0;
}
