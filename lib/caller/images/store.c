/* Names, roots and their clean-up. */
#include "caller/images/store.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/random.h"
#include "common/base/sha256.h"
#include "common/base/user.h"

#include <sandbox/sandbox.h>
#include <sys/file.h>

enum { STORE_VERSION = 1 };

static const char *store_path(struct arena *arena, const char *rest)
{
    const char *folder = user_folder(arena, USER_DATA);
    return path_join(arena, folder ? path_real_so_far(arena, folder) : "/nonexistent", rest);
}

/* As in Docker, the default registry and the tag "latest" go without saying. */
static const char *full_name(struct arena *arena, const char *name)
{
    const char *rest = after(name, "docker.io/");
    name = !rest ? name : after(rest, "library/") ? after(rest, "library/") : rest;
    return strpbrk(path_name(name), ":@") ? name : arena_printf(arena, "%s:latest", name);
}

static const char *entry_path(struct arena *arena, const char *name)
{
    char key[SHA256_HEX_SIZE];
    name = full_name(arena, name);
    sha256_of(name, strlen(name), key);
    return store_path(arena, arena_printf(arena, "images/%s.json", key));
}

int image_check_name(const char *name, sbx_error **err)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@[]";
    cleanup_arena struct arena arena = {0};
    if (!*name || strchr("-./:@", *name) || name[strspn(name, plain)] || strstr(name, "..") ||
        strlen(name) > 400)
        return fail(err, EINVAL, "'%s' cannot be an image's name (such as debian:12 or team/tool)",
                    quote_line(&arena, arena_printf(&arena, "%.100s", name)));
    return 0;
}

static json_object *read_entry(const char *path, sbx_error **err)
{
    json_object *entry = json_load(path, err);
    const char *root = entry ? json_text(json_member(entry, "root")) : NULL;
    if (entry &&
        (json_check_version(entry, STORE_VERSION, err) < 0 ||
         ((!root || !*root || strpbrk(root, "/.")) && fail(err, EINVAL, "it names no root")))) {
        error_prefix(err, "%s", path);
        json_release(&entry);
    }
    return entry;
}

static const char *optional_text(struct arena *arena, json_object *config, const char *key)
{
    const char *text = json_text(json_member(config, key));
    return text && *text ? arena_copy(arena, text) : NULL;
}

static int missing(const char *name, sbx_error **err)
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
        return missing(name, err);
    cleanup_json json_object *entry = read_entry(path, err);
    json_object *config = json_member(entry, "config");
    strings variables = {0};
    if (!entry || json_strings(arena, config, "Entrypoint", &image->entrypoint, err) < 0 ||
        json_strings(arena, config, "Cmd", &image->command, err) < 0 ||
        json_strings(arena, config, "Env", &variables, err) < 0)
        return fail_context(err, "the image '%s'", name);
    /* A bare name would take the caller's value, which an image has no right to ask for. */
    each (variable, variables)
        if (strchr(*variable, '='))
            *vec_push(arena, &image->environment) = *variable;
    image->user = optional_text(arena, config, "User");
    image->workdir = optional_text(arena, config, "WorkingDir");
    if (image->workdir)
        image->workdir = path_clean(arena, "/", image->workdir);

    const char *root =
        store_path(arena, path_join(arena, "roots", json_text(json_member(entry, "root"))));
    cleanup_fd int lock = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || flock(lock, LOCK_SH) < 0) {
        error_set_errno(err, "cannot open the files of the image '%s'", name);
        return fail_advice(err, "import it again");
    }
    image->root = root;
    image->lock = fd_take(&lock);
    return 0;
}

