/* The file in which an MCP host lists its servers. */
#pragma once

#include "admin/hosts/document.h"

struct host_file {
    const char *path;
    const char *current_folder;
    const struct document_format *format;
    const char *section;        /* The key that holds the servers. */
    const char *default_server; /* The name that sbx-mcp gets there. */
    struct buf old_text;        /* As it was read. */
    struct buf text;            /* Without a byte order mark, and with the edits. */
    bool has_bom;
};

/* Finds the user's file for `host`, or the current directory's. It need not exist. */
int host_file_locate(struct arena *arena, const char *host, bool project, struct host_file *file,
                     sbx_error **err);
/* Reads the file, and the server `name` from it. */
int host_file_load(struct arena *arena, struct host_file *file, const char *name,
                   struct server_entry *entry, sbx_error **err);
/* Writes the edited text. *backup is where the old file is kept, or NULL if there was none. */
int host_file_save(struct arena *arena, struct host_file *file, const char **backup,
                   sbx_error **err);
void host_file_free(struct host_file *file);
