/*
 * A live mount keeps a name for as long as any process holds it: as an open file, its program or
 * its working directory. If the host has replaced that file, every command would get the old one.
 */
#pragma once

#include "caller/history/layers.h"

/*
 * Renews such names for the descendants of `keeper`. It needs a mount that was just refreshed.
 * If Linux keeps a former folder all the same, `flaw` gets a message in `arena`.
 */
int held_names_renew(struct layers *layers, pid_t keeper, struct arena *arena, const char **flaw,
                     sbx_error **err);
