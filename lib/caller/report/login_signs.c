/* Looks through a file or folder, up to a bound, for what a login leaves behind. */
#include "caller/report/login_signs.h"

#include "caller/plan/secret_text.h"
#include "common/base/file.h"
#include "common/base/path.h"

#include <fnmatch.h>

#define TEXT_MAX (64 * KIB)
enum { ENTRIES_MAX = 4096 };

struct search {
    struct arena *arena;
    struct secret_finder *finder;
    size_t entries;
    strings *found;
};

static bool matches_any(const char *name, const char *const *patterns)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

static bool has_secret_text(struct search *search, const char *path)
{
    cleanup_buf struct buf text = {0};
    if (file_read(AT_FDCWD, path, &text, TEXT_MAX) < 0)
        return false;
    return !equal(text_without_secrets(search->finder, search->arena, buf_text(&text)),
                  buf_text(&text));
}

/* Code is full of words such as "token", and a package cannot run without its manifest. */
static bool is_code(const char *name)
{
    return matches_any(name,
                       WORDS("*.[cm]js", "*.[jt]s", "*.[jt]sx", "*.map", "*.py", "*.pyc", "*.rb",
                             "*.php", "*.go", "*.rs", "*.java", "*.[ch]", "*.md", "package*.json",
                             "pyproject.toml", "*.lock", "node_modules", "site-packages"));
}

static bool is_named_like_a_login(const char *name)
{
    return matches_any(name, WORDS("*token*", "*credential*", "*secret*", "*passw*", "auth*",
                                   "*cookie*", "*history*", "*.key", "*.pem", "*.p12", "id_*",
                                   ".env*", ".*rc", "pip.conf"));
}

static bool is_sign(struct search *search, const char *path, const struct stat *status)
{
    if (S_ISDIR(status->st_mode))
        return equal(path_name(path), ".git");
    if (!S_ISREG(status->st_mode) || (status->st_mode & S_IXUSR))
        return false;
    if (!(status->st_mode & S_IROTH) || is_named_like_a_login(path_name(path)))
        return true;
    return has_secret_text(search, path);
}

static void visit(struct search *search, const char *path)
{
    struct stat status;
    strings names = {0};
    search->entries++;
    if (search->entries > ENTRIES_MAX || is_code(path_name(path)) || lstat(path, &status) < 0)
        return;
    if (is_sign(search, path, &status))
        *vec_push(search->arena, search->found) = path;
    else if (S_ISDIR(status.st_mode))
        (void)dir_names(search->arena, AT_FDCWD, path, &names);
    each (name, names)
        visit(search, path_join(search->arena, path, *name));
}

bool login_signs_find(struct arena *arena, const char *path, strings *found)
{
    cleanup_secret_finder struct secret_finder finder;
    struct search search = {.arena = arena, .finder = &finder, .found = found};
    secret_finder_open(&finder);
    visit(&search, path);
    return search.entries <= ENTRIES_MAX;
}
