/* The server's name, by which sbx-ctl reaches it. */
#pragma once

#include "transport.h"

struct server_name {
    sbx_live *live;
    bool is_stopping;
};

void name_prepare(const struct server_name *name, struct watch *watch);
/* Serves sbx-ctl. Returns whether there was anything to do. */
bool name_step(struct server_name *name, const struct watch *watch);
