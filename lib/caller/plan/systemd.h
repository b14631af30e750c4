/* Asks systemd for a cgroup that the caller may arrange. */
#pragma once

#include "common/base/error.h"

#define SCOPE_PREFIX "libsandbox-"

/* Asks the user's manager, or for root the system's, to move the caller into a delegated scope. */
int systemd_request_scope(sbx_error **err);
