/* Makes and compares the fingerprints of files. */
#include "caller/changes/fingerprint.h"

#include "caller/changes/layer.h"
#include "common/base/sha256.h"

#define NO_DIGEST "-"
enum { STAMP_SIZE = 96 };

/* A stamp changes with each write to a file, even one that leaves the same bytes. */
static void format_stamp(const struct stat *status, char stamp[STAMP_SIZE])
{
    snprintf(stamp, STAMP_SIZE, "%llu:%lld:%lld.%ld", (unsigned long long)status->st_ino,
             (long long)status->st_size, (long long)status->st_ctim.tv_sec,
             status->st_ctim.tv_nsec);
}

static int hash_file(int root, const char *path, char hex[SHA256_HEX_SIZE])
{
    cleanup_fd int fd = layer_open(root, path);
    if (fd < 0)
        return -1;
    return sha256_of_fd(fd, hex);
}

static int hash_entry(int root, const char *path, mode_t mode, char hex[SHA256_HEX_SIZE])
{
    cleanup_buf struct buf text = {0};
    if (S_ISREG(mode))
        return hash_file(root, path, hex);
    if (!S_ISLNK(mode))
        return -1;
    if (layer_read(root, path, mode, &text, PATH_MAX) < 0)
        return -1;
    return sha256_of(text.data, text.length, hex);
}

/* Fails if the file is no longer what `status` describes, since the digest could be of either. */
static int digest(int root, const char *path, const struct stat *status, char hex[SHA256_HEX_SIZE])
{
    char before[STAMP_SIZE], now[STAMP_SIZE];
    struct stat afterwards;
    if (hash_entry(root, path, status->st_mode, hex) < 0)
        return -1;
    if (layer_look(root, path, &afterwards) < 0)
        return -1;
    format_stamp(status, before);
    format_stamp(&afterwards, now);
    if (!equal(before, now))
        return -1;
    return 0;
}

const char *fingerprint_of_folder(struct arena *arena, mode_t mode)
{
    return arena_printf(arena, "d %o", mode);
}

const char *fingerprint_of_file(struct arena *arena, int root, const char *path,
                                const struct stat *status, bool with_digest)
{
    char hex[SHA256_HEX_SIZE];
    char stamp[STAMP_SIZE];
    const char *stored_digest = NO_DIGEST;
    if (with_digest && digest(root, path, status, hex) == 0)
        stored_digest = hex;
    format_stamp(status, stamp);
    return arena_printf(arena, "f %o %s %s", status->st_mode, stored_digest, stamp);
}

const char *fingerprint_of_status(struct arena *arena, const struct stat *status)
{
    if (!status->st_mode)
        return FINGERPRINT_NOTHING;
    if (S_ISDIR(status->st_mode))
        return fingerprint_of_folder(arena, status->st_mode);
    return fingerprint_of_file(arena, -1, "", status, false);
}

mode_t fingerprint_mode(const char *fingerprint)
{
    return (mode_t)strtoul(strchrnul(fingerprint, ' '), NULL, 8);
}

mode_t fingerprint_type(const char *fingerprint)
{
    return fingerprint_mode(fingerprint) & S_IFMT;
}

uint64_t fingerprint_size(const char *fingerprint)
{
    const char *colon = strchr(fingerprint, ':');
    if (!colon)
        return 0;
    return strtoull(colon + 1, NULL, 10);
}

bool fingerprint_is_current(const char *fingerprint, const struct stat *status)
{
    char stamp[STAMP_SIZE];
    if (!status->st_mode || S_ISDIR(status->st_mode))
        return fingerprint_matches(fingerprint, -1, "", status);
    const char *last_space = strrchr(fingerprint, ' ');
    format_stamp(status, stamp);
    return last_space && equal(last_space + 1, stamp);
}

bool fingerprint_matches(const char *fingerprint, int root, const char *path,
                         const struct stat *status)
{
    char start[32];
    char stamp[STAMP_SIZE];
    char hex[SHA256_HEX_SIZE];
    if (!status->st_mode)
        return equal(fingerprint, FINGERPRINT_NOTHING);
    if (S_ISDIR(status->st_mode)) {
        snprintf(start, sizeof start, "d %o", status->st_mode);
        return equal(fingerprint, start);
    }
    snprintf(start, sizeof start, "f %o ", status->st_mode);
    const char *known_digest = after(fingerprint, start);
    if (!known_digest)
        return false;
    const char *space = strchr(known_digest, ' ');
    if (!space)
        return false;
    const char *known_stamp = space + 1;
    format_stamp(status, stamp);
    if (equal(known_stamp, stamp))
        return true;
    if (after(known_digest, NO_DIGEST) ||
        fingerprint_size(fingerprint) != (uint64_t)status->st_size)
        return false;
    if (digest(root, path, status, hex) < 0)
        return false;
    return after(known_digest, hex) != NULL;
}
