/* What the sandboxes of one workspace and sbx-ctl tell each other through its store. */
#include "common/base/clock.h"
#include "common/base/fields.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/sha256.h"
#include "common/base/text.h"
#include "common/git/git_index.h"
#include "common/protect/pending_store.h"

#include <inttypes.h>
#include <sys/file.h>

#define APPROVED "approved"
#define INDEX_PATIENCE (300 * MILLISECOND)
enum { APPROVED_MAX = 4096 };

bool store_journal_is_abandoned(int journal)
{
    return flock(journal, LOCK_SH | LOCK_NB) == 0;
}

struct journal_count store_count_journals(const struct pending_store *store)
{
    struct journal_count count = {0};
    cleanup_dir DIR *listing = dir_open(store->runs, ".");
    each_entry (entry, listing) {
        cleanup_fd int journal = openat(store->runs, entry->d_name, O_RDONLY | O_CLOEXEC);
        if (store_journal_is_abandoned(journal))
            count.abandoned++;
        else
            count.kept++;
    }
    return count;
}

bool store_is_placeholder(const struct pending_store *store, const char *path, const snapshot *disk)
{
    if (disk->count != 1 || disk->items[0].size)
        return false;
    bool is_plain = S_ISREG(disk->items[0].mode) || S_ISDIR(disk->items[0].mode);
    return is_plain && store_has_mark(store, (struct host_mark){path, ""});
}

/* One that somebody has written to meanwhile is a file like any other. */
static int remove_placeholder(const struct pending_store *store, const char *path)
{
    cleanup_arena struct arena arena = {0};
    struct snapshot_reader reader = {.arena = &arena, .entries_left = 1};
    snapshot disk;
    if (snapshot_read(&reader, AT_FDCWD, path, &disk) < 0)
        return errno == EFBIG ? 0 : -1;
    if (!store_is_placeholder(store, path, &disk))
        return 0;
    return snapshot_write(AT_FDCWD, path, &disk, &(snapshot){0}, WRITE_WHOLE);
}

static int restore_index(const mark_list *marks, const char *index)
{
    cleanup_arena struct arena arena = {0};
    strings entries = {0};
    uint64_t deadline = clock_now() + INDEX_PATIENCE;
    each (mark, *marks)
        if (equal(mark->path, index))
            *vec_push(&arena, &entries) = mark->entry;
    if (arena.failed)
        return -1;
    while (git_index_pass_over(index, &entries, false) < 0) {
        if (errno == ENOENT)
            return 0;
        if (errno != EEXIST || clock_now() > deadline)
            return -1;
        clock_sleep(5 * MILLISECOND);
    }
    return 0;
}

const char *store_remove_marks(struct pending_store *store)
{
    cleanup_arena struct arena arena = {0};
    const mark_list marks = store->marks;
    strings restored = {0};
    const char *failed = NULL;
    each (mark, marks) {
        bool is_undone = strings_have(&restored, mark->path);
        if (!*mark->entry)
            is_undone = remove_placeholder(store, mark->path) == 0;
        else if (!is_undone && !equal(failed, mark->path))
            is_undone = restore_index(&marks, mark->path) == 0;
        if (!is_undone) {
            failed = mark->path;
            continue;
        }
        *vec_push(&arena, &restored) = mark->path;
        store_set_mark(store, *mark, false);
    }
    /* A mark that stays in the file is undone once more, to no effect. */
    (void)store_save(store);
    return failed;
}

const char *store_keep_copy(const struct pending_store *store, struct arena *arena,
                            const struct file_entry *entry)
{
    const char *name = arena_printf(arena, "earlier-%016" PRIx64, text_hash(entry->data));
    if (file_replace(store->folder, name, entry->data, entry->size, 0600) < 0)
        return NULL;
    return path_join(arena, text_or(path_of_fd(arena, store->folder), ""), name);
}

static int digest_of(const char *top, const struct file_entry *entry, char hex[SHA256_HEX_SIZE])
{
    struct sha256 hash;
    const char *type = "link";
    if (S_ISREG(entry->mode))
        type = entry->mode & S_IXUSR ? "program" : "file";
    sha256_start(&hash);
    sha256_add(&hash, top, strlen(top));
    sha256_add(&hash, entry->path, strlen(entry->path) + 1);
    sha256_add(&hash, type, strlen(type) + 1);
    sha256_add(&hash, entry->data, entry->size);
    return sha256_finish(&hash, hex);
}

strings store_approved(struct arena *arena, const struct pending_store *store)
{
    field_list fields = {0};
    strings digests = {0};
    (void)fields_load(arena, store->folder, APPROVED, &fields);
    each (field, fields)
        *vec_push(arena, &digests) = field->data;
    return digests;
}

bool is_approved(const strings *approved, const char *top, const struct file_entry *entry)
{
    char digest[SHA256_HEX_SIZE];
    if (!approved->count || !(S_ISREG(entry->mode) || S_ISLNK(entry->mode)))
        return false;
    return digest_of(top, entry, digest) == 0 && strings_have(approved, digest);
}

/* A version that is forgotten only becomes pending when a command brings it back. */
void store_approve(const struct pending_store *store, const char *top, const snapshot *entries)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf text = {0};
    strings digests = store_approved(&arena, store);
    size_t known = digests.count;
    each (entry, *entries) {
        char digest[SHA256_HEX_SIZE];
        bool has_content = S_ISREG(entry->mode) || S_ISLNK(entry->mode);
        if (has_content && digest_of(top, entry, digest) == 0)
            strings_add_once(&arena, &digests, digest);
    }
    if (digests.count == known || arena.failed)
        return;
    for (size_t i = digests.count - smaller(digests.count, APPROVED_MAX); i < digests.count; i++)
        fields_add_text(&text, digests.items[i]);
    (void)fields_save(store->folder, APPROVED, &text);
}
