/* What the two halves of the writer share. */
#pragma once

#include "caller/changes/writer.h"

/* One operation on one name in the workspace. */
struct write_step {
    const struct workspace_writer *writer;
    const struct change *change;
    int (*operation)(const struct write_step *step);
    int root;
    const char *path;
    int parent;       /* The folder that holds `path`. */
    const char *name; /* The last component of `path`. */
};

/* Runs `operation` on `path`, with an owner's override if need be. An error names the change. */
int writer_perform(const struct workspace_writer *writer, const struct change *change,
                   const char *path, int (*operation)(const struct write_step *step),
                   sbx_error **err);
/* The contents of a new folder are staged inside it under their own names, and move with it. */
bool writer_is_staged_alone(const struct workspace_writer *writer, size_t index);
/* Gives the staged folders their modes, or else the folders that the host already has. */
int writer_set_folder_modes(const struct workspace_writer *writer, bool of_staged, sbx_error **err);
int writer_flush_workspace(const struct workspace_writer *writer, sbx_error **err);
/* Fails if the host has changed the path since the survey, say while a question waited. */
int writer_check_host(const struct workspace_writer *writer, const struct change *change,
                      sbx_error **err);
