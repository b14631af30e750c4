/* Reads OCI layouts, `docker save` archives and root tarballs into the store. */
#include "admin/images/unpacker.h"
#include "caller/images/store.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/sha256.h"
#include "common/base/text.h"
#include "common/bpf/syscalls.h"

#include <linux/openat2.h>
#include <sandbox/sandbox.h>

enum { INDEX_DEPTH_MAX = 4 };

struct layer {
    const char *path, *digest;
};

struct importer {
    struct arena arena;
    int source; /* The folder that holds the manifests and blobs. */
    json_object *config;
    VEC(struct layer) layers;
    sbx_progress *progress;
    void *context;
    sbx_error **err;
};

static void importer_free(struct importer *importer)
{
    json_release(&importer->config);
    arena_free(&importer->arena);
}

/* `digest`, if there is one, is checked. */
static int open_part(struct importer *importer, const char *path, const char *digest)
{
    char hex[SHA256_HEX_SIZE];
    struct stat status;
    const char *shown = quote_word(&importer->arena, path);
    cleanup_fd int fd = open_resolved(importer->source, path, O_RDONLY | O_NONBLOCK,
                                      RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    if (fd < 0 || fstat(fd, &status) < 0 || (!S_ISREG(status.st_mode) && (errno = EINVAL)) ||
        (digest && sha256_of_fd(fd, hex) < 0))
        return fail_errno(importer->err, "cannot read %s", shown);
    if (digest && !equal(hex, digest))
        return fail(importer->err, EBADMSG,
                    "%s does not match its digest: it is cut short or was changed", shown);
    return fd_take(&fd);
}

/* The text is wrapped in an object, because `docker save` writes a list. */
static json_object *read_json(struct importer *importer, const char *path, const char *digest)
{
    cleanup_buf struct buf text = {0};
    const char *shown = quote_word(&importer->arena, path);
    cleanup_fd int fd = open_part(importer, path, digest);
    buf_puts(&text, "{\"\":");
    if (fd >= 0 && fd_read_all(fd, &text, 4 * MIB) < 0)
        error_set_errno(importer->err, "cannot read %s", shown);
    else if (fd >= 0) {
        buf_puts(&text, "}");
        cleanup_json json_object *wrapper = json_parse(buf_text(&text), importer->err);
        if (json_member(wrapper, ""))
            return json_object_get(json_member(wrapper, ""));
        error_set(importer->err, EINVAL, "%s is not valid JSON", shown);
    }
    return NULL;
}

static const char *hex_of(const char *digest)
{
    const char *hex = digest ? after(digest, "sha256:") : NULL;
    return hex && strlen(hex) == 64 && !hex[strspn(hex, "0123456789abcdef")] ? hex : NULL;
}

static int locate_blob(struct importer *importer, json_object *descriptor, struct layer *blob)
{
    blob->digest =
        arena_copy(&importer->arena, hex_of(json_text(json_member(descriptor, "digest"))));
    if (!blob->digest)
        return fail(importer->err, EINVAL, "a manifest lacks a sha256 digest");
    blob->path = path_join(&importer->arena, "blobs/sha256", blob->digest);
    return 0;
}

static json_object *read_blob(struct importer *importer, json_object *descriptor)
{
    struct layer blob;
    return locate_blob(importer, descriptor, &blob) < 0
               ? NULL
               : read_json(importer, blob.path, blob.digest);
}

static bool runs_here(json_object *platform)
{
    const char *machine = json_text(json_member(platform, "architecture")),
               *system = json_text(json_member(platform, "os"));
    return (!machine || equal(machine, native_machine)) && (!system || equal(system, "linux"));
}

static int read_oci(struct importer *importer, json_object *document, int depth)
{
    json_object *manifests = json_member(document, "manifests");
    if (!manifests) {
        each_json (layer, json_member(document, "layers"))
            if (locate_blob(importer, layer, vec_push(&importer->arena, &importer->layers)) < 0)
                return -1;
        importer->config = read_blob(importer, json_member(document, "config"));
        return importer->config ? 0 : -1;
    }
    each_json (descriptor, manifests) {
        if (depth == INDEX_DEPTH_MAX || !runs_here(json_member(descriptor, "platform")))
            continue;
        cleanup_json json_object *next = read_blob(importer, descriptor);
        return next ? read_oci(importer, next, depth + 1) : -1;
    }
    return fail(importer->err, ENOENT, "it holds no image for linux/%s", native_machine);
}

static int read_docker_save(struct importer *importer, json_object *manifest)
{
    json_object *first = json_length(manifest) ? json_object_array_get_idx(manifest, 0) : NULL;
    const char *config = json_text(json_member(first, "Config"));
    strings paths = {0};
    if (!config || json_strings(&importer->arena, first, "Layers", &paths, NULL) < 0)
        return fail(importer->err, EINVAL, "manifest.json is not one that `docker save` writes");
    each (path, paths)
        *vec_push(&importer->arena, &importer->layers) = (struct layer){*path, NULL};
    /* The configuration is named after its digest, and holds those of the layers. */
    importer->config =
        read_json(importer, config,
                  hex_of(arena_printf(&importer->arena, "sha256:%.64s", path_name(config))));
    return importer->config ? 0 : -1;
}

/* A layer that has no digest of its own must match the configuration's, once it is uncompressed. */
static const char *uncompressed_digest(const struct importer *importer, size_t index)
{
    json_object *digests = json_member(json_member(importer->config, "rootfs"), "diff_ids");
    if (importer->layers.items[index].digest)
        return NULL;
    /* No layer matches an empty digest. */
    if (index >= json_length(digests))
        return "";
    return text_or(hex_of(json_text(json_object_array_get_idx(digests, index))), "");
}

static int unpack_layers(struct importer *importer, const char *name)
{
    cleanup_staging struct staging staging = {.fd = -1};
    uint64_t bytes = 0;
    if (!runs_here(importer->config))
        return fail(importer->err, ENOEXEC, "the image is not for linux/%s", native_machine);
    if (importer->arena.failed)
        return fail_memory(importer->err);
    if (staging_begin(&staging, importer->err) < 0)
        return -1;
    for (size_t i = 0; i < importer->layers.count; i++) {
        const struct layer *layer = &importer->layers.items[i];
        if (importer->progress)
            importer->progress(arena_printf(&importer->arena, "unpacking layer %zu of %zu", i + 1,
                                            importer->layers.count),
                               importer->context);
        cleanup_fd int file = open_part(importer, layer->path, layer->digest);
        if (file < 0 || unpacker_run(file, uncompressed_digest(importer, i), staging.fd, &bytes,
                                     importer->err) < 0)
            return fail_context(importer->err, "layer %zu", i + 1);
    }
    return staging_commit(&staging, name, json_member(importer->config, "config"), bytes,
                          importer->err);
}

static bool is_oci(int folder)
{
    return file_exists(folder, "index.json") && file_exists(folder, "blobs");
}

static int import_folder(struct importer *importer, const char *name)
{
    bool oci = is_oci(importer->source);
    if (!oci && !file_exists(importer->source, "manifest.json"))
        return fail(importer->err, EINVAL,
                    "the folder is no OCI layout (use a plain folder with --rootfs)");
    cleanup_json json_object *top = read_json(importer, oci ? "index.json" : "manifest.json", NULL);
    if (!top || (oci ? read_oci(importer, top, 0) : read_docker_save(importer, top)) < 0)
        return -1;
    return unpack_layers(importer, name);
}

static int import_archive(struct importer *importer, int file, const char *name)
{
    cleanup_staging struct staging staging = {.fd = -1};
    uint64_t bytes = 0;
    if (staging_begin(&staging, importer->err) < 0 ||
        unpacker_run(file, NULL, staging.fd, &bytes, importer->err) < 0)
        return -1;
    importer->source = staging.fd;
    if (file_exists(staging.fd, "bin") || file_exists(staging.fd, "usr"))
        return staging_commit(&staging, name, NULL, bytes, importer->err);
    if (is_oci(staging.fd) || file_exists(staging.fd, "manifest.json"))
        return import_folder(importer, name);
    /* An image's archive that was cut before its manifest would otherwise pass for a root. */
    cleanup_dir DIR *top = dir_open(staging.fd, ".");
    each_entry (entry, top)
        if (equal(entry->d_name, "blobs") || equal(entry->d_name, "oci-layout") ||
            strspn(entry->d_name, "0123456789abcdef") == 64)
            return fail(importer->err, EINVAL,
                        "the image's manifest is missing: the archive is cut short");
    return bytes ? staging_commit(&staging, name, NULL, bytes, importer->err)
                 : fail(importer->err, EINVAL, "the archive holds no files");
}

int sbx_image_import(const char *source, const char *name, sbx_progress *progress, void *context,
                     sbx_error **err)
{
    __attribute__((cleanup(importer_free))) struct importer importer = {
        .progress = progress, .context = context, .err = err};
    struct stat status;
    sticky_error_reset();
    if (image_check_name(name, err) < 0)
        return -1;
    if (sha256_load(err) < 0)
        return -1;
    cleanup_fd int fd = importer.source = open(source, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "cannot read %s", source);
    if ((S_ISDIR(status.st_mode) ? import_folder(&importer, name)
                                 : import_archive(&importer, fd, name)) < 0)
        return fail_context(err, "cannot import %s", source);
    return 0;
}
