/*
 * Writes a survey's changes into the workspace, in two steps. No link is ever followed, and each
 * path is always as it was or as it should be, or absent while it gets another type. So after a
 * kill the next survey simply finds fewer changes.
 */
#pragma once

#include "caller/changes/survey.h"

struct workspace_writer {
    const struct changes *changes;
    struct survey *survey;
    bool force;          /* Overwrite what the host has changed since the survey, except history. */
    struct stat owner;   /* Of the workspace, to whom root gives what it creates. */
    const char **staged; /* For each change, the path of its new version, or NULL. */
    bool has_moved_times; /* Set if it gave any file a new time: file_times.h. */
    /* Called as soon as the host has a new path, or NULL. */
    void (*added)(const struct workspace_writer *writer, const struct change *change);
    void *context;
};

/* Writes each new version beside its place, and flushes it. Nothing of the host's is touched. */
int writer_stage(struct workspace_writer *writer, sbx_error **err);
/* Moves the new versions into place, removes what is to go, and flushes the workspace. */
int writer_commit(struct workspace_writer *writer, sbx_error **err);
/* Removes what this writer has staged and not committed. */
int writer_unstage(struct workspace_writer *writer);
/* Removes what an earlier writer has left. */
int writer_sweep(struct survey *survey, sbx_error **err);
