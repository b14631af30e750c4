/*
 * The rule for /etc: an entry is shown if it is named for software in /usr, as /etc/php is for
 * /usr/bin/php. Within it, a file is shown if every user may read it, it is text, and nothing in it
 * looks like a secret. data/etc.txt has the exceptions. What data/root.txt names is not screened.
 */
#include "caller/plan/etc_selection.h"

#include "caller/plan/secret_text.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/data/data.h"
#include "common/plan/plan.h"

#include <fnmatch.h>

#define FILE_MAX (4 * MIB)
enum { DEPTH_MAX = 12 };

static const char *const software_folders[] = {"/usr/bin",   "/usr/lib",       "/usr/lib64",
                                               "/usr/share", "/usr/share/doc", "/usr/local/bin"};

struct selector {
    struct arena *arena;
    struct etc_selection *out;
    struct secret_finder *finder;
    strings listed, added, excluded;
    uint64_t bytes;
};

enum treatment { LEFT_OUT, SCREENED, ON_THE_WAY, LISTED };

static bool is_installed(struct arena *arena, const char *name)
{
    for (size_t i = 0; *name && i < COUNT(software_folders); i++)
        if (file_exists(AT_FDCWD, path_join(arena, software_folders[i], name)))
            return true;
    return false;
}

static const char *without_version(struct arena *arena, const char *stem)
{
    size_t length = strlen(stem);
    while (length && strchr("-0123456789", stem[length - 1]))
        length--;
    return arena_slice(arena, stem, length);
}

/* As "chromium.d", "manpath.config", "fpc-3.2.2.cfg" and "matplotlibrc" are. */
static bool is_named_for_software(struct selector *selector, const char *name)
{
    struct arena *arena = selector->arena;
    const char *stem = arena_slice(arena, name, strcspn(name, "."));
    each (pattern, selector->added)
        if (fnmatch(*pattern, name, 0) == 0)
            return true;
    if (is_installed(arena, name) || is_installed(arena, stem) ||
        is_installed(arena, without_version(arena, stem)))
        return true;
    return ends_with(stem, "rc") && is_installed(arena, arena_slice(arena, stem, strlen(stem) - 2));
}

static bool is_excluded(const struct selector *selector, const char *path)
{
    each (pattern, selector->excluded) {
        const char *subject = **pattern == '/' ? path_within(path, "/etc") : path_name(path);
        if (fnmatch(*pattern, subject, FNM_PATHNAME) == 0)
            return true;
    }
    return false;
}

/* `above` says whether the rule has taken the folder that holds `path`. */
static bool passes_rule(struct selector *selector, const char *path, bool above)
{
    if (is_excluded(selector, path))
        return false;
    if (strrchr(path, '/') == path + strlen("/etc"))
        return is_named_for_software(selector, path_name(path));
    return above;
}

static enum treatment treatment_of(const struct selector *selector, const char *path, bool passes)
{
    enum treatment treatment = passes ? SCREENED : LEFT_OUT;
    each (listed, selector->listed) {
        if (path_within(path, *listed))
            return LISTED;
        if (path_below(*listed, path))
            treatment = ON_THE_WAY;
    }
    return treatment;
}

static void add(struct selector *selector, const char *path, mode_t mode, const char *data,
                size_t size)
{
    selector->bytes += size;
    *vec_push(selector->arena, &selector->out->files) = (struct file_entry){
        .path = path_within(path, "/etc"), .mode = mode, .data = data, .size = size};
}

static void add_file(struct selector *selector, const char *path, const struct stat *status,
                     enum treatment treatment)
{
    cleanup_buf struct buf content = {0};
    mode_t mode = S_IFREG | (status->st_mode & S_IXOTH ? 0755 : 0644);
    if (file_read(AT_FDCWD, path, &content, FILE_MAX) < 0)
        return;
    if (treatment == LISTED) {
        add(selector, path, mode, arena_slice(selector->arena, buf_text(&content), content.length),
            content.length);
        return;
    }
    if (strlen(buf_text(&content)) != content.length)
        return;
    const char *text = text_without_secrets(selector->finder, selector->arena, buf_text(&content));
    if (text)
        add(selector, path, mode, text, strlen(text));
}

