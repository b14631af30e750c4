/*
 * Shows, read-only, what a server's entry names: its program, its code and its data. An entry may
 * have come with a project, so none of that may be the home, a credential store or a folder above.
 */
#include "admin/hosts/references.h"
#include "admin/hosts/wrapping.h"
#include "caller/plan/host_program.h"
#include "caller/plan/secret_stores.h"
#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/base/user.h"
#include "common/plan/environment.h"

enum { FIRST_LINE_MAX = 256 };

struct showing {
    struct wrapping *wrapping;
    struct arena *arena;
    const char *home;
    const char *folder; /* In which the host starts the server. */
    strings sensitive;
    strings visible; /* By the user's options. */
    strings chosen;
    strings toolchains;
    bool needs_folder;
};

static bool is_within_any(const strings *folders, const char *path)
{
    each (folder, *folders)
        if (path_within(path, *folder))
            return true;
    return false;
}

static bool is_harmless(const struct showing *showing, const char *path)
{
    if (!strchr(path + 1, '/') || !may_be_project(path, showing->home))
        return false;
    each (store, showing->sensitive)
        if (paths_overlap(path, *store))
            return false;
    return true;
}

static bool may_show(const struct showing *showing, const char *path)
{
    struct stat status;
    const char *real = path_real(showing->arena, path);
    if (!real || stat(real, &status) < 0 || strchr(path, ':'))
        return false;
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return false;
    return is_harmless(showing, path) && is_harmless(showing, real);
}

static void show(struct showing *showing, const char *path)
{
    if (root_shows_whole(path) || is_within_any(&showing->visible, path))
        return;
    if (may_show(showing, path))
        strings_add_once(showing->arena, &showing->chosen, path);
    else
        buf_printf(showing->wrapping->notes,
                   "It cannot read %s, which may hold more than it needs (to show it, add: -- -v "
                   "PATH:PATH:ro).\n",
                   quote_word(showing->arena, path));
}

/* A script may load those beside it. */
static bool has_sibling_scripts(struct arena *arena, const char *script)
{
    const char *ending = strrchr(path_name(script), '.');
    strings names = {0};
    if (!ending || dir_names(arena, AT_FDCWD, path_parent(arena, script), &names) < 0)
        return false;
    each (name, names)
        if (ends_with(*name, ending) && !equal(*name, path_name(script)))
            return true;
    return false;
}

/* The nearest package at or above `folder`, or NULL. A virtual environment is only a part of one.
 */
static const char *package_around(struct showing *showing, const char *folder)
{
    struct arena *arena = showing->arena;
    for (; may_show(showing, folder); folder = path_parent(arena, folder))
        if (is_package(arena, folder) &&
            !file_exists(AT_FDCWD, path_join(arena, folder, "pyvenv.cfg")))
            return folder;
    return NULL;
}

static void show_code_at(struct showing *showing, const char *script)
{
    struct arena *arena = showing->arena;
    const char *folder = path_parent(arena, script);
    const char *package = package_around(showing, folder);
    /* An installed module does not need the project that has installed it. */
    const char *installed = strstr(script, "/node_modules/");
    if (installed)
        package =
            arena_slice(arena, script, (size_t)(installed - script) + strlen("/node_modules"));
    if (!package && has_sibling_scripts(arena, script) && may_show(showing, folder))
        package = folder;
    show(showing, text_or(package, script));
    /* Node looks for modules in each folder above. */
    if (ends_with(script, ".py"))
        return;
    for (; strlen(folder) > 1; folder = path_parent(arena, folder)) {
        const char *modules = path_join(arena, folder, "node_modules");
        if (is_folder(modules) && may_show(showing, modules))
            show(showing, modules);
    }
}

static void show_code(struct showing *showing, const char *script)
{
    const char *real = path_real(showing->arena, script);
    show_code_at(showing, script);
    if (real && !equal(real, script))
        show_code_at(showing, real);
}

