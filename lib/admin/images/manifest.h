/* Finds an image's configuration and layers in an OCI layout or an unpacked `docker save` archive.
 */
#pragma once

#include "common/base/json.h"

/* Digests are SHA-256, in hexadecimal. Each layer has exactly one of the two. */
struct image_layer {
    const char *path;
    const char *digest;              /* Of the file as it is. */
    const char *uncompressed_digest; /* Empty if the image gives none, so that nothing matches. */
};

struct manifest {
    struct arena arena;
    int folder; /* It holds the manifests and the blobs, and stays the caller's. */
    json_object *config;
    VEC(struct image_layer) layers;
};

/* Whether the folder has either form. */
bool manifest_exists(int folder);
/* Fills in the rest, given the folder. An image for another machine is an error. */
int manifest_read(struct manifest *manifest, sbx_error **err);
/* Opens a regular file inside the folder. Unless `digest` is NULL, the file must match it. */
int manifest_open_file(struct manifest *manifest, const char *path, const char *digest,
                       sbx_error **err);
void manifest_free(struct manifest *manifest);

#define cleanup_manifest __attribute__((cleanup(manifest_free)))
