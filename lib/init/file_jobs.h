/*
 * The program of a file command. It is a part of init, so that it needs nothing from the root.
 *
 * It runs in a process that has taken every step of a command but the exec, so the kernel gives it
 * just a command's rights. No path is checked here, and so no race can get round a check.
 */
#pragma once

#include "common/wire/file_job.h"

/* Does the job with the standard streams. Returns the exit status, which is 0 or an errno. */
int file_job_run(const struct file_job *job, const char *path);