/* Its recipe knows what a version manager's shim needs. */
static int add_recipe_around(struct showing *showing, const char *folder)
{
    recipe_list recipes = {0};
    if (!equal(path_name(folder), "shims") && !strstr(folder, "/.volta/"))
        return 0;
    if (recipes_load(showing->arena, &recipes, showing->wrapping->err) < 0)
        return -1;
    each (recipe, recipes)
        if (is_within_any(&recipe->programs, folder))
            strings_add_once(showing->arena, &showing->toolchains, recipe->names.items[0]);
    return 0;
}

/* The program in "#!/usr/bin/env NAME" or "#!PATH", or NULL. */
static const char *interpreter(struct arena *arena, const char *script)
{
    char line[FIRST_LINE_MAX];
    if (file_read_short(AT_FDCWD, script, line, sizeof line) < 0 || !after(line, "#!"))
        return NULL;
    line[strcspn(line, "\r\n")] = '\0';
    strings words = strings_split(arena, line + strlen("#!"), ' ');
    each (word, words)
        if (**word && **word != '-' && !ends_with(*word, "/env"))
            return *word;
    return NULL;
}

static const char *locate(struct showing *showing, const char *name)
{
    if (strchr(name, '/')) {
        if (*name != '/')
            showing->needs_folder = true;
        const char *path = path_clean(showing->arena, showing->folder, name);
        return is_program(path) ? path : NULL;
    }
    const char *search = environment_get(&showing->wrapping->environment, "PATH");
    const char *folder = program_folder(showing->arena, name, text_or(search, SYSTEM_PATH));
    return folder ? path_join(showing->arena, folder, name) : NULL;
}

/* `name` is as the entry or a script's first line has it. */
static int show_executable(struct showing *showing, const char *name, const char *path)
{
    struct arena *arena = showing->arena;
    const char *folder = path_parent(arena, path);
    const char *real = text_or(path_real(arena, path), path);
    if (root_shows_whole(path) && root_shows_whole(real))
        return 0;
    bool is_installed =
        !strchr(name, '/') || index_of(WORDS("bin", "shims"), path_name(folder)) >= 0;
    if (!is_installed || root_shows_whole(path)) {
        show_code(showing, root_shows_whole(path) ? real : path);
        return 0;
    }
    strings_add_once(arena, &showing->toolchains, folder);
    /* A virtual environment or a link may lead to a project's own code. */
    bool is_virtual = file_exists(AT_FDCWD, path_clean(arena, folder, "../pyvenv.cfg"));
    bool is_loose_script = interpreter(arena, real) && !strstr(real, "/node_modules/");
    const char *package = package_around(showing, is_virtual ? folder : path_parent(arena, real));
    if (package && (is_virtual || is_loose_script))
        show(showing, package);
    return add_recipe_around(showing, folder);
}

static int show_program(struct showing *showing)
{
    const char *name = showing->wrapping->expanded.items[0];
    const char *path = locate(showing, name);
    if (!path && !showing->wrapping->is_checked)
        return 0;
    if (!path)
        return fail(showing->wrapping->err, ENOENT,
                    "its program, %s, is not installed or not on the PATH",
                    quote_word(showing->arena, name));
    if (show_executable(showing, name, path) < 0)
        return -1;
    const char *inner = interpreter(showing->arena, path);
    if (!inner)
        return 0;
    /* Under nvm, npx's own node lies beside it, whatever the PATH has. */
    const char *beside = path_join(showing->arena, path_parent(showing->arena, path), inner);
    const char *inner_path = is_program(beside) ? beside : locate(showing, inner);
    return inner_path ? show_executable(showing, inner, inner_path) : 0;
}

static bool is_code(const char *path)
{
    const char *const *endings = WORDS(".js", ".mjs", ".cjs", ".ts", ".py", ".rb", ".php", ".sh");
    for (; *endings; endings++)
        if (ends_with(path, *endings))
            return true;
    return strstr(path, "/node_modules/") != NULL;
}

