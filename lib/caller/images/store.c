/* Keeps the store's images: their names, their roots, and the removal of unused roots. */
#include "caller/images/store.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/random.h"
#include "common/base/sha256.h"
#include "common/base/user.h"

#include <sandbox/sandbox.h>
#include <sys/file.h>

enum { STORE_VERSION = 1, IMAGE_NAME_MAX = 400 };

static const char *store_path(struct arena *arena, const char *rest)
{
    const char *folder = user_folder(arena, USER_DATA);
    if (!folder)
        return path_join(arena, "/nonexistent", rest);
    return path_join(arena, path_real_so_far(arena, folder), rest);
}

/* As in Docker, the default registry and the tag "latest" may be left out. */
static const char *full_name(struct arena *arena, const char *name)
{
    const char *in_registry = after(name, "docker.io/");
    if (in_registry)
        name = text_or(after(in_registry, "library/"), in_registry);
    if (strpbrk(path_name(name), ":@"))
        return name;
    return arena_printf(arena, "%s:latest", name);
}

static const char *entry_path(struct arena *arena, const char *name)
{
    char key[SHA256_HEX_SIZE];
    name = full_name(arena, name);
    sha256_of(name, strlen(name), key);
    return store_path(arena, arena_printf(arena, "images/%s.json", key));
}

/* A name is passed to skopeo, which must not take it for an option or a path. */
static bool is_valid_name(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@[]";
    size_t length = strlen(name);
    if (length == 0 || length > IMAGE_NAME_MAX)
        return false;
    if (strchr("-./:@", name[0]))
        return false;
    return strspn(name, allowed) == length && !strstr(name, "..");
}

int image_check_name(const char *name, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    if (is_valid_name(name))
        return 0;
    return fail(err, EINVAL, "'%s' cannot be an image's name (such as debian:12 or team/tool)",
                quote_line(&arena, arena_printf(&arena, "%.100s", name)));
}

static const char *root_of(json_object *entry)
{
    return text_or(json_text(json_member(entry, "root")), "");
}

static int check_entry(json_object *entry, sbx_error **err)
{
    const char *root = root_of(entry);
    if (json_check_version(entry, STORE_VERSION, err) < 0)
        return -1;
    /* With a slash or a dot, the root could lie outside the store. */
    if (!*root || strpbrk(root, "/."))
        return fail(err, EINVAL, "it names no root");
    return 0;
}

static json_object *read_entry(const char *path, sbx_error **err)
{
    json_object *entry = json_load(path, err);
    if (!entry)
        return NULL;
    if (check_entry(entry, err) < 0) {
        error_prefix(err, "%s", path);
        json_release(&entry);
    }
    return entry;
}

/* NULL if the member is missing or empty. */
static const char *optional_text(struct arena *arena, json_object *config, const char *key)
{
    const char *text = json_text(json_member(config, key));
    if (!text || !*text)
        return NULL;
    return arena_copy(arena, text);
}

static int read_config(struct arena *arena, json_object *config, struct image *image,
                       sbx_error **err)
{
    strings variables = {0};
    if (json_strings(arena, config, "Entrypoint", &image->entrypoint, err) < 0)
        return -1;
    if (json_strings(arena, config, "Cmd", &image->command, err) < 0)
        return -1;
    if (json_strings(arena, config, "Env", &variables, err) < 0)
        return -1;
    /* A bare name would take the caller's value, which an image has no right to ask for. */
    each (variable, variables)
        if (strchr(*variable, '='))
            *vec_push(arena, &image->environment) = *variable;
    image->user = optional_text(arena, config, "User");
    image->workdir = optional_text(arena, config, "WorkingDir");
    if (image->workdir)
        image->workdir = path_clean(arena, "/", image->workdir);
    return 0;
}

/* `operation` is flock's. */
static int open_locked(const char *folder, int operation)
{
    cleanup_fd int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    if (flock(fd, operation) < 0)
        return -1;
    return fd_take(&fd);
}

