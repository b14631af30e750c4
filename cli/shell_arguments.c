/* Reads sbx-sh's command line as bash would. */
#include "shell_arguments.h"

#include "common/base/file.h"
#include "common/base/path.h"

#include <sys/stat.h>

static bool is_short_options(const char *word)
{
    return word[0] == '-' && word[1] != '-' && word[1] != '\0';
}

/*
 * Copies bash's options, but for -l: the user's profile is not inside, and /etc/profile would
 * replace the sandbox's PATH. Returns the word after them, and says whether -c was among them.
 */
static char **take_options(struct arena *arena, char **words, strings *taken, bool *has_script)
{
    for (; *words && (**words == '-' || **words == '+'); words++) {
        const char *word = *words;
        const char *login = is_short_options(word) ? strchr(word, 'l') : NULL;
        if (equal(word, "--login") || equal(word, "-l"))
            continue;
        if (login)
            word = arena_printf(arena, "%.*s%s", (int)(login - word), word, login + 1);
        strings_add(arena, taken, word);
        if (equal(word, "--"))
            return words + 1;
        if (is_short_options(word) && strchr(word, 'c'))
            *has_script = true;
        bool has_value = word[1] != '-' && (ends_with(word, "o") || ends_with(word, "O"));
        if (has_value && words[1]) {
            words++;
            strings_add(arena, taken, *words);
        }
    }
    return words;
}

/* Whether the file's "#!" line names sbx-sh, so that running it would come here again. */
static bool is_script_of_sbx_sh(const char *path)
{
    char start[256];
    if (file_read_short(AT_FDCWD, path, start, sizeof start) < 0)
        return false;
    start[strcspn(start, "\n")] = '\0';
    return after(start, "#!") && strstr(start, "sbx-sh");
}

/* A path to a program, such as a hook of Claude Code, is better run by its own "#!" line. */
static bool is_file_for_bash(const char *word)
{
    struct stat status;
    if (stat(word, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    if (!strchr(word, '/') || access(word, X_OK) < 0)
        return true;
    return is_script_of_sbx_sh(word);
}

int shell_arguments_take(struct arena *arena, char **argv, struct live_request *request,
                         struct agent_files *files, sbx_error **err)
{
    strings *words = &request->words;
    bool has_script = false;
    strings_add(arena, words, "/bin/bash");
    char **rest = take_options(arena, argv + 1, words, &has_script);
    /* As Claude Code's prefix, it gets the script alone. As bash, that word would name a file. */
    bool is_prefix = rest == argv + 1 && *rest && !rest[1];
    bool is_bash = equal(path_name(argv[0]), "bash");
    if (is_prefix && !is_bash && !is_file_for_bash(*rest)) {
        strings_add(arena, words, "-c");
        has_script = true;
    }
    request->terminal = !*rest && isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    if (has_script && *rest) {
        const char *script = agent_files_prepare(arena, *rest, files, err);
        if (!script)
            return -1;
        *vec_push(arena, words) = script;
        rest++;
    }
    for (; *rest; rest++)
        *vec_push(arena, words) = *rest;
    return 0;
}
