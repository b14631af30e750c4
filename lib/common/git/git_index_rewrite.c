/*
 * Rewrites git's index with other flags or another status on a few entries, as `git update-index`
 * would.
 *
 * Both flags that make git pass over a file are set. Without skip-worktree, `git reset --hard`
 * would write the file, and a sparse checkout clears that flag on each file that exists.
 */
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/git/git_id.h"
#include "common/git/git_index.h"
#include "common/protect/snapshot.h"

#include <arpa/inet.h>
#include <sys/fsuid.h>

enum { VERSION_AT = 4, SIZE_AT = 36, PADDING = 8 };

struct index_edit {
    strings flagged;
    bool passes_over;
    refresh_list refreshed;
};

struct rewriter {
    const struct index_parser *parser;
    const struct index_edit *edit;
    bool has_extended;
    struct buf *out;
};

static void add16(struct buf *out, unsigned number)
{
    uint16_t ordered = htons((uint16_t)number);
    buf_add(out, &ordered, sizeof ordered);
}

/* The owner stays, because a sandbox may know that by another number. */
static void set_status(char *entry, const struct stat *status)
{
    const uint32_t identity[] = {
        htonl((uint32_t)status->st_ctim.tv_sec), htonl((uint32_t)status->st_ctim.tv_nsec),
        htonl((uint32_t)status->st_mtim.tv_sec), htonl((uint32_t)status->st_mtim.tv_nsec),
        htonl((uint32_t)status->st_dev),         htonl((uint32_t)status->st_ino)};
    uint32_t size = htonl((uint32_t)status->st_size);
    memcpy(entry, identity, sizeof identity);
    memcpy(entry + SIZE_AT, &size, sizeof size);
}

/* Git may have staged another version since the caller looked. */
static void refresh_entry(const struct rewriter *rewriter, const struct index_entry *entry,
                          size_t start)
{
    each (refresh, rewriter->edit->refreshed) {
        if (!equal(refresh->path, entry->path) || rewriter->out->failed)
            continue;
        cleanup_arena struct arena arena = {0};
        if (equal(refresh->id, git_id_text(&arena, entry->id, rewriter->parser->id_size)))
            set_status(rewriter->out->data + start, &refresh->status);
    }
}

static void rewrite_entry(void *context, const struct index_entry *entry)
{
    struct rewriter *rewriter = context;
    struct buf *out = rewriter->out;
    const char *old = rewriter->parser->bytes->data;
    size_t start = out->length;
    unsigned flags = entry->flags & ~(unsigned)INDEX_EXTENDED;
    unsigned extended = entry->extended_flags;
    bool is_chosen = !(flags & INDEX_STAGE) && strings_have(&rewriter->edit->flagged, entry->path);
    if (is_chosen && rewriter->edit->passes_over) {
        flags |= INDEX_ASSUME_UNCHANGED;
        extended |= INDEX_SKIP_WORKTREE;
    } else if (is_chosen) {
        flags &= ~(unsigned)INDEX_ASSUME_UNCHANGED;
        extended &= ~(unsigned)INDEX_SKIP_WORKTREE;
    }
    buf_add(out, old + entry->start, entry->flags_at - entry->start);
    if (!(flags & INDEX_STAGE))
        refresh_entry(rewriter, entry, start);
    if (extended) {
        add16(out, flags | INDEX_EXTENDED);
        add16(out, extended);
        rewriter->has_extended = true;
    } else {
        add16(out, flags);
    }
    buf_add(out, old + entry->name_at, entry->name_end - entry->name_at);
    if (rewriter->parser->version != 4)
        buf_add(out, (char[PADDING]){0}, (PADDING - (out->length - start) % PADDING) % PADDING);
}

/* Two extensions hold offsets, which are wrong now. They only help git to load the file faster. */
static void copy_extensions(const struct index_parser *parser, struct buf *out)
{
    for (size_t at = parser->extensions_at;;) {
        size_t size = git_index_next_extension(parser, at);
        const char *extension = parser->bytes->data + at;
        if (!size)
            return;
        if (!after(extension, "EOIE") && !after(extension, "IEOT"))
            buf_add(out, extension, size);
        at += size;
    }
}