static int fail_missing(const char *name, sbx_error **err)
{
    return fail(err, ENOENT, "there is no image '%s' (see sbx-ctl image list, pull and import)",
                name);
}

int image_open(struct arena *arena, const char *name, struct image *image, sbx_error **err)
{
    if (sha256_load(err) < 0)
        return -1;
    const char *path = entry_path(arena, name);
    if (!file_exists(AT_FDCWD, path))
        return fail_missing(name, err);
    cleanup_json json_object *entry = read_entry(path, err);
    if (!entry)
        return fail_context(err, "the image '%s'", name);
    if (read_config(arena, json_member(entry, "config"), image, err) < 0)
        return fail_context(err, "the image '%s'", name);

    const char *root = store_path(arena, path_join(arena, "roots", root_of(entry)));
    int lock = open_locked(root, LOCK_SH);
    if (lock < 0) {
        error_set_errno(err, "cannot open the files of the image '%s'", name);
        return fail_advice(err, "import it again");
    }
    image->root = root;
    image->lock = lock;
    return 0;
}

/* Changes to the store take turns on this lock. */
static int lock_store(struct arena *arena)
{
    return open_locked(store_path(arena, ""), LOCK_EX);
}

typedef VEC(json_object *) store_entries;

static void entries_free(store_entries *entries)
{
    each (entry, *entries)
        json_release(entry);
}

#define cleanup_entries __attribute__((cleanup(entries_free)))

static int read_entries(struct arena *arena, store_entries *entries, sbx_error **err)
{
    const char *folder = store_path(arena, "images");
    strings names = {0};
    if (dir_names(arena, AT_FDCWD, folder, &names) < 0 && errno != ENOENT)
        return fail_errno(err, "cannot list %s", folder);
    each (name, names) {
        if (!ends_with(*name, ".json"))
            continue;
        json_object *entry = read_entry(path_join(arena, folder, *name), err);
        if (!entry)
            return -1;
        *vec_push(arena, entries) = entry;
    }
    if (arena->failed)
        return fail_memory(err);
    return 0;
}

int image_lock_root(const char *root)
{
    return open_locked(root, LOCK_SH);
}

int image_config_of_root(const char *root, json_object **config, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_entries store_entries entries = {0};
    *config = NULL;
    if (read_entries(&arena, &entries, err) < 0)
        return -1;
    each (entry, entries) {
        const char *own = store_path(&arena, path_join(&arena, "roots", root_of(*entry)));
        if (!*config && equal(own, root))
            *config = json_object_get(json_member(*entry, "config"));
    }
    if (arena.failed)
        return fail_memory(err);
    return 0;
}

static bool has_a_name(const store_entries *entries, const char *root)
{
    each (entry, *entries)
        if (equal(root_of(*entry), root))
            return true;
    return false;
}

/* A run or an import that uses a root holds a shared lock on it. */
static void remove_unless_locked(int roots, const char *name)
{
    cleanup_fd int folder = openat(roots, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0)
        return;
    if (flock(folder, LOCK_EX | LOCK_NB) == 0)
        (void)remove_tree(roots, name);
}

static void remove_unused_roots(struct arena *arena)
{
    cleanup_entries store_entries entries = {0};
    cleanup_fd int store = lock_store(arena);
    if (store < 0)
        return;
    /* An entry that cannot be read may name any of the roots. */
    if (read_entries(arena, &entries, NULL) < 0)
        return;
    cleanup_dir DIR *roots = dir_open(store, "roots");
    each_entry (root, roots)
        if (!has_a_name(&entries, root->d_name))
            remove_unless_locked(dirfd(roots), root->d_name);
}

static int make_store(struct arena *arena)
{
    if (make_folders(store_path(arena, "roots"), 0700) < 0)
        return -1;
    return make_folders(store_path(arena, "images"), 0700);
}

