/* `apply` merges repositories. Until then, commands may not see what the person has done in git. */
#pragma once

#include "caller/history/layers.h"

/* Adds a note if they do not. `contested` has the paths that both sides have changed. */
void hidden_commits_tell(const struct layers *layers, const strings *contested, struct arena *arena,
                         strings *notes);
