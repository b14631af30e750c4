/* Puts the mirror's notes into words for the user. */
#include "common/base/quote.h"
#include "tiers/guest/mirror/mirror.h"

/* The first path, and how many more there are. */
static const char *name_paths(struct arena *arena, const struct mirror_note *note)
{
    const char *quoted = quote_word(arena, note->path);
    if (note->count == 1)
        return quoted;
    return arena_printf(arena, "%s and %zu more", quoted, note->count - 1);
}

const char *mirror_describe_problem(struct arena *arena, const struct mirror *mirror)
{
    cleanup_error sbx_error *error = NULL;
    struct mirror_note first = mirror->problem;
    if (!first.count)
        return "";
    /* Both ends may have counted the same file. */
    first.count = 1;
    const char *path = name_paths(arena, &first);
    if (first.code == EBUSY && equal(first.path, mirror->trees.items[first.tree].path))
        return arena_printf(
            arena,
            "both the host and a process of the session changed %s (run the command "
            "again, once that process has stopped writing)",
            path);
    errno = first.code;
    error_set_errno(&error, "cannot copy %s", path);
    return arena_copy(arena, error_message(error));
}

static const char *describe_outlook(const struct mirror *mirror)
{
    if (!mirror->held_back)
        return "the host keeps that file; a new version lies beside it as NAME" MIRROR_ASIDE "*";
    if (mirror->peer_retries)
        return "no file of the host was replaced or removed; the session still has the changes, "
               "and copies them after the first command at which it can";
    return "no file of the host was replaced or removed; the new versions that arrived lie beside "
           "the old as NAME" MIRROR_ASIDE "*";
}

static void add_sentence(struct buf *text, const char *sentence)
{
    if (text->length)
        buf_puts(text, "; ");
    buf_puts(text, sentence);
}

const char *mirror_describe_turn(struct arena *arena, const struct mirror *mirror,
                                 const char *staging)
{
    cleanup_buf struct buf text = {0};
    if (mirror->problem.count)
        buf_printf(&text, "some changes did not come back from the VM: %s (%s)",
                   mirror_describe_problem(arena, mirror), describe_outlook(mirror));
    if (mirror->conflict.count)
        add_sentence(&text, arena_printf(arena,
                                         "the host changed %s meanwhile, so its version is kept, "
                                         "and what the command wrote there lies beside it as "
                                         "NAME" MIRROR_ASIDE "*",
                                         name_paths(arena, &mirror->conflict)));
    if (mirror->stranded.count && staging)
        add_sentence(&text, arena_printf(arena,
                                         "the host changed or could not take the volume %s, so "
                                         "its version is kept, and the command's lies in %s",
                                         name_paths(arena, &mirror->stranded),
                                         quote_word(arena, staging)));
    if (text.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&text));
}
