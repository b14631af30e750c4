/* Compares the upper layer with the workspace, and both with what the workspace used to hold. */
#pragma once

#include "base/buf.h"
#include "workspace/changes.h"

/* `apply` writes each file under this name first. */
#define APPLY_TEMPORARY ".sbx-apply-in-progress"

/* A mode of 0 means that there is nothing at the path. A change of type is a removal and an
 * addition. */
struct change {
    const char *path;
    mode_t before, after;
    bool conflict; /* The host changed it too. */
};

/* Removals list a folder's contents before the folder; additions list it first. */
struct survey {
    struct arena arena;
    int upper, lower;
    VEC(struct change) changes;
};

int survey_make(struct survey *survey, const struct changes *changes, sbx_error **err);
void survey_free(struct survey *survey);

#define cleanup_survey __attribute__((cleanup(survey_free)))

/* Notes the host's version of each newly changed path. One that changed after `since` is unknown.
 */
int survey_record(const struct changes *changes, const struct timespec *since, sbx_error **err);

/* Opens a regular file below `root` for reading, whatever its mode, without following links. */
int layer_open(int root, const char *path);
/* Appends a file's bytes or a link's text. */
int layer_read(int root, const char *path, mode_t mode, struct buf *out);
