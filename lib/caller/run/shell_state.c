/* Reads the state that a session's script has written, and keeps it for the next script. */
#include "caller/run/shell_state.h"

#include "caller/run/shell_variables.h"
#include "common/base/file.h"
#include "common/base/quote.h"

#define STATE_SIZE_MAX MIB
#define MARK "\n/./"
#define HOME_END "\n" SHELL_STATE_HOME_END "\n"
#define EXPORTS_END "\n" SHELL_STATE_EXPORTS_END "\n"
#define STATE_END "\n#end\n"

int shell_state_open(void)
{
    cleanup_fd int file = memory_file("sbx-state", "", 0);
    if (file < 0)
        return -1;
    if (file_size_allowed(STATE_SIZE_MAX) < 0)
        return -1;
    if (ftruncate(file, STATE_SIZE_MAX) < 0)
        return -1;
    if (fcntl(file, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return -1;
    return fd_take(&file);
}

struct shell_state shell_state_copy(struct arena *arena, struct sandbox *sandbox)
{
    pthread_mutex_lock(&sandbox->lock);
    struct shell_state state = {.directory = arena_copy(arena, sandbox->shell.directory),
                                .exports = arena_copy(arena, sandbox->shell.exports),
                                .definitions = arena_copy(arena, sandbox->shell.definitions),
                                .home = arena_copy(arena, sandbox->shell.home)};
    pthread_mutex_unlock(&sandbox->lock);
    return state;
}

bool shell_state_umask(const struct shell_state *state, unsigned *mask)
{
    const char *digits = after(text_or(state->exports, ""), "umask ");
    if (!digits)
        return false;
    *mask = strtoul(digits, NULL, 8) & 0777;
    return true;
}

/*
 * If `text` has all of the exports, cuts it up and points `state` at the parts. The definitions
 * are NULL unless they are whole too.
 */
static bool parse_state(struct buf *text, struct shell_state *state, bool *directory_gone)
{
    if (text->failed || *buf_text(text) != '/')
        return false;
    bool is_whole = ends_with(text->data, STATE_END);
    char *mark = strstr(text->data, MARK);
    if (!mark)
        return false;
    const char *if_gone = after(mark, MARK "gone\n");
    const char *last_job = text_or(if_gone, after(mark, MARK "here\n"));
    if (!last_job)
        return false;
    char *home_end = strstr(last_job, HOME_END);
    if (!home_end)
        return false;
    const char *exports = home_end + strlen(HOME_END);
    char *exports_end = strstr(exports, EXPORTS_END);
    if (!exports_end)
        return false;
    *mark = '\0';
    *home_end = '\0';
    *directory_gone = if_gone != NULL;
    size_t digits = strspn(last_job, "0123456789");
    *state = (struct shell_state){.directory = text->data,
                                  .exports = exports,
                                  .home = after(last_job + digits, "="),
                                  .has_background = digits > 0};
    char *definitions = exports_end + strlen(EXPORTS_END);
    if (is_whole && shell_variables_filter(definitions))
        state->definitions = definitions;
    /* The exports keep their last newline. */
    exports_end[1] = '\0';
    return true;
}

/* Whether `word` stands at `at` as a command may. */
static bool is_command_at(const char *script, const char *at, const char *word)
{
    static const char separators[] = " \t\n;&|()`";
    const char *rest = after(at, word);
    if (!rest || !strchr(separators, *rest))
        return false;
    return at == script || strchr(separators, at[-1]);
}

/* An "&" that is no part of "&&" or of a redirection. */
static bool is_background_sign(const char *script, const char *at)
{
    if (*at != '&' || at == script)
        return false;
    return !strchr("&|<>", at[-1]) && !after(at, "&&") && !after(at, "&>");
}

/* This reads the text as no shell does, which is good enough for a note. */
static bool asks_for_jobs_it_has_not_started(const char *script)
{
    for (const char *at = script; *at && !is_background_sign(script, at); at++) {
        if (after(at, "$!") || after(at, "${!}"))
            return true;
        if (is_command_at(script, at, "wait") || is_command_at(script, at, "jobs"))
            return true;
    }
    return false;
}

const char *shell_state_note(struct sandbox *sandbox, const char *script)
{
    pthread_mutex_lock(&sandbox->lock);
    bool has_background = sandbox->shell.has_background;
    pthread_mutex_unlock(&sandbox->lock);
    if (!has_background || !asks_for_jobs_it_has_not_started(script))
        return NULL;
    return "wait, jobs and $! know nothing of what an earlier call started with & (save P=$! in "
           "that call and poll with kill -0 $P, or run it as a background job)";
}

static const char *why_not_kept(const struct result *result, const char *written)
{
    if (result->outcome != SBX_EXITED)
        return "the shell was killed";
    if (*written == '/')
        return "the exported variables take more than 1 MiB";
    return "the shell could not save them, as after exec, or after exit under an EXIT trap of its "
           "own";
}

static void note_not_kept(struct sandbox *sandbox, const char *why, struct arena *arena,
                          struct result *result)
{
    pthread_mutex_lock(&sandbox->lock);
    const char *directory = text_or(sandbox->shell.directory, sandbox->plan.workdir);
    const char *note = arena_printf(arena,
                                    "any cd or export of this script is not kept, because %s; the "
                                    "next one starts in %s, with the variables from before",
                                    why, quote_word(arena, directory));
    pthread_mutex_unlock(&sandbox->lock);
    strings_add(arena, &result->notes, note);
}

/* Otherwise every later script would fail in the same way. */
static void drop_unusable_state(struct sandbox *sandbox, struct arena *arena, struct result *result)
{
    const char *note = "nothing was run, because the shell cannot load the session's exported "
                       "variables (open a new session)";
    pthread_mutex_lock(&sandbox->lock);
    if (sandbox->shell.definitions)
        note = "nothing was run, because the shell cannot load the session's state; its functions "
               "and unexported variables are dropped (run the script again)";
    sandbox->shell.definitions = NULL;
    pthread_mutex_unlock(&sandbox->lock);
    result_fail(arena, result, note);
}

static void note_directory_gone(const char *directory, struct arena *arena, struct result *result)
{
    strings_add(arena, &result->notes,
                arena_printf(arena,
                             "the session's directory %s is gone, so give the next call another "
                             "one to start in (cwd, as an absolute path)",
                             quote_word(arena, directory)));
}

static bool could_not_enter_directory(const struct result *result)
{
    return after(text_or(result->message, ""), "cannot start in ");
}

void shell_state_keep(struct sandbox *sandbox, int file, struct arena *arena, struct result *result)
{
    cleanup_buf struct buf text = {0};
    struct shell_state state;
    bool directory_gone = false;
    if (result->outcome == SBX_SETUP_FAILED) {
        if (could_not_enter_directory(result))
            strings_add(arena, &result->notes,
                        "nothing was run; the session stays in its directory until a call is given "
                        "another one to start in (cwd, as an absolute path)");
        return;
    }
    if (result->outcome == SBX_EXEC_FAILED || result->sandbox_ended)
        return;

    buf_add_file_text(&text, file);
    if (equal(buf_text(&text), SHELL_STATE_UNRESTORED)) {
        drop_unusable_state(sandbox, arena, result);
        return;
    }
    if (ends_with(buf_text(&text), SHELL_STATE_IN_FUNCTION STATE_END))
        strings_add(arena, &result->notes,
                    "the script called exit in a function, so any local variables there are now "
                    "the session's (check them, or use return)");
    if (!parse_state(&text, &state, &directory_gone)) {
        note_not_kept(sandbox, why_not_kept(result, buf_text(&text)), arena, result);
        return;
    }
    if (!state.definitions)
        strings_add(arena, &result->notes,
                    "the session's functions and unexported variables are lost: they could not be "
                    "saved, as when they take over 1 MiB (keep large data in a file)");
    if (directory_gone)
        note_directory_gone(state.directory, arena, result);
    pthread_mutex_lock(&sandbox->lock);
    free(sandbox->shell_text);
    sandbox->shell_text = buf_take(&text);
    if (sandbox->shell.has_background)
        state.has_background = true;
    sandbox->shell = state;
    pthread_mutex_unlock(&sandbox->lock);
}
