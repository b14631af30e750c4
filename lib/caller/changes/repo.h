/* One of the host's git repositories, while the pending changes in it are judged. */
#pragma once

#include "caller/changes/survey.h"
#include "common/base/text_set.h"
#include "common/git/libgit_store.h"

#define REFUSAL_PRUNED "it lacks objects, which git gc on the host or a command has removed"
#define REFUSAL_NAME_TAKEN "the name for the command's commits is taken"

typedef VEC(struct change *) change_pointers;

/* A "name" is a path within the repository's folder. */
struct repo {
    struct arena *arena;
    struct survey *survey;
    const struct changes *changes;
    struct libgit *git;
    const char *path;
    change_pointers files;    /* The changes to files and links, by path. */
    change_pointers folders;  /* The changes to folders. */
    struct libgit_store host; /* The host's objects. */
    struct libgit_store both; /* With them, those that `apply` adds. */
    bool has_host_repacked;
    bool checks_objects;      /* Whether what is carried over is followed to its objects. */
    struct text_set complete; /* The objects that lack nothing they refer to. */
};

const char *repo_path(struct repo *repo, const char *name);
const char *repo_name(const struct repo *repo, const struct change *change);
/* The change to a file, or NULL. */
struct change *repo_change(struct repo *repo, const char *name);
/* The mode of a name in one layer, or 0. */
mode_t repo_mode(struct repo *repo, int root, const char *name);
/* A file's text without the newline at its end, or NULL if it cannot be read. `fd` may be -1. */
const char *repo_read_fd(struct repo *repo, int fd);
const char *repo_read(struct repo *repo, int root, const char *name);
/* The commits to which a reflog's entries lead, oldest first. */
strings repo_parse_log(struct repo *repo, const char *text);
strings repo_read_log(struct repo *repo, int root, const char *name);
bool repo_is_id(const char *text);
/* Adds a sentence for the person. `command` may be NULL. */
void repo_note(struct repo *repo, const char *sentence, const char *command);

/* Each of these takes NULL for a change. */
/* The host's version stays, and that is no conflict. */
void repo_keep_hosts(struct repo *repo, struct change *change);
/* Makes it a conflict that not even --force overrides. */
void repo_refuse(struct change *change, const char *reason);
/* Makes it a conflict that --force settles in the way that `dispute` says. */
void repo_dispute(struct repo *repo, struct change *change, const char *dispute);
