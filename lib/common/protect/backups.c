/* Tells backups by their names: NAME~, NAME.bak.2, NAME-old, #NAME#, .NAME.swp and the like. */
#include "common/protect/backups.h"

#include "common/base/path.h"

#include <fnmatch.h>
#include <strings.h>

#define SEPARATORS ".-_ "
/* What may follow a suffix: a number, a date, or another suffix. */
#define FILLER SEPARATORS "0123456789:~"

/* The first match is taken, so "original" stands before "orig". */
static const char *const words[] = {"backup", "bak",   "bkp",  "old", "original",
                                    "orig",   "saved", "save", "copy"};

/* If `text` starts with one of those words, returns what follows the word. Else NULL. */
static const char *after_word(const char *text)
{
    for (size_t i = 0; i < COUNT(words); i++)
        if (strncasecmp(text, words[i], strlen(words[i])) == 0)
            return text + strlen(words[i]);
    return NULL;
}

/* Swap and undo files, whose names also have a dot in front. */
static bool is_swap_suffix(const char *suffix)
{
    return index_of(WORDS(".swp", ".swo", ".swn", ".un~", ".kate-swp"), suffix) >= 0;
}

/* Whether `suffix` has at least one of the words, and besides them only filler. */
static bool is_made_of_words(const char *suffix)
{
    suffix += strspn(suffix, FILLER);
    do {
        suffix = after_word(suffix);
        if (!suffix)
            return false;
        suffix += strspn(suffix, FILLER);
    } while (*suffix);
    return true;
}

static bool is_backup_suffix(const char *suffix)
{
    if (equal(suffix, "~"))
        return true;
    if (!strchr(SEPARATORS, *suffix))
        return false;
    if (is_swap_suffix(suffix))
        return true;
    /* What is left of a file that was being replaced. */
    if (equal(suffix, ".tmp") || fnmatch(".*.tmp", suffix, 0) == 0)
        return true;
    /* The numbered backups of cp and Emacs. */
    if (fnmatch(".~[0-9]*~", suffix, 0) == 0)
        return true;
    return is_made_of_words(suffix);
}

/* Emacs saves NAME as #NAME# on its own. */
static bool is_auto_save(const char *name, size_t length)
{
    if (length <= 2)
        return false;
    return name[0] == '#' && name[length - 1] == '#';
}

/* The names of which `name` could be a backup. Most names have none. */
static strings originals_of(struct arena *arena, const char *name)
{
    strings originals = {0};
    size_t length = strlen(name);
    if (is_auto_save(name, length))
        *vec_push(arena, &originals) = arena_slice(arena, name + 1, length - 2);
    for (size_t end = 1; end < length; end++) {
        if (!strchr(SEPARATORS "~", name[end]))
            continue;
        if (!is_backup_suffix(name + end))
            continue;
        *vec_push(arena, &originals) = arena_slice(arena, name, end);
        bool has_dot_in_front = name[0] == '.' && end > 1;
        if (has_dot_in_front && is_swap_suffix(name + end))
            *vec_push(arena, &originals) = arena_slice(arena, name + 1, end - 1);
    }
    return originals;
}

bool is_backup_name(const char *name)
{
    cleanup_arena struct arena arena = {0};
    return originals_of(&arena, name).count > 0;
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool backs_up_any(struct arena *arena, const char *folder, const char *name,
                         const strings *sorted)
{
    strings candidates = originals_of(arena, name);
    each (candidate, candidates) {
        const char *path = path_join(arena, folder, *candidate);
        if (bsearch(&path, sorted->items, sorted->count, sizeof path, compare_paths))
            return true;
    }
    return false;
}

int backups_find(struct glob_search *search, strings *originals, strings *found, sbx_error **err)
{
    struct arena *arena = search->arena;
    strings folders = {0};
    each (path, *originals)
        *vec_push(arena, &folders) = path_parent(arena, *path);
    if (arena->failed)
        return fail_memory(err);
    strings_sort(originals);
    strings_sort(&folders);
    const char *previous = NULL;
    each (folder, folders) {
        strings names = {0};
        if (equal(*folder, previous))
            continue;
        previous = *folder;
        if (glob_list(search, *folder, &names, err) < 0)
            return -1;
        each (name, names)
            if (backs_up_any(arena, *folder, *name, originals))
                *vec_push(arena, found) = path_join(arena, *folder, *name);
    }
    if (arena->failed)
        return fail_memory(err);
    return 0;
}
