/* Compiles a profile to BPF. */
#pragma once

#include "filter/profile.h"
#include "filter/program.h"

int profile_compile(struct arena *arena, const struct profile *profile, program *out,
                    sbx_error **err);
