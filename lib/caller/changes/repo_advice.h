/* What the person must know to merge the command's commit without a loss. */
#pragma once

#include "caller/changes/repo_comparison.h"

/* Adds the notes. The changes must have their outcomes already. */
void repo_advice_add(const struct comparison *comparison);
