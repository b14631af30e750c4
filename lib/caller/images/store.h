/*
 * The image store, version 1, under $XDG_DATA_HOME/libsandbox:
 *
 *   images/SHA256-OF-NAME.json   {"version": 1, "name", "root": ID, "bytes", "config": {OCI's}}
 *   roots/ID/                    the flattened files; runs hold a shared lock on the folder
 *
 * A root is complete before a name points at it. A root that no name points at and nobody has
 * locked is unused, and is removed by the next change to the store.
 */
#pragma once

#include "common/base/json.h"

struct image {
    const char *root; /* NULL if there is no image. */
    int lock;
    const char *user;
    const char *workdir;
    strings entrypoint;
    strings command;
    strings environment;
};

/* Looks up an image, and locks its root against removal until image_close. */
int image_open(struct arena *arena, const char *name, struct image *image, sbx_error **err);

/* Locks a folder against removal, if it is the root of an image. Returns the lock, or -1 with
 * errno. */
int image_lock_root(const char *root);
/* Sets *config to that of the image with this root, or to NULL if no image has it. */
int image_config_of_root(const char *root, json_object **config, sbx_error **err);

static inline void image_close(struct image *image)
{
    if (image->root)
        fd_close(&image->lock);
}

/* A root that is being filled, or a scratch folder. */
struct staging {
    struct arena arena;
    const char *path;
    int fd;
};

int staging_begin(struct staging *staging, sbx_error **err);
/* Makes the folder the root of the image `name`. `config` may be NULL. */
int staging_commit(struct staging *staging, const char *name, json_object *config, uint64_t bytes,
                   sbx_error **err);
/* Unlocks the folder and removes the store's unused roots: this one too, if it has no name. */
void staging_end(struct staging *staging);
int image_check_name(const char *name, sbx_error **err);

#define cleanup_staging __attribute__((cleanup(staging_end)))
