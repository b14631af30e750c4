/* The path of a request, as a rule may trust it. Pure functions. */
#pragma once

#include "common/base/base.h"

/*
 * Whether every server would read this path, with its query, in the same way. An encoded slash is
 * taken only in an npm package's name, as in /@scope%2fname, or with `takes_encoded_slash`.
 */
bool request_path_is_plain(const char *target, bool takes_encoded_slash);
/* In `pattern`, * stands for any text. */
bool pattern_matches(const char *pattern, const char *text);
