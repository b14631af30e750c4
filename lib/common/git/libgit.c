/*
 * Loads libgit2 when it is first needed, and calls it.
 *
 * libgit2 compares two buffers with no repository, so it reads no configuration or attributes and
 * runs no filter. The git program would have to be found on a PATH, be kept from each of its
 * sources of configuration, and be started once for each changed file.
 *
 * sbx sets none of libgit2's global options. Starting and stopping are counted by the library, so a
 * program that uses libgit2 itself is not disturbed.
 */
#include "common/git/libgit.h"

#include "common/base/dynamic.h"
#include "config.h"

#if SBX_HAVE_LIBGIT2

#include "common/git/libgit_calls.h"

/* Each minor release has its own ABI and soname, so only the one that sbx was built for will do. */
#define LIBRARY "libgit2.so." LIBGIT2_SOVERSION

enum { BLOB_NAME_SIZE = 41 };

struct collector {
    struct arena *arena;
    libgit_differences *differences;
};

int libgit_start(struct libgit *git, sbx_error **err)
{
    static const char *const names[] = {LIBGIT_FUNCTIONS(DYNAMIC_NAME) NULL};
    if (git->calls)
        return 0;
    cleanup_free struct libgit_calls *calls = malloc(sizeof *calls);
    if (!calls)
        return fail_memory(err);
    if (dynamic_load(LIBRARY, names, calls, err) < 0)
        return fail_advice(err, "showing the contents of changes needs the package "
                                "libgit2-" LIBGIT2_SOVERSION "; sbx-ctl diff --summary does not");
    if (calls->git_libgit2_init() < 0)
        return fail(err, EIO, "cannot start " LIBRARY);
    git->calls = calls;
    calls = NULL;
    return 0;
}

void libgit_close(struct libgit *git)
{
    if (git->calls)
        git->calls->git_libgit2_shutdown();
    free(git->calls);
    git->calls = NULL;
}

static int fail_in_library(const struct libgit *git, const char *task, sbx_error **err)
{
    const git_error *error = git->calls->git_error_last();
    if (!error || error->klass == GIT_ERROR_NOMEMORY)
        return fail_memory(err);
    return fail(err, EIO, "libgit2 cannot %s: %s", task, error->message);
}

/* A hunk counts lines from 1, and names an empty range by the line before it. */
static size_t first_line_of(int hunk_start, int hunk_lines)
{
    if (hunk_lines == 0)
        return (size_t)hunk_start;
    return (size_t)hunk_start - 1;
}

static int note_hunk(const git_diff_delta *file, const git_diff_hunk *hunk, void *context)
{
    const struct collector *collector = context;
    (void)file;
    *vec_push(collector->arena, collector->differences) = (struct libgit_difference){
        .old_first = first_line_of(hunk->old_start, hunk->old_lines),
        .old_count = (size_t)hunk->old_lines,
        .new_first = first_line_of(hunk->new_start, hunk->new_lines),
        .new_count = (size_t)hunk->new_lines,
    };
    return 0;
}

int libgit_compare(struct libgit *git, struct arena *arena, struct libgit_text old,
                   struct libgit_text new, libgit_differences *differences, sbx_error **err)
{
    struct collector collector = {arena, differences};
    /* With no lines of context, each hunk is exactly one difference. */
    git_diff_options options = {
        .version = GIT_DIFF_OPTIONS_VERSION, .flags = GIT_DIFF_FORCE_TEXT, .context_lines = 0};
    if (libgit_start(git, err) < 0)
        return -1;
    if (git->calls->git_diff_buffers(old.data, old.size, NULL, new.data, new.size, NULL, &options,
                                     NULL, NULL, note_hunk, NULL, &collector) < 0)
        return fail_in_library(git, "compare two versions of a file", err);
    if (arena->failed)
        return fail_memory(err);
    return 0;
}

static git_merge_file_input merge_input(const struct buf *text)
{
    return (git_merge_file_input){
        .version = GIT_MERGE_FILE_INPUT_VERSION, .ptr = buf_text(text), .size = text->length};
}

int libgit_merge(struct libgit *git, const struct buf *base, const struct buf *ours,
                 const struct buf *theirs, struct buf *out, sbx_error **err)
{
    git_merge_file_input inputs[] = {merge_input(base), merge_input(ours), merge_input(theirs)};
    git_merge_file_result result = {0};
    if (libgit_start(git, err) < 0)
        return -1;
    if (git->calls->git_merge_file(&result, &inputs[0], &inputs[1], &inputs[2], NULL) < 0)
        return fail_in_library(git, "merge two versions of a file", err);
    /* A result with no text at all is not trusted: it could stand for a failure. */
    bool is_clean = result.automergeable && result.ptr;
    if (is_clean)
        buf_add(out, result.ptr, result.len);
    git->calls->git_merge_file_result_free(&result);
    if (out->failed)
        return fail_memory(err);
    return is_clean;
}

int libgit_add_blob_name(struct libgit *git, struct buf *out, const struct buf *contents,
                         sbx_error **err)
{
    git_oid id;
    char name[BLOB_NAME_SIZE];
    if (libgit_start(git, err) < 0)
        return -1;
    if (git->calls->git_odb_hash(&id, buf_text(contents), contents->length, GIT_OBJECT_BLOB) < 0)
        return fail_in_library(git, "hash a file", err);
    buf_puts(out, git->calls->git_oid_tostr(name, sizeof name, &id));
    return 0;
}

#else

static int refuse(sbx_error **err)
{
    return fail(err, EOPNOTSUPP,
                "this build cannot show the contents of changes (install libgit2-dev and build "
                "again, or use sbx-ctl diff --summary)");
}

int libgit_start(struct libgit *git, sbx_error **err)
{
    (void)git;
    return refuse(err);
}

int libgit_compare(struct libgit *git, struct arena *arena, struct libgit_text old,
                   struct libgit_text new, libgit_differences *differences, sbx_error **err)
{
    (void)git;
    (void)arena;
    (void)old;
    (void)new;
    (void)differences;
    return refuse(err);
}

int libgit_merge(struct libgit *git, const struct buf *base, const struct buf *ours,
                 const struct buf *theirs, struct buf *out, sbx_error **err)
{
    (void)git;
    (void)base;
    (void)ours;
    (void)theirs;
    (void)out;
    return refuse(err);
}

int libgit_add_blob_name(struct libgit *git, struct buf *out, const struct buf *contents,
                         sbx_error **err)
{
    (void)git;
    (void)out;
    (void)contents;
    return refuse(err);
}

void libgit_close(struct libgit *git)
{
    (void)git;
}

#endif
