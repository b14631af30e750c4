/* Reads an image's JSON documents, and checks each against the digest that led to it. */
#include "admin/images/manifest.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/sha256.h"
#include "common/bpf/syscalls.h"

#include <linux/openat2.h>

#define DOCUMENT_MAX (4 * MIB)
enum { INDEX_DEPTH_MAX = 4 };

void manifest_free(struct manifest *manifest)
{
    json_release(&manifest->config);
    arena_free(&manifest->arena);
}

/* The image chose the path and any links on it, and may have put a FIFO there to make us wait. */
static int open_regular_file(int folder, const char *path)
{
    struct stat status;
    cleanup_fd int fd =
        open_resolved(folder, path, O_RDONLY | O_NONBLOCK, RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS);
    if (fd < 0)
        return -1;
    if (fstat(fd, &status) < 0)
        return -1;
    if (!S_ISREG(status.st_mode))
        return fail_with(EINVAL);
    return fd_take(&fd);
}

int manifest_open_file(struct manifest *manifest, const char *path, const char *digest,
                       sbx_error **err)
{
    char found[SHA256_HEX_SIZE];
    const char *shown = quote_word(&manifest->arena, path);
    cleanup_fd int fd = open_regular_file(manifest->folder, path);
    if (fd < 0)
        return fail_errno(err, "cannot read %s", shown);
    if (!digest)
        return fd_take(&fd);
    if (sha256_of_fd(fd, found) < 0)
        return fail_errno(err, "cannot read %s", shown);
    if (!equal(found, digest))
        return fail(err, EBADMSG, "%s does not match its digest: it is cut short or was changed",
                    shown);
    return fd_take(&fd);
}

static json_object *read_document(struct manifest *manifest, const char *path, const char *digest,
                                  sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    const char *shown = quote_word(&manifest->arena, path);
    cleanup_fd int fd = manifest_open_file(manifest, path, digest, err);
    if (fd < 0)
        return NULL;

    /* json_parse takes only an object, and `docker save` writes a list, so the text is wrapped. */
    buf_puts(&text, "{\"\":");
    if (fd_read_all(fd, &text, DOCUMENT_MAX) < 0) {
        error_set_errno(err, "cannot read %s", shown);
        return NULL;
    }
    buf_puts(&text, "}");
    cleanup_json json_object *wrapper = json_parse(buf_text(&text), err);
    json_object *document = json_member(wrapper, "");
    if (!document) {
        error_set(err, EINVAL, "%s is not valid JSON", shown);
        return NULL;
    }
    return json_object_get(document);
}

/* The digits of "sha256:DIGITS", or NULL. They become a file's name, so nothing else may pass. */
static const char *hex_of(const char *digest)
{
    const char *hex = after(text_or(digest, ""), "sha256:");
    if (!hex || strlen(hex) != SHA256_HEX_SIZE - 1)
        return NULL;
    if (hex[strspn(hex, "0123456789abcdef")])
        return NULL;
    return hex;
}

static int locate_blob(struct manifest *manifest, json_object *descriptor, struct image_layer *blob,
                       sbx_error **err)
{
    const char *hex = hex_of(json_text(json_member(descriptor, "digest")));
    if (!hex)
        return fail(err, EINVAL, "a manifest lacks a sha256 digest");
    blob->digest = arena_copy(&manifest->arena, hex);
    blob->path = path_join(&manifest->arena, "blobs/sha256", blob->digest);
    return 0;
}

static json_object *read_blob(struct manifest *manifest, json_object *descriptor, sbx_error **err)
{
    struct image_layer blob;
    if (locate_blob(manifest, descriptor, &blob, err) < 0)
        return NULL;
    return read_document(manifest, blob.path, blob.digest, err);
}

static bool is_absent_or(json_object *object, const char *key, const char *expected)
{
    return equal(text_or(json_text(json_member(object, key)), expected), expected);
}

static bool runs_here(json_object *platform)
{
    return is_absent_or(platform, "architecture", native_machine) &&
           is_absent_or(platform, "os", "linux");
}

static int read_oci_image(struct manifest *manifest, json_object *document, sbx_error **err)
{
    each_json (descriptor, json_member(document, "layers")) {
        struct image_layer *layer = vec_push(&manifest->arena, &manifest->layers);
        if (locate_blob(manifest, descriptor, layer, err) < 0)
            return -1;
    }
    manifest->config = read_blob(manifest, json_member(document, "config"), err);
    if (!manifest->config)
        return -1;
    return 0;
}

/* A document is an image's manifest, or an index that lists more documents. */
static int read_oci(struct manifest *manifest, json_object *document, int depth, sbx_error **err)
{
    json_object *listed = json_member(document, "manifests");
    if (!listed)
        return read_oci_image(manifest, document, err);
    each_json (descriptor, listed) {
        if (depth == INDEX_DEPTH_MAX || !runs_here(json_member(descriptor, "platform")))
            continue;
        cleanup_json json_object *next = read_blob(manifest, descriptor, err);
        if (!next)
            return -1;
        return read_oci(manifest, next, depth + 1, err);
    }
    return fail(err, ENOENT, "it holds no image for linux/%s", native_machine);
}

static json_object *item_or_null(json_object *list, size_t index)
{
    if (index >= json_length(list))
        return NULL;
    return json_object_array_get_idx(list, index);
}

/* The configuration is named after its digest, and holds the digests of the layers. */
static int read_docker_save(struct manifest *manifest, json_object *document, sbx_error **err)
{
    static const char malformed[] = "manifest.json is not one that `docker save` writes";
    struct arena *arena = &manifest->arena;
    json_object *image = item_or_null(document, 0);
    const char *config_path = json_text(json_member(image, "Config"));
    strings paths = {0};
    if (!config_path)
        return fail(err, EINVAL, "%s", malformed);
    if (json_strings(arena, image, "Layers", &paths, NULL) < 0)
        return fail(err, EINVAL, "%s", malformed);

    const char *config_digest = hex_of(arena_printf(arena, "sha256:%.64s", path_name(config_path)));
    manifest->config = read_document(manifest, config_path, config_digest, err);
    if (!manifest->config)
        return -1;
    json_object *digests = json_member(json_member(manifest->config, "rootfs"), "diff_ids");
    for (size_t i = 0; i < paths.count; i++) {
        struct image_layer *layer = vec_push(arena, &manifest->layers);
        layer->path = paths.items[i];
        layer->uncompressed_digest = text_or(hex_of(json_text(item_or_null(digests, i))), "");
    }
    return 0;
}

static bool is_oci(int folder)
{
    return file_exists(folder, "index.json") && file_exists(folder, "blobs");
}

bool manifest_exists(int folder)
{
    return is_oci(folder) || file_exists(folder, "manifest.json");
}

static int read_either_form(struct manifest *manifest, sbx_error **err)
{
    bool oci = is_oci(manifest->folder);
    const char *top_path = oci ? "index.json" : "manifest.json";
    cleanup_json json_object *top = read_document(manifest, top_path, NULL, err);
    if (!top)
        return -1;
    if (oci)
        return read_oci(manifest, top, 0, err);
    return read_docker_save(manifest, top, err);
}

int manifest_read(struct manifest *manifest, sbx_error **err)
{
    if (read_either_form(manifest, err) < 0)
        return -1;
    if (!runs_here(manifest->config))
        return fail(err, ENOEXEC, "the image is not for linux/%s", native_machine);
    if (manifest->arena.failed)
        return fail_memory(err);
    return 0;
}
