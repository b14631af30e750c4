/* What the files that make hints share. */
#pragma once

#include "caller/report/hints.h"
#include "caller/report/screen.h"

struct hinter {
    struct arena *arena; /* For work. Only the notes outlive it. */
    struct screen *screen;
    const struct evidence *evidence;
    const struct plan *plan;
    const struct result *result;
    strings *hints;
    const char *text; /* What the command said, or else what it was. Never to be trusted. */
    bool seen;        /* It is what the command said. */
};

/* A word of `text` gets here only if quote_is_word holds, and a path only through the screen. */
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

/* hints_files.c. hint_protected says whether it gave a hint. */
bool is_hidden(const struct hinter *hinter, const char *path);
bool hint_protected(const struct hinter *hinter);
void hint_read_only(const struct hinter *hinter);
void hint_missing(const struct hinter *hinter);
void hint_forgotten(const struct hinter *hinter);
void hint_noexec(const struct hinter *hinter);
void hint_full(const struct hinter *hinter);

/* hints_programs.c */
void hint_not_found(const struct hinter *hinter);
