/* Compiles a profile to BPF. */
#pragma once

#include "caller/filter/profile.h"
#include "common/bpf/program.h"

int profile_compile(struct arena *arena, const struct profile *profile, program *out,
                    sbx_error **err);
