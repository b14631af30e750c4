/*
 * The modification times that `apply` gives. The host may have built from a file's old content
 * after the command replaced it, so the new content must look as if it were written now. Files that
 * the command wrote later get new times too, in the same order, or a build would take them for
 * stale.
 */
#pragma once

#include "caller/changes/survey.h"

struct file_time {
    size_t index; /* Into the survey's changes, or whatever else lists the files. */
    struct timespec modified;
};

typedef VEC(struct file_time) file_times;

/* Lists the files that must not keep the command's time. Fails with errno. */
int file_times_select(struct survey *survey, const struct changes *changes, file_times *times);
/* Moves the times to the present in their order, and returns once a write would get a later one. */
void file_times_renew(file_times *times);