static int rewrite(const struct buf *bytes, const struct index_edit *edit, struct buf *out)
{
    struct index_parser parser = {.bytes = bytes, .id_size = SHA1_ID_SIZE};
    struct rewriter rewriter = {&parser, edit, .out = out};
    unsigned char checksum[SHA256_ID_SIZE];
    if (!git_index_parse(&parser))
        parser = (struct index_parser){.bytes = bytes, .id_size = SHA256_ID_SIZE};
    if (!git_index_parse(&parser))
        return fail_with(EBADMSG);
    if (parser.shared_id)
        return fail_with(ENOTSUP);
    parser.visit = rewrite_entry;
    parser.context = &rewriter;
    buf_add(out, bytes->data, INDEX_HEADER_SIZE);
    (void)git_index_parse(&parser);
    copy_extensions(&parser, out);
    if (out->failed)
        return fail_with(ENOMEM);
    if (parser.version != 4) {
        uint32_t version = htonl(rewriter.has_extended ? 3 : 2);
        memcpy(out->data + VERSION_AT, &version, sizeof version);
    }
    if (git_checksum(parser.id_size, "", out->data, out->length, checksum) < 0)
        return -1;
    buf_add(out, checksum, parser.id_size);
    if (out->failed)
        return fail_with(ENOMEM);
    return 0;
}

/* Git looks twice at a file that is no older than the index, so the index must keep its time. */
static int copy_status(int lock, const struct stat *status)
{
    if (geteuid() == 0 && fchownat(lock, "", status->st_uid, status->st_gid, AT_EMPTY_PATH) < 0)
        return -1;
    if (fchmod(lock, status->st_mode & 0666) < 0)
        return -1;
    return futimens(lock, (struct timespec[]){status->st_atim, status->st_mtim});
}

static int fill_lock(int lock, int folder, const char *name, const struct index_edit *edit)
{
    cleanup_buf struct buf old = {0};
    cleanup_buf struct buf new = {0};
    struct stat status;
    cleanup_fd int index = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (index < 0 || fstat(index, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode))
        return fail_with(EINVAL);
    if (fd_read_all(index, &old, INDEX_SIZE_MAX) < 0)
        return -1;
    if (rewrite(&old, edit, &new) < 0)
        return -1;
    if (fd_write_all(lock, new.data, new.length) < 0)
        return -1;
    return copy_status(lock, &status);
}

static int replace_index(int folder, const char *name, const struct index_edit *edit)
{
    char lock_name[NAME_MAX + 1];
    snprintf(lock_name, sizeof lock_name, "%s.lock", name);
    cleanup_fd int lock = openat(folder, lock_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (lock < 0)
        return -1;
    if (fill_lock(lock, folder, name, edit) == 0 && renameat(folder, lock_name, folder, name) == 0)
        return 0;
    int cause = errno;
    (void)unlinkat(folder, lock_name, 0);
    return fail_with(cause);
}

static int replace_as_owner(int folder, const char *name, const struct index_edit *edit)
{
    struct stat owner;
    if (fstat(folder, &owner) < 0)
        return -1;
    (void)setfsgid(owner.st_gid);
    (void)setfsuid(owner.st_uid);
    int result = replace_index(folder, name, edit);
    int cause = errno;
    (void)setfsuid(geteuid());
    (void)setfsgid(getegid());
    errno = cause;
    return result;
}

static int edit_index(const char *index, const struct index_edit *edit)
{
    const char *name;
    cleanup_fd int folder = snapshot_open_parent(AT_FDCWD, index, &name);
    if (folder < 0)
        return -1;
    if (replace_index(folder, name, edit) == 0)
        return 0;
    /* Root's cow workspace has mapped owners, and takes no file of root's own. */
    if (errno == EOVERFLOW)
        return replace_as_owner(folder, name, edit);
    return -1;
}

int git_index_pass_over(const char *index, const strings *paths, bool passes_over)
{
    return edit_index(index, &(struct index_edit){.flagged = *paths, .passes_over = passes_over});
}

int git_index_refresh(const char *index, const refresh_list *refreshed)
{
    return edit_index(index, &(struct index_edit){.refreshed = *refreshed});
}
