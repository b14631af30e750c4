/* Turns what libgit2 reads from an index or an object into plain lists. */
#include "common/git/libgit_store.h"

#include "config.h"

#if SBX_HAVE_LIBGIT2

#include "common/base/path.h"
#include "common/git/libgit_calls.h"

/* An index, a commit, a tag or a tree is held in memory whole. */
#define INDEX_MAX (256 * MIB)
#define OBJECT_MAX (64 * MIB)

static void add_entry(const struct libgit_calls *calls, struct arena *arena,
                      libgit_entries *entries, const git_oid *id, struct libgit_entry entry)
{
    char text[LIBGIT_ID_LENGTH + 1];
    entry.id = arena_copy(arena, calls->git_oid_tostr(text, sizeof text, id));
    entry.path = arena_copy(arena, text_or(entry.path, ""));
    *vec_push(arena, entries) = entry;
}

static unsigned lasting_flags(const git_index_entry *entry)
{
    unsigned usual = entry->flags & (GIT_INDEX_ENTRY_STAGEMASK | GIT_INDEX_ENTRY_VALID);
    unsigned extended = entry->flags_extended & GIT_INDEX_ENTRY_EXTENDED_FLAGS;
    return usual | extended << 16;
}

int libgit_read_index(struct libgit *git, struct arena *arena, int fd, libgit_entries *entries)
{
    const struct libgit_calls *calls = git->calls;
    const char *path = path_through_fd(arena, fd);
    struct stat status;
    git_index *index;
    /* libgit2 would take a file that it cannot find for an empty index. */
    if (stat(path, &status) < 0 || (uint64_t)status.st_size > INDEX_MAX)
        return -1;
    if (calls->git_index_open(&index, path) < 0)
        return -1;
    for (size_t i = 0; i < calls->git_index_entrycount(index); i++) {
        const git_index_entry *entry = calls->git_index_get_byindex(index, i);
        add_entry(
            calls, arena, entries, &entry->id,
            (struct libgit_entry){.path = entry->path,
                                  .mode = entry->mode,
                                  .flags = lasting_flags(entry),
                                  .size = entry->file_size,
                                  .modified = {entry->mtime.seconds, entry->mtime.nanoseconds}});
    }
    calls->git_index_free(index);
    if (arena->failed)
        return -1;
    return 0;
}

int libgit_store_open(struct libgit_store *store, struct libgit *git, const char *folder)
{
    *store = (struct libgit_store){.git = git};
    if (git->calls->git_odb_open(&store->objects, folder) < 0)
        return -1;
    return git->calls->git_repository_wrap_odb(&store->reader, store->objects);
}

/* As an alternate, a backend is asked only for what the host lacks. */
int libgit_store_add_loose(struct libgit_store *store, const char *folder)
{
    const struct libgit_calls *calls = store->git->calls;
    git_odb_backend *backend;
    if (calls->git_odb_backend_loose(&backend, folder, -1, 0, 0, 0) < 0)
        return -1;
    return calls->git_odb_add_alternate(store->objects, backend, 0);
}

int libgit_store_add_pack(struct libgit_store *store, const char *pack_index)
{
    const struct libgit_calls *calls = store->git->calls;
    git_odb_backend *backend;
    if (calls->git_odb_backend_one_pack(&backend, pack_index) < 0)
        return -1;
    return calls->git_odb_add_alternate(store->objects, backend, 0);
}

void libgit_store_close(struct libgit_store *store)
{
    if (store->reader)
        store->git->calls->git_repository_free(store->reader);
    if (store->objects)
        store->git->calls->git_odb_free(store->objects);
    *store = (struct libgit_store){0};
}

static int parse_id(const struct libgit_store *store, const char *text, git_oid *id)
{
    if (!store->reader || strlen(text) != LIBGIT_ID_LENGTH)
        return -1;
    return store->git->calls->git_oid_fromstr(id, text);
}

bool libgit_store_has(struct libgit_store *store, const char *id)
{
    git_oid parsed;
    if (parse_id(store, id, &parsed) < 0)
        return false;
    return store->git->calls->git_odb_exists(store->objects, &parsed) == 1;
}

bool libgit_store_is_ancestor(struct libgit_store *store, const char *id, const char *descendant)
{
    git_oid older, newer;
    if (parse_id(store, id, &older) < 0)
        return false;
    if (parse_id(store, descendant, &newer) < 0)
        return false;
    return store->git->calls->git_graph_descendant_of(store->reader, &newer, &older) == 1;
}

const char *libgit_store_merge_base(struct libgit_store *store, struct arena *arena,
                                    const char *first, const char *second)
{
    char text[LIBGIT_ID_LENGTH + 1];
    git_oid one, other, base;
    if (parse_id(store, first, &one) < 0)
        return NULL;
    if (parse_id(store, second, &other) < 0)
        return NULL;
    if (store->git->calls->git_merge_base(&base, store->reader, &one, &other) < 0)
        return NULL;
    return arena_copy(arena, store->git->calls->git_oid_tostr(text, sizeof text, &base));
}