/* The store's lock keeps the new folder from being removed as unused before it is locked itself. */
static int make_locked_root(struct arena *arena, const char *path)
{
    cleanup_fd int store = lock_store(arena);
    if (store < 0)
        return -1;
    if (mkdir(path, 0755) < 0)
        return -1;
    return open_locked(path, LOCK_SH);
}

int staging_begin(struct staging *staging, sbx_error **err)
{
    struct arena *arena = &staging->arena;
    char token[25];
    if (random_token(token, sizeof token) < 0)
        return fail_errno(err, "cannot make the image store %s", store_path(arena, ""));
    if (make_store(arena) < 0)
        return fail_errno(err, "cannot make the image store %s", store_path(arena, ""));
    staging->path = store_path(arena, path_join(arena, "roots", token));
    staging->fd = make_locked_root(arena, staging->path);
    if (staging->fd < 0)
        return fail_errno(err, "cannot make %s", staging->path);
    return 0;
}

/* The text of an entry, to free. */
static char *print_entry(struct staging *staging, const char *name, json_object *config,
                         uint64_t bytes)
{
    cleanup_json json_object *entry = json_object_new_object();
    json_put(entry, "version", json_object_new_int(STORE_VERSION));
    json_put(entry, "name", json_new_text(full_name(&staging->arena, name)));
    json_put(entry, "root", json_new_text(path_name(staging->path)));
    json_put(entry, "bytes", json_object_new_uint64(bytes));
    if (config)
        json_put(entry, "config", json_object_get(config));
    else
        json_put(entry, "config", json_object_new_object());
    return json_print(entry, true);
}

/* The files reach the disk first, so that no name points at half a root after a power cut. */
static int write_entry(struct staging *staging, const char *path, const char *text)
{
    cleanup_fd int store = lock_store(&staging->arena);
    if (store < 0)
        return -1;
    if (syncfs(staging->fd) < 0)
        return -1;
    return file_replace(AT_FDCWD, path, text, strlen(text), 0600);
}

int staging_commit(struct staging *staging, const char *name, json_object *config, uint64_t bytes,
                   sbx_error **err)
{
    cleanup_free char *text = print_entry(staging, name, config, bytes);
    const char *path = entry_path(&staging->arena, name);
    if (!text || staging->arena.failed)
        return fail_memory(err);
    if (sticky_error_check("read all of the image", err) < 0)
        return -1;
    if (write_entry(staging, path, text) < 0)
        return fail_errno(err, "cannot write %s", path);
    return 0;
}

void staging_end(struct staging *staging)
{
    fd_close(&staging->fd);
    if (staging->path)
        remove_unused_roots(&staging->arena);
    arena_free(&staging->arena);
}

static const char *table_row(struct arena *arena, json_object *entry)
{
    const char *name = text_or(json_text(json_member(entry, "name")), "");
    uint64_t bytes = json_object_get_uint64(json_member(entry, "bytes"));
    unsigned long long mebibytes = (bytes + MIB - 1) / MIB;
    return arena_printf(arena, "%-48s %6llu MiB\n", quote_name(arena, name), mebibytes);
}

char *sbx_image_list(sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_entries store_entries entries = {0};
    struct buf text = {0};
    strings lines = {0};
    if (read_entries(&arena, &entries, err) < 0)
        return NULL;
    each (entry, entries)
        strings_add(&arena, &lines, table_row(&arena, *entry));
    strings_sort(&lines);
    each (line, lines)
        buf_puts(&text, *line);
    if (text.failed)
        error_set(err, ENOMEM, "out of memory");
    return buf_take(&text);
}

int sbx_image_remove(const char *name, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    if (sha256_load(err) < 0)
        return -1;
    if (unlink(entry_path(&arena, name)) < 0) {
        if (errno == ENOENT)
            return fail_missing(name, err);
        return fail_errno(err, "cannot remove the image '%s'", name);
    }
    remove_unused_roots(&arena);
    return 0;
}
