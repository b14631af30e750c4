/* Finds the compiled filter for a profile: built in, cached, or compiled now. */
#pragma once

#include "common/base/error.h"
#include "common/bpf/program.h"

struct builtin_filter {
    const char *name;
    size_t count;
    const struct sock_filter *code;
};

/* Generated from seccomp-profiles/. Ends with a NULL name. */
extern const struct builtin_filter builtin_filters[];

/* A built-in profile by its file's name; empty if there is none. It must not be changed. */
program filter_builtin(const char *name);
/* A user's profile. `cache` is a folder for compiled ones, or NULL. */
int filter_from_file(struct arena *arena, const char *path, const char *cache, program *out,
                     sbx_error **err);
