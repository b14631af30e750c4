/* The folders of named volumes. */
#pragma once

#include "caller/plan/resolved_policy.h"

/*
 * Makes those that are missing. As in Docker, an empty one first gets a copy of what the image or
 * --rootfs has at its place, since an image often keeps its program there.
 */
int named_volumes_make(const struct resolved_policy *resolved, sbx_error **err);
