/*
 * Overlayfs keeps a copy of whatever a command opens for writing, changed or not. Once the host's
 * version moves on, such a copy would hide it from later runs, though it is no pending change.
 */
#pragma once

#include "caller/changes/survey.h"

/*
 * Lets the host's versions of the survey's outdated paths show again. The layer must not be
 * mounted. No step alters what is pending, so a kill is harmless.
 */
int outdated_drop(struct survey *survey, sbx_error **err);