const char *libgit_store_read_blob(struct libgit_store *store, struct arena *arena, const char *id,
                                   size_t limit, size_t *size)
{
    git_oid parsed;
    git_object_t type;
    git_odb_object *object;
    if (parse_id(store, id, &parsed) < 0)
        return NULL;
    const struct libgit_calls *calls = store->git->calls;
    if (calls->git_odb_read_header(size, &type, store->objects, &parsed) < 0)
        return NULL;
    if (*size > limit || calls->git_odb_read(&object, store->objects, &parsed) < 0)
        return NULL;
    *size = calls->git_odb_object_size(object);
    char *copy = arena_alloc(arena, *size + 1);
    if (copy)
        memcpy(copy, calls->git_odb_object_data(object), *size);
    calls->git_odb_object_free(object);
    return copy;
}

static void list_commit(const struct libgit_calls *calls, struct arena *arena,
                        const git_commit *commit, libgit_entries *entries)
{
    add_entry(calls, arena, entries, calls->git_commit_tree_id(commit),
              (struct libgit_entry){.mode = LIBGIT_MODE_TREE});
    for (unsigned i = 0; i < calls->git_commit_parentcount(commit); i++)
        add_entry(calls, arena, entries, calls->git_commit_parent_id(commit, i),
                  (struct libgit_entry){0});
}

static void list_tree(const struct libgit_calls *calls, struct arena *arena, const git_tree *tree,
                      libgit_entries *entries)
{
    for (size_t i = 0; i < calls->git_tree_entrycount(tree); i++) {
        const git_tree_entry *entry = calls->git_tree_entry_byindex(tree, i);
        add_entry(calls, arena, entries, calls->git_tree_entry_id(entry),
                  (struct libgit_entry){.path = calls->git_tree_entry_name(entry),
                                        .mode = calls->git_tree_entry_filemode(entry)});
    }
}

int libgit_store_read(struct libgit_store *store, struct arena *arena, const char *id,
                      libgit_entries *entries)
{
    git_oid parsed;
    git_object_t type;
    git_object *object;
    size_t size;
    if (parse_id(store, id, &parsed) < 0)
        return -1;
    const struct libgit_calls *calls = store->git->calls;
    if (calls->git_odb_read_header(&size, &type, store->objects, &parsed) < 0)
        return -1;
    if (type == GIT_OBJECT_BLOB)
        return 0;
    if (size > OBJECT_MAX || calls->git_object_lookup(&object, store->reader, &parsed, type) < 0)
        return -1;
    if (type == GIT_OBJECT_COMMIT)
        list_commit(calls, arena, (git_commit *)object, entries);
    else if (type == GIT_OBJECT_TREE)
        list_tree(calls, arena, (git_tree *)object, entries);
    else
        add_entry(calls, arena, entries, calls->git_tag_target_id((git_tag *)object),
                  (struct libgit_entry){0});
    calls->git_object_free(object);
    if (arena->failed)
        return -1;
    return 0;
}

int libgit_ignore_open(struct libgit_store *store, struct libgit *git, const char *work_tree)
{
    *store = (struct libgit_store){.git = git};
    if (git->calls->git_odb_new(&store->objects) < 0)
        return -1;
    if (git->calls->git_repository_wrap_odb(&store->reader, store->objects) < 0)
        return -1;
    return git->calls->git_repository_set_workdir(store->reader, work_tree, 0);
}

bool libgit_is_ignored(struct libgit_store *store, const char *path)
{
    int is_ignored = 0;
    if (store->git->calls->git_ignore_path_is_ignored(&is_ignored, store->reader, path) < 0)
        return false;
    return is_ignored;
}

#else

/* libgit_start fails in this build, so none of these is reached. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

int libgit_read_index(struct libgit *git, struct arena *arena, int fd, libgit_entries *entries)
{
    return -1;
}

int libgit_store_open(struct libgit_store *store, struct libgit *git, const char *folder)
{
    return -1;
}

int libgit_store_add_loose(struct libgit_store *store, const char *folder)
{
    return -1;
}

int libgit_store_add_pack(struct libgit_store *store, const char *pack_index)
{
    return -1;
}

void libgit_store_close(struct libgit_store *store)
{
}

bool libgit_store_has(struct libgit_store *store, const char *id)
{
    return false;
}

bool libgit_store_is_ancestor(struct libgit_store *store, const char *id, const char *descendant)
{
    return false;
}

const char *libgit_store_merge_base(struct libgit_store *store, struct arena *arena,
                                    const char *first, const char *second)
{
    return NULL;
}

const char *libgit_store_read_blob(struct libgit_store *store, struct arena *arena, const char *id,
                                   size_t limit, size_t *size)
{
    return NULL;
}

int libgit_store_read(struct libgit_store *store, struct arena *arena, const char *id,
                      libgit_entries *entries)
{
    return -1;
}

int libgit_ignore_open(struct libgit_store *store, struct libgit *git, const char *work_tree)
{
    return -1;
}

bool libgit_is_ignored(struct libgit_store *store, const char *path)
{
    return false;
}

#endif
