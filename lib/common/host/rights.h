/*
 * How a process of sbx gives up its own rights.
 *
 * This is a static library of its own, `rights_code`, because it needs libcap. The programs that
 * libsandbox embeds link it. libsandbox itself never changes its caller's rights, and does not.
 * Each function acts on the calling thread, and on what that thread starts later.
 */
#pragma once

#include "common/bpf/program.h"

#include <linux/capability.h>

/* A set of capabilities has one bit for each. */
#define CAPABILITY(number) (UINT64_C(1) << (number))
#define NO_CAPABILITIES UINT64_C(0)

/* Removes all but `kept` from the bounding set. Without CAP_SETPCAP it fails with EPERM. */
int rights_narrow_bounding_set(uint64_t kept);
/*
 * Gives up every capability but `kept`, empties the inheritable and ambient sets, and sets
 * no_new_privs. The bounding set is narrowed too if the process has the right to do that; where it
 * has not, no_new_privs keeps any program from gaining what is left in it.
 */
int rights_keep_only(uint64_t kept);
/* Makes each permitted capability effective again, after a change of uid or fsuid. */
int rights_raise_permitted(void);
/* Takes one capability out of the effective set. */
int rights_lower(int capability);
/* Loads a filter that has no listener. no_new_privs must be set. */
int rights_load_filter(const program *filter);
