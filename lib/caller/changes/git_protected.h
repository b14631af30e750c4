/* Judges the changes that could make the host's git run a program or show other content. */
#pragma once

#include "caller/changes/survey.h"

/* Sets `is_protected` where a name alone does not tell, and clears it for harmless settings. */
void git_protected_mark(struct survey *survey);
