/* Puts an OCI layout, a `docker save` archive or a root tarball into the store. */
#include "admin/images/manifest.h"
#include "admin/images/unpacker.h"
#include "caller/images/store.h"
#include "common/base/file.h"
#include "common/base/sha256.h"

#include <sandbox/sandbox.h>

struct import_request {
    const char *name;
    sbx_progress *progress;
    void *context;
};

static void announce_layer(const struct import_request *request, size_t number, size_t count)
{
    char line[80];
    if (!request->progress)
        return;
    snprintf(line, sizeof line, "unpacking layer %zu of %zu", number, count);
    request->progress(line, request->context);
}

static int unpack_layer(struct manifest *manifest, const struct image_layer *layer, int root,
                        uint64_t *bytes, sbx_error **err)
{
    cleanup_fd int file = manifest_open_file(manifest, layer->path, layer->digest, err);
    if (file < 0)
        return -1;
    return unpacker_run(file, layer, root, bytes, err);
}

static int import_layers(const struct import_request *request, int folder, sbx_error **err)
{
    cleanup_manifest struct manifest manifest = {.folder = folder};
    cleanup_staging struct staging staging = {.fd = -1};
    uint64_t bytes = 0;
    if (manifest_read(&manifest, err) < 0)
        return -1;
    if (staging_begin(&staging, err) < 0)
        return -1;
    for (size_t i = 0; i < manifest.layers.count; i++) {
        announce_layer(request, i + 1, manifest.layers.count);
        if (unpack_layer(&manifest, &manifest.layers.items[i], staging.fd, &bytes, err) < 0)
            return fail_context(err, "layer %zu", i + 1);
    }
    return staging_commit(&staging, request->name, json_member(manifest.config, "config"), bytes,
                          err);
}

static bool looks_like_a_root(int folder)
{
    return file_exists(folder, "bin") || file_exists(folder, "usr");
}

/* An image's archive that was cut before its manifest would otherwise pass for a root. */
static bool has_parts_of_an_image(int folder)
{
    cleanup_dir DIR *listing = dir_open(folder, ".");
    each_entry (entry, listing) {
        if (index_of(WORDS("blobs", "oci-layout"), entry->d_name) >= 0)
            return true;
        if (strspn(entry->d_name, "0123456789abcdef") == SHA256_HEX_SIZE - 1)
            return true;
    }
    return false;
}

/* Only its contents tell whether an archive is a root, or holds an image's manifest and layers. */
static int import_archive(const struct import_request *request, int file, sbx_error **err)
{
    cleanup_staging struct staging staging = {.fd = -1};
    uint64_t bytes = 0;
    if (staging_begin(&staging, err) < 0)
        return -1;
    if (unpacker_run(file, NULL, staging.fd, &bytes, err) < 0)
        return -1;
    if (looks_like_a_root(staging.fd))
        return staging_commit(&staging, request->name, NULL, bytes, err);
    if (manifest_exists(staging.fd))
        return import_layers(request, staging.fd, err);
    if (has_parts_of_an_image(staging.fd))
        return fail(err, EINVAL, "the image's manifest is missing: the archive is cut short");
    if (bytes == 0)
        return fail(err, EINVAL, "the archive holds no files");
    return staging_commit(&staging, request->name, NULL, bytes, err);
}

static int import_source(const struct import_request *request, int source, mode_t mode,
                         sbx_error **err)
{
    if (!S_ISDIR(mode))
        return import_archive(request, source, err);
    if (!manifest_exists(source))
        return fail(err, EINVAL, "the folder is no OCI layout (use a plain folder with --rootfs)");
    return import_layers(request, source, err);
}

int sbx_image_import(const char *source, const char *name, sbx_progress *progress, void *context,
                     sbx_error **err)
{
    const struct import_request request = {name, progress, context};
    struct stat status;
    sticky_error_reset();
    if (image_check_name(name, err) < 0)
        return -1;
    if (sha256_load(err) < 0)
        return -1;
    cleanup_fd int fd = open(source, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0)
        return fail_errno(err, "cannot read %s", source);
    if (fstat(fd, &status) < 0)
        return fail_errno(err, "cannot read %s", source);
    if (import_source(&request, fd, status.st_mode, err) < 0)
        return fail_context(err, "cannot import %s", source);
    return 0;
}
