/* Pending changes as a person reads them. */
#pragma once

#include "caller/changes/view.h"

/* The protected changes must have been marked. */
int review_write(struct view *view, int fd, sbx_error **err);
