/* A configuration file of an MCP host. */
#pragma once

#include "admin/hosts/document.h"

struct host_file {
    const char *path;
    const struct document_format *format;
    struct buf old_text; /* As it was read. */
    struct buf text;     /* Without a byte order mark. */
    bool has_bom;
    bool has_backup;     /* host_file_save has made one. */
    json_object *old;    /* The values that it has. */
    json_object *wanted; /* A copy of those, to be changed. */
};

/* Reads the file at `path`. One that is missing has no values. */
int host_file_load(struct host_file *file, sbx_error **err);
/* Forgets what was read, as if the file were missing. */
int host_file_start_empty(struct host_file *file, sbx_error **err);
bool host_file_differs(const struct host_file *file);
/* Makes `text` say what is wanted. */
int host_file_edit(struct host_file *file, sbx_error **err);
/* Writes the edited text. A line in `summary` says where the old file is kept. */
int host_file_save(struct arena *arena, struct host_file *file, struct buf *summary,
                   sbx_error **err);
void host_file_free(struct host_file *file);

#define cleanup_host_file __attribute__((cleanup(host_file_free)))
