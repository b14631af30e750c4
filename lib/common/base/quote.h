/* The one place where what a command chose, such as a file's name, is made safe to print. */
#pragma once

#include "common/base/arena.h"
#include "common/base/buf.h"

enum { QUOTE_WORD_MAX = 300, QUOTE_LINE_MAX = 8192 };

/*
 * Appends prefix and path. As in git, they stand in double quotes with C's escapes if the path has
 * a quote, a backslash or anything that a terminal would not simply show.
 */
void quote_path(struct buf *out, const char *prefix, const char *path);
/* The same for one name, as a string for a message. */
const char *quote_name(struct arena *arena, const char *name);
/*
 * Appends text for a person to read, with an escape such as \033 for each byte that a terminal
 * would act on or hide. Tabs stay as they are; a newline is escaped too.
 */
void quote_text(struct buf *out, const char *text, size_t size);
/* Whether quote_text would change nothing. */
bool quote_is_plain(const char *text, size_t size);

/*
 * A word for one of sbx's sentences. Unless quote_is_word holds, it stands in double quotes as for
 * quote_path, and past QUOTE_WORD_MAX bytes it is cut, with "..." after the closing quote.
 */
const char *quote_word(struct arena *arena, const char *word);
/* Whether it is short, cannot be taken for an option, and means itself to a shell. */
bool quote_is_word(const char *word);
/* A whole message as one line: as for quote_text, and cut with "..." past QUOTE_LINE_MAX bytes. */
const char *quote_line(struct arena *arena, const char *text);
/*
 * Appends compact JSON with a \u escape for each character that quote_text would escape. A parser
 * gets the same value, and a terminal or a reader of lines sees no more than there is.
 */
void quote_json(struct buf *out, const char *json);
/* Appends `word` in single quotes, so that a shell expands nothing in it. */
void quote_shell_word(struct buf *out, const char *word);
