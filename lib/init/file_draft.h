/* Gives a file new content, but only once all of that is there. No message names the file. */
#pragma once

#include "common/base/arena.h"
#include "common/base/error.h"

struct draft {
    struct arena arena;
    int fd;             /* Write the new content here. */
    const char *name;   /* Of the draft beside the file, or NULL if it is in memory. */
    const char *target; /* The file, after the links at the end of its path. */
    bool replaces;      /* The file exists, and `old` describes it. */
    struct stat old;
};

#define DRAFT_NONE ((struct draft){.fd = -1})

/* Makes the file's folders if they are missing. */
int draft_open(struct draft *draft, const char *path, sbx_error **err);
int draft_commit(struct draft *draft, sbx_error **err);
/* Removes a draft that has not taken the file's place. */
void draft_close(struct draft *draft);

#define cleanup_draft __attribute__((cleanup(draft_close)))

/* Opens a regular file, and describes it. Anything else is refused without waiting. */
int regular_open(const char *path, int flags, struct stat *status, sbx_error **err);
/* Fails with errno and just its description. */
int fail_plainly(sbx_error **err);
