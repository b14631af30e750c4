/*
 * Copies of the indexes, refs and settings that the host had, which tell later whether it has
 * really changed them; and of its text files, to merge with. A copy may be missing or cut short;
 * then sbx takes it that the host has changed the file, and merges nothing.
 */
#pragma once

#include "caller/changes/changes.h"
#include "caller/changes/ledger.h"
#include "caller/changes/path_records.h"

/* A larger file is not merged. */
#define FORMER_TEXT_MAX MIB

/* Copies what the host still has of those among the records that a run has just added. */
void former_keep(const struct changes *changes, int lower, const path_records *records);
/* Copies a text file, if the host still has the version with this fingerprint. */
void former_keep_text(const struct changes *changes, int lower, const char *path,
                      const char *fingerprint);
/* Reads that copy. Fails if it is missing or cut short. */
int former_read_text(const struct changes *changes, const char *fingerprint, struct buf *out);
/* For when nothing is pending any more: what the host has now is what the next changes begin from.
 */
void former_begin_anew(const struct changes *changes);
/* Removes the copies that no record of the ledger names. */
void former_sweep(const struct changes *changes, const struct ledger *ledger);
/* Opens the copy of the file that has this fingerprint. */
int former_open(const struct changes *changes, const char *fingerprint);
/*
 * For the start of a command, while no repository has a pending change: what the host has committed
 * up to `time`, or with NULL up to now, is no commit "on both sides".
 */
void former_note_no_git_changes(const struct changes *changes, const struct timespec *time);
/* Takes that back, before an undo brings back changes from before it. Fails with errno. */
int former_expect_old_git_changes(const struct changes *changes);
/* Opens the copy of a repository's packed-refs from before its changes began. */
int former_open_packed_refs(const struct changes *changes, int lower, const char *repository);
/* Whether the host has changed a path since then. A missing one has not. */
bool former_is_outdated(const struct changes *changes, int lower, const char *path);
