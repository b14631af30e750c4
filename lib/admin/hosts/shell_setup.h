/* The steps of `setup --shell`, and of taking it back. */
#pragma once

#include "admin/hosts/server_arguments.h"
#include "admin/hosts/shell_route.h"

/* Writes the route's own files, and with `tries` runs a script through them. */
int shell_setup_prepare(struct shell_route *route, const char *server,
                        const struct server_arguments *arguments, bool tries, sbx_error **err);
/* Each of these changes the host's settings, and says so in `out`. */
int shell_setup_add(const struct shell_route *route, struct buf *out, sbx_error **err);
int shell_setup_remove(const struct shell_route *route, struct buf *out, sbx_error **err);
/* Appends the settings that shell_setup_add would write. */
int shell_setup_print(const struct shell_route *route, struct buf *out, sbx_error **err);
