/*
 * Copies of the indexes, refs and settings that the host had, which tell later whether it has
 * really changed them. A copy may be missing or cut short; then sbx takes it that the host has.
 */
#pragma once

#include "caller/changes/changes.h"
#include "caller/changes/path_records.h"

/* Copies what the host still has of those among the records that a run has just added. */
void former_keep(const struct changes *changes, int lower, const path_records *records);
/* Opens the copy of the file that has this fingerprint. */
int former_open(const struct changes *changes, const char *fingerprint);
/* Opens the copy of a repository's packed-refs from before the first run. */
int former_open_packed_refs(const struct changes *changes, int lower, const char *repository);
/* Whether the host has changed a path since the first run began. A missing one has not. */
bool former_is_outdated(const struct changes *changes, int lower, const char *path);
