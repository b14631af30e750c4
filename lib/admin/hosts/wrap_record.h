/*
 * What `setup --wrap` changed in an entry, so that --unwrap can put it back. Version 1, under
 * $XDG_DATA_HOME/libsandbox/servers, which sandboxes hide:
 *
 *   NAME-HASH.json   {"version": 1, "before": {KEY: VALUE}, "after": {KEY: VALUE}}
 *   NAME-HASH/       the server's home, if it has one
 */
#pragma once

#include "admin/hosts/server_entry.h"

/* The folder for the server `name` of the host's `file`, or NULL. It is not created. */
const char *wrap_record_folder(struct arena *arena, const char *file, const char *name);
int wrap_record_save(struct arena *arena, const char *folder, json_object *before,
                     json_object *after, sbx_error **err);
/* Makes a wrapped entry the server's own again. What the user has changed since then stays. */
int wrap_record_restore(const struct server_entry *entry, const char *folder, sbx_error **err);
void wrap_record_remove(struct arena *arena, const char *folder);
