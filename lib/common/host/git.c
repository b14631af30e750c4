/* Reads git's configuration and its pointer files. A command may have written any of them. */
#include "common/host/git.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"

#include <ctype.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"
#define BLANKS " \t"
#define BLANKS_AND_LINE_ENDS " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define CONFIG_SIZE_MAX (4 * MIB)
/* Each key repeats its section's name, which is cut here to bound the memory. Git's are shorter. */
enum { SECTION_MAX = 32 };

static const char *skip(const char *text, const char *characters)
{
    return text + strspn(text, characters);
}

/* A value lasts until the end of its line, or until a comment outside quotes. */
static bool ends_value(char character, bool quoted)
{
    if (character == '\0' || character == '\n')
        return true;
    return !quoted && strchr("#;", character);
}

/* Adds what a backslash and `character` stand for. With a newline, they only join two lines. */
static void add_escaped(struct buf *value, char character)
{
    if (character == 'n')
        buf_puts(value, "\n");
    else if (character == 't')
        buf_puts(value, "\t");
    else if (character == 'b')
        buf_puts(value, "\b");
    else if (character != '\n')
        buf_add(value, &character, 1);
}

/* Returns the value at *cursor, without the blanks around it, and moves *cursor past it. */
static const char *parse_value(struct arena *arena, const char **cursor)
{
    cleanup_buf struct buf value = {0};
    const char *at = skip(*cursor, BLANKS);
    size_t trimmed_length = 0;
    bool quoted = false;
    for (; !ends_value(*at, quoted); at++) {
        bool is_blank = !quoted && isspace((unsigned char)*at);
        if (*at == '\\' && at[1]) {
            at++;
            if (after(at, "\r\n"))
                at++;
            add_escaped(&value, *at);
        } else if (*at == '"') {
            quoted = !quoted;
        } else {
            buf_add(&value, at, 1);
        }
        if (!is_blank)
            trimmed_length = value.length;
    }
    *cursor = at;
    return arena_slice(arena, buf_text(&value), trimmed_length);
}

struct git_section {
    const char *name, *subsection;
};

static const char *lower_case(struct arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    if (!copy)
        return "";
    for (size_t i = 0; i < length; i++)
        copy[i] = (char)tolower((unsigned char)text[i]);
    return copy;
}

/* Returns the text in the quotes that open at *cursor, and moves *cursor to their end. */
static const char *parse_subsection(struct arena *arena, const char **cursor)
{
    cleanup_buf struct buf text = {0};
    const char *at = *cursor + 1;
    for (; *at && !strchr("\"\n", *at); at++) {
        if (*at == '\\' && at[1])
            at++;
        buf_add(&text, at, 1);
    }
    *cursor = at;
    return arena_copy(arena, buf_text(&text));
}

/* Reads `[name]`, `[name "subsection"]` or `[name.subsection]`, and moves *cursor past it. */
static struct git_section parse_section(struct arena *arena, const char **cursor)
{
    const char *at = *cursor + 1;
    size_t length = strspn(at, NAME_CHARACTERS);
    struct git_section section = {.name = lower_case(arena, at, length)};
    at = skip(at + length, BLANKS);
    if (*at == '.') {
        length = strspn(at + 1, NAME_CHARACTERS ".");
        section.subsection = lower_case(arena, at + 1, length);
        at = skip(at + 1 + length, BLANKS);
    }
    if (*at == '"') {
        const char *quoted = parse_subsection(arena, &at);
        if (section.subsection)
            quoted = arena_printf(arena, "%s.%s", section.subsection, quoted);
        section.subsection = quoted;
    }
    at += strcspn(at, "]\n");
    if (*at == ']')
        at++;
    *cursor = at;
    return section;
}

/* Adds the line at *cursor if it has the form "name = value" or "name", and moves to its end. */
static void parse_setting(struct arena *arena, struct git_section section, const char **cursor,
                          git_settings *settings)
{
    size_t length = strspn(*cursor, NAME_CHARACTERS);
    const char *at = skip(*cursor + length, BLANKS);
    if (length && strchr("=\r\n", *at)) {
        const char *name = lower_case(arena, *cursor, length);
        struct git_setting setting = {.value = "true", .subsection = section.subsection};
        setting.key = arena_printf(arena, "%.*s.%s", SECTION_MAX, section.name, name);
        if (*at == '=') {
            at++;
            setting.value = parse_value(arena, &at);
        }
        *vec_push(arena, settings) = setting;
    }
    *cursor = at + strcspn(at, "\n");
}

