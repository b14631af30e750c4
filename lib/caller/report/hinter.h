/* What the files that make hints share. */
#pragma once

#include "caller/report/hints.h"
#include "caller/report/screen.h"

struct hinter {
    struct arena *arena; /* Scratch memory. The hints are copied out of it at the end. */
    struct screen *screen;
    const struct evidence *evidence;
    const struct plan *plan;
    const struct result *result;
    strings *hints;
    strings *grants;  /* Options that the hints have proposed, fit to be pasted into a shell. */
    const char *text; /* The end of standard error, or else the command line. Never trusted. */
    bool seen;        /* `text` is the end of standard error. */
};

/*
 * A reader may follow a hint, so a command must not choose what it says. Put a word of `text` into
 * a hint only if quote_is_word holds, and a path only if screen.h lets it pass.
 */
#define add_hint(hinter, ...)                                                                      \
    strings_add_once((hinter)->arena, (hinter)->hints, arena_printf((hinter)->arena, __VA_ARGS__))

static inline bool mentions(const char *text, const char *const *phrases)
{
    for (size_t i = 0; phrases[i]; i++)
        if (strcasestr(text, phrases[i]))
            return true;
    return false;
}

static inline bool command_said(const struct hinter *hinter, const char *const *phrases)
{
    return hinter->seen && mentions(hinter->text, phrases);
}

static inline bool command_line_has(const struct hinter *hinter, const char *const *phrases)
{
    each (word, *hinter->evidence->argv)
        if (mentions(*word, phrases))
            return true;
    return false;
}

/* hints_files.c */
/* The first two return whether they gave a hint. */
bool hint_protected(const struct hinter *hinter);
bool hint_other_worktree(const struct hinter *hinter);
void hint_effects_of_mounts(const struct hinter *hinter);
void hint_read_only(const struct hinter *hinter);
void hint_missing(const struct hinter *hinter);
void hint_forgotten(const struct hinter *hinter);
void hint_noexec(const struct hinter *hinter);
void hint_full(const struct hinter *hinter);

/* hints_git.c */
void hint_repository(const struct hinter *hinter);
void hint_other_repository(const struct hinter *hinter);
void hint_stash(const struct hinter *hinter);
void hint_interrupted_git(const struct hinter *hinter);

/* hints_system.c: those that return true leave nothing for a more general hint to say. */
bool hint_packages(const struct hinter *hinter);
bool hint_ping(const struct hinter *hinter);
bool hint_nesting(const struct hinter *hinter);
void hint_localhost(const struct hinter *hinter);
void hint_terminal(const struct hinter *hinter);
/* It comes last. */
void hint_learning(const struct hinter *hinter);

/* hints_live.c: it comes after those that propose options. */
void hint_grant(const struct hinter *hinter);

/* hints_programs.c */
void hint_not_found(const struct hinter *hinter);
