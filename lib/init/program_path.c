/* Searches the command's PATH. It runs in init, after the change to the command's folder. */
#include "init/program_path.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/plan/environment.h"

static int check_executable(const char *path)
{
    if (access(path, X_OK) < 0)
        return -1;
    if (is_folder(path))
        return fail_with(EISDIR);
    return 0;
}

/* A file that is there and may not be executed gives EACCES, unless a later folder has a match. */
static const char *search(struct arena *arena, const char *name, const char *list)
{
    int code = ENOENT;
    strings folders = strings_split(arena, list, ':');
    each (folder, folders) {
        /* An empty entry means the current folder. */
        const char *path = path_join(arena, **folder ? *folder : ".", name);
        if (check_executable(path) == 0)
            return path;
        if (errno == EACCES && file_exists(AT_FDCWD, path))
            code = EACCES;
    }
    errno = code;
    return NULL;
}

const char *program_path(struct arena *arena, const struct launch *launch)
{
    const char *name = launch->argv.items[0];
    if (!*name) {
        errno = ENOENT;
        return NULL;
    }
    if (!strchr(name, '/'))
        return search(arena, name,
                      text_or(environment_get(&launch->environment, "PATH"), "/usr/bin:/bin"));
    if (check_executable(name) < 0)
        return NULL;
    return name;
}

bool program_is_leased(const char *path)
{
    cleanup_fd int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return file < 0 && errno == EWOULDBLOCK;
}
