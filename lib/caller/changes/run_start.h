/*
 * What is known of the workspace as a run began. Overlayfs keeps no base version of a file, so this
 * is what tells afterwards whether the host's present version is the one that the command had.
 */
#pragma once

#include "caller/changes/changes.h"
#include "caller/changes/path_records.h"

struct run_start {
    struct timespec time; /* Zero if no run is unrecorded: then all of the host's is new. */
    path_records folders; /* "INODE MODE" for the folders nearest the top. */
};

/* Whether a host path is where it was as the run began. */
enum location {
    LOCATION_SAME,
    LOCATION_UNSURE,  /* A folder may have been moved here, with its old files. */
    LOCATION_REPLACED /* The folder that was here is gone. */
};

/* Makes the marker. With `distrust`, all that the run changes on the host will be a conflict. */
int run_start_mark(struct changes *changes, bool distrust);
/* Adds the folders to a new marker. Call it before any command runs. */
int run_start_note_folders(const struct changes *changes);
/* Waits, for one tick of the clock at most, until a write would get a later time than the mark. */
void run_start_settle(const struct changes *changes);
/*
 * For a later command of the same mount: what the marker is to say, as of now. Any write from here
 * on gets a later time. Store it once the ledger has all that earlier commands wrote.
 */
struct run_renewal {
    struct timespec time;
    struct buf folders; /* Empty if the marker's list still holds. */
};

static inline void run_renewal_free(struct run_renewal *renewal)
{
    buf_free(&renewal->folders);
}

#define cleanup_run_renewal __attribute__((cleanup(run_renewal_free)))

int run_start_prepare(const struct changes *changes, struct run_renewal *renewal);
int run_start_renew(const struct changes *changes, const struct run_renewal *renewal);

int run_start_load(struct arena *arena, const struct changes *changes, struct run_start *start);

/* Whether a file has changed, or may have, since the run began. */
bool run_start_precedes(const struct run_start *start, const struct stat *status);
/* Judges `path`, whose parent has changed since the start but has not moved. */
enum location run_start_locate(const struct run_start *start, const char *path,
                               const struct stat *status);
/* The mode that a folder had, or 0 if that is not known. */
mode_t run_start_folder_mode(const struct run_start *start, const char *path);