/*
 * The text that a link gets inside, or NULL for one whose target must be copied instead. On NixOS,
 * each leads through /etc/static, which is not shown.
 */
static const char *link_text(struct selector *selector, const char *path, enum treatment treatment)
{
    const char *text = path_link(selector->arena, AT_FDCWD, path);
    if (!text || path_within(text, "/usr"))
        return text;
    const char *real = path_real(selector->arena, path);
    if (real && root_shows_whole(real))
        return real;
    bool is_named = treatment == ON_THE_WAY || strings_have(&selector->listed, path);
    if (real && is_named)
        return NULL;
    return text;
}

static void visit(struct selector *selector, const char *path, bool above, int depth);

static void visit_folder(struct selector *selector, const char *path, bool passes, int depth)
{
    strings names = {0};
    add(selector, path, S_IFDIR | 0755, "", 0);
    (void)dir_names(selector->arena, AT_FDCWD, path_join(selector->arena, path, "."), &names);
    each (name, names)
        visit(selector, path_join(selector->arena, path, *name), passes, depth + 1);
}

static bool is_public(const struct stat *status)
{
    if (S_ISDIR(status->st_mode))
        return (status->st_mode & S_IROTH) && (status->st_mode & S_IXOTH);
    return S_ISREG(status->st_mode) && (status->st_mode & S_IROTH);
}

static bool is_generated(const char *path)
{
    return index_of(generated_in_etc, path) >= 0;
}

static void visit(struct selector *selector, const char *path, bool above, int depth)
{
    struct stat status;
    const char *witnessed = path;
    bool passes = passes_rule(selector, path, above);
    enum treatment treatment = treatment_of(selector, path, passes);
    if (treatment == LEFT_OUT || is_generated(path) || depth > DEPTH_MAX)
        return;
    if (selector->bytes > SNAPSHOT_BYTES_MAX || file_look(AT_FDCWD, path, &status) < 0)
        return;
    if (S_ISLNK(status.st_mode)) {
        const char *text = link_text(selector, path, treatment);
        if (text) {
            add(selector, path, S_IFLNK | 0777, text, strlen(text));
            return;
        }
        witnessed = path_real(selector->arena, path);
        if (!witnessed || file_follow(path, &status) < 0)
            return;
    }
    witnesses_add(selector->arena, &selector->out->witnesses, AT_FDCWD, witnessed, &status);
    if (!is_public(&status))
        return;
    if (S_ISDIR(status.st_mode))
        visit_folder(selector, path, passes, depth);
    else
        add_file(selector, path, &status, treatment);
}

static void add_generated_links(struct selector *selector)
{
    for (const char *const *path = generated_in_etc; *path; path++) {
        const char *text = path_join(selector->arena, GENERATED_FOLDER, path_name(*path));
        add(selector, *path, S_IFLNK | 0777, text, strlen(text));
    }
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(((const struct file_entry *)a)->path, ((const struct file_entry *)b)->path);
}

int etc_select(struct arena *arena, struct etc_selection *selection)
{
    cleanup_secret_finder struct secret_finder finder;
    struct selector selector = {.arena = arena, .out = selection, .finder = &finder};
    *selection = (struct etc_selection){0};
    secret_finder_open(&finder);
    witnesses_begin(&selection->witnesses);
    witnesses_look(arena, &selection->witnesses, AT_FDCWD, "/etc");
    for (size_t i = 0; i < COUNT(software_folders); i++)
        witnesses_look(arena, &selection->witnesses, AT_FDCWD, software_folders[i]);
    selector.listed = root_listed_paths(arena, true);
    each_line (line, arena, data_etc)
        strings_add(arena, *line == '+' ? &selector.added : &selector.excluded, line + 1);
    visit_folder(&selector, "/etc", false, 0);
    add_generated_links(&selector);
    if (arena->failed || !finder.is_ready)
        return fail_with(ENOMEM);
    if (selector.bytes > SNAPSHOT_BYTES_MAX || selection->files.count > SNAPSHOT_ENTRIES_MAX)
        return fail_with(EFBIG);
    qsort(selection->files.items, selection->files.count, sizeof *selection->files.items,
          compare_paths);
    return 0;
}
