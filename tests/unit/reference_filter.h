/*
 * A second opinion on seccomp profiles: libseccomp compiles them, and an interpreter runs the
 * result. Nothing here, not even the reading of a profile, uses a header or a function of sbx.
 */
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>

/* The kernel version that "minKernel" is compared with. */
enum { REFERENCE_KERNEL_MAJOR = 6, REFERENCE_KERNEL_MINOR = 1 };

enum reference_form {
    /* One filter, as runc builds it. libseccomp defines no order among rules that overlap. */
    REFERENCE_WHOLE,
    /* The rules of one syscall go to different filters, combined as the kernel combines filters. */
    REFERENCE_STACKED,
};

struct reference *reference_new(const char *profile, enum reference_form form);
void reference_free(struct reference *reference);

/*
 * Runs `code` and libseccomp's output on every syscall number of every ABI, with arguments at the
 * edges of each condition. Returns NULL, or a description of the first call on which they differ.
 */
const char *reference_find_difference(struct reference *reference, const struct sock_filter *code,
                                      size_t length);
