/*
 * Picks the variables that a session keeps out of what bash's `declare -p` has printed. If bash did
 * that itself, matching the names would take longer than its whole start.
 */
#pragma once

#include <stdbool.h>

/*
 * `text` begins with the declarations, and whatever follows them stays. Takes out those of bash's
 * own variables, of sbx's, and of the exported ones, which the state has already. Returns false if
 * a declaration has no end.
 */
bool shell_variables_filter(char *text);