void git_config_parse(struct arena *arena, const char *text, git_settings *settings)
{
    struct git_section section = {.name = ""};
    const char *at = text_or(after(text, BYTE_ORDER_MARK), text);
    at = skip(at, BLANKS_AND_LINE_ENDS);
    while (*at) {
        if (*at == '[')
            section = parse_section(arena, &at);
        else
            parse_setting(arena, section, &at, settings);
        at = skip(at, BLANKS_AND_LINE_ENDS);
    }
}

int git_config_read(struct arena *arena, const char *path, git_settings *settings)
{
    cleanup_buf struct buf text = {0};
    if (file_read(AT_FDCWD, path, &text, CONFIG_SIZE_MAX) < 0)
        return -1;
    git_config_parse(arena, buf_text(&text), settings);
    return 0;
}

const char *git_config_get(const git_settings *settings, const char *key)
{
    const char *value = NULL;
    each (setting, *settings)
        if (equal(setting->key, key))
            value = setting->value;
    return value;
}

/* The user's next git may have other variables than sbx has, so the usual files count too. */
strings git_user_files(struct arena *arena, const char *home)
{
    strings files = {0};
    const char *moved = secure_getenv("XDG_CONFIG_HOME");
    strings_add(arena, &files, "/etc/gitconfig");
    if (home) {
        strings_add(arena, &files, path_join(arena, home, ".config/git/config"));
        strings_add(arena, &files, path_join(arena, home, ".gitconfig"));
    }
    if (moved && *moved == '/')
        strings_add_once(arena, &files, path_join(arena, moved, "git/config"));
    for (const char *const *name = WORDS("GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"); *name; name++) {
        const char *named = secure_getenv(*name);
        if (named && *named == '/')
            strings_add_once(arena, &files, named);
    }
    return files;
}

bool git_is_repository(struct arena *arena, const char *folder)
{
    for (const char *const *name = WORDS("HEAD", "objects", "refs"); *name; name++)
        if (!file_exists(AT_FDCWD, path_join(arena, folder, *name)))
            return false;
    return true;
}

static const char *real_path_from(struct arena *arena, const char *base, const char *path)
{
    if (*path == '/')
        return path_real(arena, path);
    return path_real(arena, path_join(arena, base, path));
}

const char *git_pointer(struct arena *arena, const char *file, const char *prefix)
{
    cleanup_buf struct buf text = {0};
    if (file_read(AT_FDCWD, file, &text, PATH_MAX) < 0)
        return NULL;
    const char *target = after(buf_text(&text), prefix);
    if (!target)
        return NULL;
    return real_path_from(arena, path_parent(arena, file), text_trim(arena, target));
}

/*
 * The repository of a worktree whose own folder, REPOSITORY/worktrees/NAME, points back at
 * `dot_git`. It is taken from that layout and never from the "commondir" file.
 */
static const char *worktree_repository(struct arena *arena, const char *folder, const char *dot_git)
{
    const char *worktrees = path_parent(arena, folder);
    const char *repository = path_parent(arena, worktrees);
    if (!equal(path_name(worktrees), "worktrees"))
        return NULL;
    if (!git_is_repository(arena, repository))
        return NULL;
    if (!equal(git_pointer(arena, path_join(arena, folder, "gitdir"), ""), dot_git))
        return NULL;
    return repository;
}

/* Whether `folder` is a repository whose core.worktree is `workspace`, as a submodule's is. */
static bool is_repository_of(struct arena *arena, const char *folder, const char *workspace)
{
    git_settings settings = {0};
    git_config_read(arena, path_join(arena, folder, "config"), &settings);
    const char *tree = git_config_get(&settings, "core.worktree");
    if (!tree)
        return false;
    if (!equal(real_path_from(arena, folder, tree), workspace))
        return false;
    return git_is_repository(arena, folder);
}

/*
 * A command could point the ".git" file at any repository of the user's, to have that mounted in
 * the next run. So the file is believed only if the other end points back.
 */
const char *git_outer_repository(struct arena *arena, const char *workspace)
{
    const char *dot_git = path_join(arena, workspace, ".git");
    const char *folder = git_pointer(arena, dot_git, "gitdir:");
    if (!folder || path_within(folder, workspace))
        return NULL;
    const char *repository = worktree_repository(arena, folder, dot_git);
    if (repository)
        return repository;
    if (is_repository_of(arena, folder, workspace))
        return folder;
    return NULL;
}

/* A command could have written "gitdir", so the other end must point back. */
const char *git_linked_worktree(struct arena *arena, const char *folder)
{
    const char *dot_git = git_pointer(arena, path_join(arena, folder, "gitdir"), "");
    if (!dot_git || !equal(path_name(dot_git), ".git"))
        return NULL;
    if (!equal(git_pointer(arena, dot_git, "gitdir:"), folder))
        return NULL;
    return path_parent(arena, dot_git);
}