/* A plain word, such as "stdio", is no path even if the folder happens to have one of that name. */
static void show_argument(struct showing *showing, const char *word)
{
    if (*word == '-' && strchr(word, '='))
        word = strchr(word, '=') + 1;
    if (!strpbrk(word, "/."))
        return;
    bool is_in_home = after(word, "~/") && showing->home;
    if (is_in_home)
        word = path_join(showing->arena, showing->home, word + 1);
    const char *path = path_clean(showing->arena, showing->folder, word);
    if (!file_exists(AT_FDCWD, path))
        return;
    /* The server will expand it, and with any toolchain $HOME has the path that it has outside. */
    if (is_in_home && !showing->toolchains.count)
        strings_add(showing->arena, &showing->toolchains, "/usr/bin");
    if (*word != '/')
        showing->needs_folder = true;
    if (is_code(path) && !is_folder(path))
        show_code(showing, path);
    else
        show(showing, path);
}

static void show_named_paths(struct showing *showing)
{
    const struct wrapping *wrapping = showing->wrapping;
    for (size_t i = 1; i < wrapping->expanded.count; i++)
        show_argument(showing, wrapping->expanded.items[i]);
    each (name, wrapping->variables) {
        const char *value = environment_get(&wrapping->environment, *name);
        bool is_path = value && strspn(value, "/~") && !equal(*name, "PATH");
        if (is_path && entry_variable(wrapping->entry, *name))
            show_argument(showing, value);
    }
}

/* Where the entry refers to the host's workspace, so do the options: it may be another next time.
 */
static const char *as_written(const struct showing *showing, const char *path)
{
    const struct server_entry *entry = showing->wrapping->entry;
    const char *rest = path_within(path, text_or(path_real(showing->arena, "."), "/"));
    const char *text = text_or(json_object_get_string(entry->values), "");
    bool refers = entry->host->references == REFERENCES_EDITOR && strstr(text, WORKSPACE_REFERENCE);
    if (!rest || !refers)
        return path;
    return arena_printf(showing->arena, "%s%s", WORKSPACE_REFERENCE, rest);
}

static bool is_in_another(const strings *paths, const char *path)
{
    each (other, *paths)
        if (path_below(path, *other))
            return true;
    return false;
}

static int add_options(struct showing *showing)
{
    struct wrapping *wrapping = showing->wrapping;
    each (toolchain, showing->toolchains)
        if (wrapping_option(wrapping, "toolchain", *toolchain) < 0)
            return -1;
    each (path, showing->chosen) {
        if (is_in_another(&showing->chosen, *path))
            continue;
        const char *written = as_written(showing, *path);
        buf_printf(wrapping->notes, "It can read %s, and not write it (add: -- -v PATH:PATH).\n",
                   quote_word(showing->arena, *path));
        if (wrapping_option(wrapping, "volume",
                            arena_printf(showing->arena, "%s:%s:ro", written, written)) < 0)
            return -1;
    }
    if (!showing->needs_folder || sbx_policy_get(wrapping->arguments->policy, "workdir"))
        return 0;
    return wrapping_option(wrapping, "workdir", as_written(showing, showing->folder));
}

int wrapping_add_files(struct wrapping *wrapping)
{
    struct arena *arena = wrapping->arena;
    struct resolved_policy resolved = {0};
    if (policy_resolve(wrapping->arguments->policy, arena, &resolved.settings, wrapping->err) < 0)
        return -1;
    /* The program is that root's, and not the host's. */
    if (resolved.settings.image || resolved.settings.rootfs)
        return 0;
    if (user_home(arena))
        resolved.caller_home = path_real_so_far(arena, user_home(arena));
    struct showing showing = {.wrapping = wrapping,
                              .arena = arena,
                              .home = resolved.caller_home,
                              .folder = entry_folder(wrapping->entry),
                              .sensitive = sensitive_paths_list(arena, &resolved)};
    if (resolved.settings.workspace)
        strings_add(arena, &showing.visible, resolved.settings.workspace);
    each (volume, resolved.settings.volumes)
        strings_add(arena, &showing.visible, volume->target);

    if (json_member(wrapping->entry->values, "cwd")) {
        showing.needs_folder = true;
        show(&showing, showing.folder);
    }
    if (show_program(&showing) < 0)
        return -1;
    show_named_paths(&showing);
    return add_options(&showing);
}
