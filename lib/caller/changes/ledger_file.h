/*
 * The file `history`, in which the ledger is stored. It is the line "sbx history 1", and then the
 * groups. A group is a struct group_header, its label, and for each record a struct layer_entry,
 * the path and the base. Each text ends with a NUL, and numbers are little-endian. A group is
 * appended whole, and one that a kill has cut short does not count. Failures leave errno.
 */
#pragma once

#include "caller/changes/ledger.h"

struct group_header {
    uint32_t kind, step;
    int64_t time;
    uint64_t change_count;
    uint64_t size; /* Of the rest of the group. */
};

/*
 * Reads what is new in the file, or all of it if it was replaced. `access` is O_RDONLY or O_RDWR.
 * In a folder of version 1, the ledger gets the bases and no entry. Any node may be gone
 * afterwards.
 */
int ledger_sync(struct ledger *ledger, int folder, int access);
/*
 * Ends the open group, and stores it. A step gets the next number. It returns 1 if the disk has no
 * room: then the group waits in memory for the next commit.
 */
int ledger_commit(struct ledger *ledger, int folder, enum group_kind kind, const char *label,
                  uint64_t change_count);
/* Makes one group of all those before `first_kept`, which may be NULL, and reads the file anew. */
int ledger_merge(struct ledger *ledger, int folder, const struct ledger_group *first_kept);
