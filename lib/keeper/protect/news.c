/* Collects what the protector has to tell, and words the note about pending changes. */
#include "common/base/path.h"
#include "common/base/quote.h"
#include "keeper/protect/protect_parts.h"

#include <stdarg.h>

enum { SENTENCES_MAX = 12, PATHS_NAMED = 5 };
#define MORE "there is more to say about other protected files than fits here"

static void add_sentence(struct protector *protector, strings *list, const char *format,
                         va_list arguments) PRINTF_LIKE(3, 0);

static void add_sentence(struct protector *protector, strings *list, const char *format,
                         va_list arguments)
{
    char sentence[QUOTE_LINE_MAX];
    vsnprintf(sentence, sizeof sentence, format, arguments);
    if (strings_have(list, sentence))
        return;
    strings_add_once(&protector->news_arena, list, list->count < SENTENCES_MAX ? sentence : MORE);
}

void news_note(struct protector *protector, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_sentence(protector, &protector->notes, format, arguments);
    va_end(arguments);
}

void news_loss(struct protector *protector, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_sentence(protector, &protector->losses, format, arguments);
    va_end(arguments);
}

void protector_forget_news(struct protector *protector)
{
    arena_free(&protector->news_arena);
    protector->notes = (strings){0};
    protector->losses = (strings){0};
}

static const char *relative_to(const struct project *project, const char *path)
{
    const char *rest = path_within(path, project->path);
    return rest + strspn(rest, "/");
}

const char *news_path(struct protector *protector, const char *path)
{
    /* The other project of a linked worktree is its repository, where "config" would say little. */
    if (protector->projects.count == 1 && path_below(path, protector->projects.items[0]->path))
        path = relative_to(protector->projects.items[0], path);
    return quote_word(&protector->news_arena, path);
}

static void list_project(const struct protector *protector, const struct project *project,
                         uint64_t since, struct arena *arena, strings *notes)
{
    cleanup_buf struct buf names = {0};
    size_t count = 0;
    each_watched (file, protector) {
        if (file->project != project || !file->has_pending || file->change_count <= since)
            continue;
        count++;
        if (count > PATHS_NAMED)
            continue;
        if (count > 1)
            buf_puts(&names, ", ");
        buf_puts(&names, quote_word(arena, relative_to(project, file->path)));
    }
    if (!count)
        return;
    if (count > PATHS_NAMED)
        buf_printf(&names, " and %zu more", count - PATHS_NAMED);
    const char *folder = "DIR";
    if (quote_is_word(project->path))
        folder = project->path;
    *vec_push(arena, notes) = arena_printf(
        arena,
        "changes to %s are pending: the host runs or obeys such files, so it keeps its own until "
        "a person agrees (on the host: sbx-ctl diff %s, then apply or discard)",
        buf_text(&names), folder);
}

void protector_list_pending(const struct protector *protector, uint64_t since, struct arena *arena,
                            strings *notes)
{
    if (protector->change_count == since)
        return;
    each (project, protector->projects)
        list_project(protector, *project, since, arena, notes);
}
