/* Reads a repository's small files in either layer, and settles the changes to them. */
#include "caller/changes/repo.h"

#include "caller/changes/layer.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#define TEXT_MAX (256 * MIB)
#define DIGITS "0123456789abcdef"
enum { SHA256_ID_LENGTH = 64 };

const char *repo_path(struct repo *repo, const char *name)
{
    return path_join(repo->arena, repo->path, name);
}

const char *repo_name(const struct repo *repo, const struct change *change)
{
    return change->path + strlen(repo->path) + 1;
}

static int compare_with_change(const void *path, const void *item)
{
    const struct change *const *change = item;
    return strcmp(path, (*change)->path);
}

struct change *repo_change(struct repo *repo, const char *name)
{
    if (!repo->files.count)
        return NULL;
    struct change **found = bsearch(repo_path(repo, name), repo->files.items, repo->files.count,
                                    sizeof(struct change *), compare_with_change);
    if (!found)
        return NULL;
    return *found;
}

mode_t repo_mode(struct repo *repo, int root, const char *name)
{
    struct stat status;
    (void)layer_look(root, repo_path(repo, name), &status);
    return status.st_mode;
}

const char *repo_read_fd(struct repo *repo, int fd)
{
    cleanup_buf struct buf text = {0};
    if (fd < 0 || fd_read_all(fd, &text, TEXT_MAX) < 0)
        return NULL;
    if (ends_with(buf_text(&text), "\n"))
        buf_truncate(&text, text.length - 1);
    return arena_copy(repo->arena, buf_text(&text));
}

const char *repo_read(struct repo *repo, int root, const char *name)
{
    cleanup_fd int fd = layer_open(root, repo_path(repo, name));
    return repo_read_fd(repo, fd);
}

/* A line is "OLD NEW WHO WHEN MESSAGE", and an id of zeros means none. */
strings repo_parse_log(struct repo *repo, const char *text)
{
    strings ids = {0};
    for (const char *line = text; line; line = strchr(line, '\n')) {
        line += strspn(line, "\n");
        const char *new = after(line + strspn(line, DIGITS), " ");
        if (!new || strspn(new, "0") == strspn(new, DIGITS))
            continue;
        *vec_push(repo->arena, &ids) = arena_slice(repo->arena, new, strspn(new, DIGITS));
    }
    return ids;
}

strings repo_read_log(struct repo *repo, int root, const char *name)
{
    return repo_parse_log(repo, repo_read(repo, root, name));
}

bool repo_is_id(const char *text)
{
    size_t length = strspn(text, DIGITS);
    if (text[length])
        return false;
    return length == LIBGIT_ID_LENGTH || length == SHA256_ID_LENGTH;
}

void repo_note(struct repo *repo, const char *sentence, const char *command)
{
    struct arena *arena = &repo->survey->arena;
    struct note note = {.sentence = arena_copy(arena, sentence)};
    if (!equal(repo->path, ".git"))
        note.sentence = arena_printf(arena, "in %s, %s", quote_word(arena, repo->path), sentence);
    if (command)
        note.command = arena_copy(arena, command);
    each (other, repo->survey->notes)
        if (equal(other->sentence, note.sentence) &&
            equal(text_or(other->command, ""), text_or(command, "")))
            return;
    *vec_push(arena, &repo->survey->notes) = note;
}

void repo_keep_hosts(struct repo *repo, struct change *change)
{
    if (!change || change->refusal)
        return;
    if (change->outcome == OUTCOME_HOSTS_STAYS)
        return;
    size_t index = (size_t)(change - repo->survey->changes.items);
    if (change->makes_room || survey_follows_removal(repo->survey, index)) {
        repo_refuse(change, "a file on one side is a folder on the other");
        return;
    }
    change->conflict = false;
    change->outcome = OUTCOME_HOSTS_STAYS;
}

void repo_refuse(struct change *change, const char *reason)
{
    if (!change)
        return;
    change->conflict = true;
    change->refusal = reason;
    change->outcome = OUTCOME_APPLIED;
}

void repo_dispute(struct repo *repo, struct change *change, const char *dispute)
{
    if (!change)
        return;
    change->conflict = true;
    change->dispute = arena_copy(&repo->survey->arena, dispute);
}
