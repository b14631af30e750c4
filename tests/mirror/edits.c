/* Makes random edits, keeps the ledger of them, and takes stock of a tree. */
#include "mirror_test.h"

#include "common/base/file.h"
#include "common/base/path.h"

enum { TOKEN_SIZE = 6, HOLE = 256 * 1024, LARGE = 70000 };

struct ledger *ledger;
static unsigned short random_state[3];

void random_seed(unsigned seed)
{
    random_state[0] = 0x330e;
    random_state[1] = (unsigned short)seed;
    random_state[2] = (unsigned short)(seed >> 16);
}

unsigned random_below(unsigned bound)
{
    return (unsigned)(erand48(random_state) * bound);
}

static uint64_t hash_bytes(uint64_t hash, const void *data, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        memcpy(&word, (const char *)data + at, smaller(sizeof word, size - at));
        hash = (hash ^ word ^ (hash >> 29)) * 0x9e3779b97f4a7c15 + size;
    }
    return hash;
}

static bool is_version(uint64_t hash)
{
    for (size_t i = 0; i < ledger->version_count; i++)
        if (ledger->versions[i] == hash)
            return true;
    return false;
}

static uint64_t count_file(const char *path, const struct stat *status, struct census *census)
{
    cleanup_buf struct buf content = {0};
    require(file_read(AT_FDCWD, path, &content, 64 * MIB) == 0);
    const char *start = buf_text(&content);
    const char *end = start + content.length;
    uint64_t hash = hash_bytes(1, start, content.length);
    /* Where O_TMPFILE is missing, a file in the making has this name. It keeps nothing safe. */
    if (after(path_name(path), ".sbx-part-"))
        return hash;
    for (const char *at = start; (at = memchr(at, 'T', (size_t)(end - at))); at++)
        census->tokens[strtoul(at + 1, NULL, 10) % TOKENS_MAX] = true;
    if (!is_version(hash))
        census->torn++;
    bool has_hole = memchr(start, 0, content.length) != NULL;
    if (has_hole && status->st_blocks * 512 >= status->st_size)
        census->filled++;
    return hash;
}

static uint64_t count_entry(const char *path, struct census *census)
{
    cleanup_arena struct arena arena = {0};
    struct stat status;
    strings names = {0};
    if (lstat(path, &status) < 0)
        return 0;
    if (strstr(path_name(path), MIRROR_ASIDE))
        census->asides++;
    if (S_ISREG(status.st_mode))
        return count_file(path, &status, census) + status.st_mode;
    if (S_ISLNK(status.st_mode)) {
        const char *target = path_link(&arena, AT_FDCWD, path);
        return hash_bytes(2, target, strlen(target));
    }
    uint64_t hash = status.st_mode;
    require(dir_names(&arena, AT_FDCWD, path, &names) == 0);
    each (name, names) {
        uint64_t below = count_entry(path_join(&arena, path, *name), census);
        hash = hash_bytes(hash + below, *name, strlen(*name));
    }
    return hash;
}

void census_take(const char *path, struct census *census)
{
    *census = (struct census){0};
    census->hash = count_entry(path, census);
}

static void note_deletion(const char *path)
{
    struct census census;
    census_take(path, &census);
    for (size_t token = 0; token < TOKENS_MAX; token++)
        if (census.tokens[token])
            ledger->deleted[token] = true;
}

static void delete_path(const char *path)
{
    note_deletion(path);
    require(remove_tree(AT_FDCWD, path) == 0);
}

void write_token(const char *path, int flags)
{
    static char padding[LARGE];
    struct census ignored = {0};
    struct stat status;
    if (!(flags & O_APPEND))
        note_deletion(path);
    cleanup_fd int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0644);
    require(fd >= 0 && ledger->tokens < TOKENS_MAX && ledger->version_count < VERSIONS_MAX);
    if (after(path, "host/"))
        ledger->host_had[ledger->tokens] = true;
    require(dprintf(fd, "T%04u\n", ledger->tokens++) == TOKEN_SIZE);
    unsigned shape = random_below(12);
    if (shape == 0)
        require(fd_write_all(fd, memset(padding, '.', sizeof padding), sizeof padding) == 0);
    if (shape == 1)
        require(ftruncate(fd, lseek(fd, 0, SEEK_END) + HOLE) == 0);
    require(fstat(fd, &status) == 0);
    ledger->versions[ledger->version_count++] = count_file(path, &status, &ignored);
}

/* So few names that the two ends often meet. Its folder exists, and is reached through no link. */
static const char *random_path(struct arena *arena, const char *top, struct stat *status)
{
    for (int depth = 0;; depth++) {
        top = arena_printf(arena, "%s/%c", top, 'a' + random_below(4));
        if (lstat(top, status) < 0)
            status->st_mode = 0;
        if (!S_ISDIR(status->st_mode) || depth == 3 || random_below(3) == 0)
            return top;
    }
}

static void move_path(const char *from, const char *to)
{
    if (path_within(to, from) || path_within(from, to))
        return;
    delete_path(to);
    require(rename(from, to) == 0);
}

static void swap_paths(const char *a, const char *b)
{
    if (!path_within(a, b) && !path_within(b, a))
        require(renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE) == 0);
}

enum edit { MOVE, SWAP, DELETE, CHMOD, SYMLINK, HARD_LINK, FOLDER, WRITE, APPEND };

void edit_at_random(const char *top, bool may_write)
{
    static const enum edit edits[] = {MOVE,    MOVE,      MOVE,   SWAP,   DELETE, CHMOD,
                                      SYMLINK, HARD_LINK, FOLDER, FOLDER, WRITE,  WRITE,
                                      WRITE,   APPEND,    APPEND, APPEND};
    cleanup_arena struct arena arena = {0};
    struct stat status;
    struct stat other_status;
    const char *path = random_path(&arena, top, &status);
    const char *other = random_path(&arena, top, &other_status);
    bool is_file = S_ISREG(status.st_mode);
    switch (edits[random_below(may_write ? COUNT(edits) : 6)]) {
    case MOVE:
        if (status.st_mode)
            move_path(path, other);
        break;
    case SWAP:
        if (status.st_mode && other_status.st_mode)
            swap_paths(path, other);
        break;
    case DELETE:
        delete_path(path);
        break;
    case CHMOD:
        if (is_file || S_ISDIR(status.st_mode))
            require(chmod(path, 0700 | random_below(0100)) == 0);
        break;
    case SYMLINK:
        delete_path(path);
        require(symlink(path_name(other), path) == 0);
        break;
    case HARD_LINK:
        if (is_file && !other_status.st_mode)
            require(link(path, other) == 0);
        break;
    case FOLDER:
        delete_path(path);
        require(mkdir(path, 0755) == 0);
        write_token(path_join(&arena, path, path_name(other)), O_TRUNC);
        break;
    case WRITE:
        if (!is_file)
            delete_path(path);
        write_token(path, O_TRUNC);
        break;
    case APPEND:
        if (is_file || !status.st_mode)
            write_token(path, O_APPEND);
        break;
    }
}
