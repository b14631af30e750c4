/* The one place where what a command chose, such as a file's name, is made safe to print. */
#pragma once

#include "base/arena.h"
#include "base/buf.h"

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
