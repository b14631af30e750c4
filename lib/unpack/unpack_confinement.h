/* Takes away all of sbx-unpack's rights but those that unpacking needs. */
#pragma once

#include "common/base/error.h"

/*
 * Afterwards the process can read `*archive`, which gets a new number, and change the files below
 * `root`. It has no capability, and no way to the network, another process or another file. This
 * fails if the host can neither change the root nor enforce Landlock.
 */
int unpack_confine(int *archive, int root, sbx_error **err);
