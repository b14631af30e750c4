/*
 * What the host had at a path, as text: "-" for nothing, "d MODE" for a folder, "?" for unknown,
 * and otherwise "f MODE DIGEST INODE:SIZE:CTIME", where the digest may be "-".
 */
#pragma once

#include "common/base/arena.h"

#define FINGERPRINT_NOTHING "-"
#define FINGERPRINT_UNKNOWN "?"

const char *fingerprint_of_folder(struct arena *arena, mode_t mode);
/* With a digest, a file that is only touched or copied still matches. */
const char *fingerprint_of_file(struct arena *arena, int root, const char *path,
                                const struct stat *status, bool with_digest);
/* The S_IFMT bits, or 0 for nothing or unknown. */
mode_t fingerprint_type(const char *fingerprint);
/* The permissions and the type, or 0 for nothing or unknown. */
mode_t fingerprint_mode(const char *fingerprint);
/* The size of a file, and otherwise 0. */
uint64_t fingerprint_size(const char *fingerprint);
/* Of whatever `status` describes, with no digest. */
const char *fingerprint_of_status(struct arena *arena, const struct stat *status);
/* Whether the fingerprint is of this very version, which has not even been touched since. */
bool fingerprint_is_current(const char *fingerprint, const struct stat *status);
/* Whether the path has the fingerprint's mode and contents. It may read the file. */
bool fingerprint_matches(const char *fingerprint, int root, const char *path,
                         const struct stat *status);
