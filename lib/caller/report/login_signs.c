/* Looks through a file or folder, up to a bound, for what a login leaves behind. */
#include "caller/report/login_signs.h"

#include "caller/plan/secret_text.h"
#include "common/base/file.h"
#include "common/base/path.h"

#include <fnmatch.h>

#define TEXT_MAX (64 * KIB)
enum { ENTRIES_MAX = 512 };

struct search {
    struct arena *arena;
    struct secret_finder *finder;
    size_t entries;
};

static bool is_named_like_a_login(const char *name)
{
    const char *const *patterns = WORDS("*token*", "*credential*", "*secret*", "*passw*", "auth*",
                                        "*cookie*", "*history*", "*.key", "*.pem", "id_*");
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

/* Libraries are full of words such as "token". */
static bool is_installed_code(const char *name)
{
    return index_of(WORDS("node_modules", "site-packages", "lib", "bin", "include"), name) >= 0;
}

static bool has_sign(struct search *search, const char *path)
{
    struct stat status;
    strings names = {0};
    search->entries++;
    if (search->entries > ENTRIES_MAX || lstat(path, &status) < 0)
        return true;
    if (S_ISREG(status.st_mode) && !(status.st_mode & S_IXUSR))
        return !(status.st_mode & S_IROTH) || is_named_like_a_login(path_name(path)) ||
               has_secret_text(search, path);
    if (!S_ISDIR(status.st_mode) || is_installed_code(path_name(path)))
        return false;
    (void)dir_names(search->arena, AT_FDCWD, path, &names);
    each (name, names)
        if (has_sign(search, path_join(search->arena, path, *name)))
            return true;
    return false;
}

bool shows_signs_of_a_login(struct arena *arena, const char *path)
{
    /* Tools keep their logins in hidden folders. Elsewhere, only a single file is judged. */
    if (!strstr(path, "/.") && is_folder(path))
        return false;
    cleanup_secret_finder struct secret_finder finder;
    secret_finder_open(&finder);
    return has_sign(&(struct search){.arena = arena, .finder = &finder}, path);
}
