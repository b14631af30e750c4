/* Carries Claude Code's and Gemini CLI's own files across the sandbox's wall. */
#include "agent_files.h"

#include "common/base/file.h"
#include "common/base/path.h"

#define SNAPSHOT_MAX (4 * MIB)
#define SAVES_DIRECTORY "pwd -P >| "

/* A path in a script: `start` and `end` take in its quotes, if it has any. */
struct word {
    const char *start, *end;
    const char *path;
};

/* The path that begins at `at`. It is NULL if it could lead out of the folder that it names. */
static struct word word_at(struct arena *arena, const char *script, const char *at)
{
    bool is_quoted = at > script && at[-1] == '\'';
    size_t length = strcspn(at, is_quoted ? "'" : " \t\n;&|)<>'\"\\$`");
    struct word word = {at, at + length, arena_slice(arena, at, length)};
    if (is_quoted && *word.end) {
        word.start--;
        word.end++;
    }
    if (*word.path != '/' || strstr(word.path, "/.."))
        word.path = NULL;
    return word;
}

static const char *replace(struct arena *arena, const char *script, const struct word *word,
                           const char *text)
{
    return arena_printf(arena, "%.*s%s%s", (int)(word->start - script), script, text, word->end);
}

/* Takes `file`, and returns the path by which the script reaches it. */
static const char *add_file(struct arena *arena, struct agent_files *files, int file)
{
    files->fds[files->count] = file;
    files->count++;
    return arena_printf(arena, "/proc/self/fd/%zu", LIVE_FIRST_FILE_FD + files->count - 1);
}

static const char *snapshot_folder(struct arena *arena)
{
    const char *settings = getenv("CLAUDE_CONFIG_DIR");
    if (!settings)
        settings = arena_printf(arena, "%s/.claude", text_or(getenv("HOME"), ""));
    return path_join(arena, settings, "shell-snapshots/snapshot-");
}

/* The snapshot ends by setting the host's PATH, and the sandbox has its own. */
static void drop_path_lines(const char *text, struct buf *kept)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        if (text[length])
            length++;
        if (!after(text, "export PATH="))
            buf_add(kept, text, length);
        text += length;
    }
}

/* Claude Code starts each script by reading the user's aliases and functions from this file. */
static const char *carry_snapshot_in(struct arena *arena, const char *script,
                                     struct agent_files *files, sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    cleanup_buf struct buf kept = {0};
    const char *prefix = snapshot_folder(arena);
    const char *at = strstr(script, prefix);
    if (!at)
        return script;
    struct word word = word_at(arena, script, at);
    if (!word.path || strchr(word.path + strlen(prefix), '/'))
        return script;
    cleanup_fd int file = open(word.path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    /* The script then misses it, as it would outside. */
    if (file < 0 && errno == ENOENT)
        return script;
    if (file < 0 || fd_read_all(file, &text, SNAPSHOT_MAX) < 0) {
        error_set_errno(err, "cannot read the shell snapshot %s", word.path);
        return NULL;
    }
    drop_path_lines(buf_text(&text), &kept);
    int copy = kept.failed ? -1 : memory_file("sbx-snapshot", kept.data, kept.length);
    if (copy < 0) {
        error_set_errno(err, "cannot copy the shell snapshot %s", word.path);
        return NULL;
    }
    return replace(arena, script, &word, add_file(arena, files, copy));
}

static bool is_claudes_directory_file(struct arena *arena, const char *path)
{
    const char *folders[] = {getenv("CLAUDE_CODE_TMPDIR"), getenv("TMPDIR"), "/tmp"};
    if (!path || !strstr(path_name(path), "cwd"))
        return false;
    for (size_t i = 0; i < COUNT(folders); i++) {
        if (!folders[i] || *folders[i] != '/')
            continue;
        const char *prefix = path_join(arena, path_clean(arena, "/", folders[i]), "claude-");
        if (after(path, prefix))
            return true;
    }
    return false;
}

/* It cannot grow, so a script cannot fill the memory through it. */
static int open_directory_file(void)
{
    cleanup_fd int file = memory_file("sbx-directory", "", 0);
    if (file < 0)
        return -1;
    if (ftruncate(file, PATH_MAX) < 0)
        return -1;
    if (fcntl(file, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0)
        return -1;
    return fd_take(&file);
}

static const char *last_in(const char *text, const char *wanted)
{
    const char *last = NULL;
    for (const char *at = strstr(text, wanted); at; at = strstr(at + 1, wanted))
        last = at;
    return last;
}

/* Claude Code ends each script by saving its directory, and starts the next one there. */
static const char *carry_directory_out(struct arena *arena, const char *script,
                                       struct agent_files *files, sbx_error **err)
{
    const char *saving = last_in(script, SAVES_DIRECTORY);
    if (!saving)
        return script;
    const char *at = saving + strlen(SAVES_DIRECTORY);
    struct word word = word_at(arena, script, *at == '\'' ? at + 1 : at);
    if (!is_claudes_directory_file(arena, word.path))
        return script;
    int file = open_directory_file();
    if (file < 0) {
        error_set_errno(err, "cannot make a file for the script's last directory");
        return NULL;
    }
    files->directory_file = word.path;
    word.start = saving;
    return replace(arena, script, &word,
                   arena_printf(arena, "pwd -P 1<>%s", add_file(arena, files, file)));
}

/*
 * Gemini CLI has each script list its background processes in a file. Their ids are the sandbox's
 * own, and on the host they would name other processes, so the list is dropped.
 */
static const char *drop_process_list(struct arena *arena, const char *script)
{
    const char *marker = strstr(script, "/gemini-shell-");
    if (!marker)
        return script;
    const char *at = marker;
    while (at > script && !strchr(" \t\n=>'", at[-1]))
        at--;
    struct word word = word_at(arena, script, at);
    if (!word.path || !ends_with(word.path, ".tmp"))
        return script;
    return replace(arena, script, &word, "/dev/null");
}

const char *agent_files_prepare(struct arena *arena, const char *script, struct agent_files *files,
                                sbx_error **err)
{
    script = drop_process_list(arena, script);
    script = carry_snapshot_in(arena, script, files, err);
    if (!script)
        return NULL;
    return carry_directory_out(arena, script, files, err);
}

int agent_files_finish(const struct agent_files *files, sbx_error **err)
{
    cleanup_buf struct buf text = {0};
    if (!files->directory_file)
        return 0;
    buf_add_file_text(&text, files->fds[files->count - 1]);
    if (text.failed)
        return fail_memory(err);
    /* A script that has failed or exited saves nothing. */
    if (*buf_text(&text) != '/')
        return 0;
    cleanup_fd int file =
        open(files->directory_file, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0 || fd_write_all(file, text.data, strcspn(text.data, "\n") + 1) < 0)
        return fail_errno(err, "cannot save the script's last directory in %s",
                          files->directory_file);
    return 0;
}
