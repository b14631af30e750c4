/* What the caller and sbx-unpack say to each other: one job, and one answer. */
#pragma once

#include "common/base/sha256.h"

/* It travels as a channel's message, with the archive and the root attached in that order. */
struct unpack_job {
    bool is_layer; /* A digest vouches that the file is as it was published. */
    bool has_digest;
    char digest[SHA256_HEX_SIZE]; /* Of the archive with its compression undone. */
};

/* It travels as plain bytes of a fixed size. A hostile archive may have chosen every one. */
struct unpack_answer {
    uint64_t bytes; /* The size of the files that were written. */
    int64_t code;   /* An errno, or 0 for success. */
    char message[2048];
};
