/*
 * The lines of one of git's configuration files, each with the header that it stands under.
 *
 * This is no parser of git's whole syntax, and libgit2's would open the files that a command names
 * in an include. Only a line in the plain form that git itself writes is understood.
 */
#pragma once

#include "common/git/git_settings.h"

struct git_line {
    const char *whole;   /* As it stands in the file, with the lines that continue it. */
    const char *text;    /* Without its indentation. */
    const char *header;  /* The `text` of its section's first line. */
    const char *section; /* "name" or "name.*", or NULL if the header is not plain. */
};

typedef VEC(struct git_line) git_lines;

/* Returns false for a text with controls, some of which git takes for blanks, or a very long one.
 */
bool git_lines_split(struct arena *arena, const struct field *text, git_lines *lines);

static inline bool git_line_is_header(const struct git_line *line)
{
    return line->text == line->header;
}

/* Whether it sets nothing: an empty line, or a plain header. */
static inline bool git_line_is_idle(const struct git_line *line)
{
    if (git_line_is_header(line))
        return line->section != NULL;
    return !*line->text;
}

static inline bool git_lines_equal(const struct git_line *a, const struct git_line *b)
{
    return equal(a->text, b->text) && equal(a->header, b->header);
}

/* Whether a command may add this setting. `rules` may be NULL. */
bool git_line_may_be_added(const struct git_line *line, const struct settings_rules *rules);
/* Whether it may remove it: any value may go of a key of which some value may come. */
bool git_line_may_be_removed(const struct git_line *line);