/* Changes to the store take turns on this lock. */
static int lock_store(struct arena *arena)
{
    cleanup_fd int store = open(store_path(arena, ""), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return store < 0 || flock(store, LOCK_EX) < 0 ? -1 : fd_take(&store);
}

typedef VEC(json_object *) entry_list;

static void entries_free(entry_list *entries)
{
    each (entry, *entries)
        json_release(entry);
}

#define cleanup_entries __attribute__((cleanup(entries_free)))

static int read_entries(struct arena *arena, entry_list *entries, sbx_error **err)
{
    const char *folder = store_path(arena, "images");
    strings names = {0};
    if (dir_names(arena, AT_FDCWD, folder, &names) < 0 && errno != ENOENT)
        return fail_errno(err, "cannot list %s", folder);
    each (name, names)
        if (ends_with(*name, ".json") &&
            !(*vec_push(arena, entries) = read_entry(path_join(arena, folder, *name), err)))
            return -1;
    return arena->failed ? fail_memory(err) : 0;
}

/* If any entry cannot be read, nothing is known to be rubbish. */
static void remove_rubbish(struct arena *arena)
{
    cleanup_entries entry_list entries = {0};
    cleanup_fd int store = lock_store(arena);
    if (store < 0 || read_entries(arena, &entries, NULL) < 0)
        return;
    cleanup_dir DIR *roots = dir_open(store, "roots");
    each_entry (root, roots) {
        bool named = false;
        each (entry, entries)
            named |= equal(json_text(json_member(*entry, "root")), root->d_name);
        cleanup_fd int folder =
            named ? -1 : openat(dirfd(roots), root->d_name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        if (folder >= 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
            (void)remove_tree(dirfd(roots), root->d_name);
    }
}

int staging_begin(struct staging *staging, sbx_error **err)
{
    struct arena *arena = &staging->arena;
    char token[25];
    if (random_token(token, sizeof token) < 0 ||
        make_folders(store_path(arena, "roots"), 0700) < 0 ||
        make_folders(store_path(arena, "images"), 0700) < 0)
        return fail_errno(err, "cannot make the image store %s", store_path(arena, ""));
    staging->path = store_path(arena, path_join(arena, "roots", token));
    cleanup_fd int store = lock_store(arena);
    if (store < 0 || mkdir(staging->path, 0755) < 0 ||
        (staging->fd = open(staging->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0 ||
        flock(staging->fd, LOCK_SH) < 0)
        return fail_errno(err, "cannot make %s", staging->path);
    return 0;
}

int staging_commit(struct staging *staging, const char *name, json_object *config, uint64_t bytes,
                   sbx_error **err)
{
    cleanup_json json_object *entry = json_object_new_object();
    json_put(entry, "version", json_object_new_int(STORE_VERSION));
    json_put(entry, "name", json_new_text(full_name(&staging->arena, name)));
    json_put(entry, "root", json_new_text(path_name(staging->path)));
    json_put(entry, "bytes", json_object_new_uint64(bytes));
    json_put(entry, "config", config ? json_object_get(config) : json_object_new_object());
    cleanup_free char *text = json_print(entry, true);
    const char *path = entry_path(&staging->arena, name);
    if (!text || staging->arena.failed)
        return fail_memory(err);
    if (sticky_error_check("read all of the image", err) < 0)
        return -1;
    cleanup_fd int store = lock_store(&staging->arena);
    if (store < 0 || syncfs(staging->fd) < 0 ||
        file_replace(AT_FDCWD, path, text, strlen(text), 0600) < 0)
        return fail_errno(err, "cannot write %s", path);
    return 0;
}

void staging_end(struct staging *staging)
{
    fd_close(&staging->fd);
    if (staging->path)
        remove_rubbish(&staging->arena);
    arena_free(&staging->arena);
}

char *sbx_image_list(sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_entries entry_list entries = {0};
    struct buf text = {0};
    strings lines = {0};
    if (read_entries(&arena, &entries, err) < 0)
        return NULL;
    each (entry, entries) {
        const char *name = json_text(json_member(*entry, "name"));
        uint64_t bytes = json_object_get_uint64(json_member(*entry, "bytes"));
        strings_add(&arena, &lines,
                    arena_printf(&arena, "%-48s %6llu MiB\n", quote_name(&arena, name ? name : ""),
                                 (unsigned long long)((bytes + MIB - 1) / MIB)));
    }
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
    if (unlink(entry_path(&arena, name)) < 0)
        return errno == ENOENT ? missing(name, err)
                               : fail_errno(err, "cannot remove the image '%s'", name);
    remove_rubbish(&arena);
    return 0;
}
