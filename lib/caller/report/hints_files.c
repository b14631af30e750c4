/*
 * Hints about files that were read-only, missing, hidden or full.
 *
 * The kernel does not report refused files, so the paths at the end of standard error are looked up
 * in the plan. On a terminal sbx does not see standard error, and uses the command line.
 */
#include "caller/report/hinter.h"
#include "caller/report/report.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/units.h"

enum { WORDS_MAX = 400, MISSING_PATHS_MAX = 16 };

static void add_words(struct arena *arena, const char *line, strings *words)
{
    static const char separators[] = " \t\r\"'`:;,()[]<>|&=\xe2\x80\x98\x99";
    while (words->count < WORDS_MAX) {
        line += strspn(line, separators);
        size_t length = strcspn(line, separators);
        if (length == 0)
            return;
        *vec_push(arena, words) = arena_slice(arena, line, length);
        line += length;
    }
}

/* The words, which may be paths, of the lines that have one of `phrases`. */
static strings words_near(const struct hinter *hinter, const char *const *phrases)
{
    strings lines = strings_split(hinter->arena, hinter->text, '\n');
    strings words = {0};
    each (line, lines)
        if (!hinter->seen || mentions(*line, phrases))
            add_words(hinter->arena, *line, &words);
    return words;
}

static const char *absolute(const struct hinter *hinter, const char *word)
{
    return path_clean(hinter->arena, hinter->evidence->workdir, word);
}

/* The tmpfs that a path lies in, or NULL. */
static const struct mount *tmpfs_at(const struct hinter *hinter, const char *word)
{
    const struct mount *mount = plan_mount_at(hinter->plan, absolute(hinter, word));
    if (mount && mount->kind == MOUNT_TMPFS)
        return mount;
    return NULL;
}

/* What is hidden is a secret, so the hint neither names it nor says how to show it. */
static bool hint_hidden(const struct hinter *hinter, const char *path)
{
    if (!screen_is_hidden(hinter->screen, path))
        return false;
    add_hint(hinter, "that path is hidden, by --hide or because it may hold credentials");
    return true;
}

static bool is_dotfile_of(const char *home, const char *path)
{
    if (!home)
        return false;
    const char *in_home = path_within(path, home);
    return in_home && after(in_home, "/.");
}

/* A hint is meant to be pasted into a shell, so a path that needs quotes is left out of it. */
static const char *as_argument(const char *folder)
{
    if (quote_is_word(folder))
        return folder;
    return "DIR";
}

/* --unprotect is suggested for a project's file, but not for sbx's own or a dotfile of the home. */
static bool may_suggest_unprotect(const struct hinter *hinter, const char *file)
{
    const struct resolved_policy *resolved = hinter->evidence->resolved;
    const struct mount *mount = plan_mount_at(hinter->plan, file);
    if (!mount || !mount_shows(mount))
        return false;
    const char *on_host =
        path_join(hinter->arena, mount_shows(mount), path_within(file, mount->target));
    each (own, resolved->own_files)
        if (paths_overlap(on_host, *own))
            return false;
    if (screen_is_hidden(hinter->screen, file))
        return false;
    return !is_dotfile_of(resolved->caller_home, on_host);
}

static void explain_protection(const struct hinter *hinter, const char *file)
{
    const char *workspace = hinter->plan->workspace;
    const char *shown = file;
    if (workspace && path_below(file, workspace))
        shown = path_within(file, workspace) + 1;
    /* An earlier command may have chosen the names of the folders above the file. */
    if (!may_suggest_unprotect(hinter, file) || !quote_is_word(shown))
        add_hint(hinter, "that path is protected, because the host or sbx runs or obeys it");
    else
        add_hint(hinter,
                 "%s is protected, because the host runs or obeys it (--unprotect %s makes it "
                 "writable, and so lets the command run code on the host)",
                 shown, shown);
}

bool hint_protected(const struct hinter *hinter)
{
    strings words = words_near(hinter, WORDS("Read-only file system", "resource busy", "EROFS",
                                             "EBUSY", "could not write config", "could not set"));
    each (word, words) {
        const char *path = absolute(hinter, *word);
        each (file, hinter->result->read_only) {
            if (!path_within(path, *file))
                continue;
            explain_protection(hinter, *file);
            return true;
        }
    }
    return false;
}

static void hint_hidden_in_the_way(const struct hinter *hinter)
{
    strings words =
        words_near(hinter, WORDS("resource busy", "EBUSY", "Permission denied", "EACCES"));
    /* Git lists the files on lines of their own. */
    if (command_said(hinter, WORDS("would be overwritten")))
        words = words_near(hinter, WORDS("\t"));
    each (word, words)
        (void)hint_hidden(hinter, absolute(hinter, *word));
}

static void hint_links_and_renames(const struct hinter *hinter)
{
    bool has_layers = settings_have_layers(&hinter->evidence->resolved->settings);
    if (has_layers && command_said(hinter, WORDS("hardlink different from source")))
        add_hint(hinter, "a hard link to a file of the host's makes a copy here, which git refuses "
                         "(use git clone --no-hardlinks)");
    if (!command_said(hinter, WORDS("cross-device link", "EXDEV")))
        return;
    if (has_layers)
        add_hint(hinter,
                 "a folder that the host has cannot be renamed in one call here, nor a file "
                 "across a mount such as /tmp (use mv, which copies; in place of git mv, "
                 "mv and then git add -A; move a submodule or a worktree on the host)");
    else
        add_hint(hinter,
                 "no file can be renamed or linked across a mount, such as /tmp or a protected "
                 "folder (use mv or cp, or set TMPDIR to a folder beside the target)");
}

/* Overlayfs must give its copy the same owner and group, and the sandbox has no ids for those. */
static void hint_foreign_owner(const struct hinter *hinter)
{
    bool has_layers = settings_have_layers(&hinter->evidence->resolved->settings);
    if (has_layers && command_said(hinter, WORDS("too large for defined data type", "EOVERFLOW")))
        add_hint(hinter, "a file or folder with another owner or group than yours cannot be "
                         "changed here (chown it on the host)");
}

void hint_effects_of_mounts(const struct hinter *hinter)
{
    if (!hinter->seen)
        return;
    hint_hidden_in_the_way(hinter);
    hint_links_and_renames(hinter);
    hint_foreign_owner(hinter);
}

/* The last absolute path, or NULL. A message's first word is the program that complains. */
static const char *last_path(const struct hinter *hinter, const strings *words)
{
    size_t first = 0;
    if (words->count > 1)
        first = 1;
    for (size_t i = words->count; i > first; i--)
        if (words->items[i - 1][0] == '/')
            return absolute(hinter, words->items[i - 1]);
    return NULL;
}

static bool is_read_only_workspace(const struct mount *mount)
{
    if (!mount)
        return false;
    return mount->origin == ORIGIN_WORKSPACE && !(mount->flags & MOUNT_WRITABLE);
}

/* Only a path of the sandbox's own root is named, so the advice leads to no file of the host. */
static const char *name_read_only(const struct hinter *hinter, const char *path)
{
    if (!path)
        return "that path";
    const struct mount *mount = plan_mount_at(hinter->plan, path);
    if (!mount || !(mount->flags & MOUNT_SYSTEM))
        return "that path";
    if (!quote_is_word(path) || !screen_text(hinter->screen, path))
        return "that path";
    return path;
}

void hint_read_only(const struct hinter *hinter)
{
    const char *const *phrases = WORDS("Read-only file system", "EROFS");
    if (hint_protected(hinter))
        return;
    if (!command_said(hinter, phrases))
        return;
    strings words = words_near(hinter, phrases);
    const char *printed = last_path(hinter, &words);
    const char *path = text_or(printed, absolute(hinter, "."));
    if (hint_hidden(hinter, path))
        return;
    const struct mount *mount = plan_mount_at(hinter->plan, path);
    bool is_cow = hinter->evidence->resolved->settings.workspace_mode == WORKSPACE_COW;
    if (is_read_only_workspace(mount) && is_cow) {
        add_hint(hinter, "the repository lies outside this cow workspace, and so is read-only "
                         "(commit on the host after apply, or use the main worktree)");
        return;
    }
    if (is_read_only_workspace(mount)) {
        add_hint(hinter, "the workspace is read-only (use --workspace %s:rw, or :cow)",
                 as_argument(hinter->plan->workspace));
        return;
    }
    if (mount && mount->origin == ORIGIN_VOLUME && !(mount->flags & MOUNT_WRITABLE)) {
        add_hint(hinter, "the volume at %s is read-only (give it to -v without :ro)",
                 quote_word(hinter->arena, mount->target));
        return;
    }
    bool is_in_root = !mount || (mount->flags & MOUNT_SYSTEM);
    if (hinter->evidence->resolved->root && is_in_root) {
        add_hint(hinter, "%s is read-only (write in $HOME or /tmp, or add --writable-root)",
                 name_read_only(hinter, printed));
        return;
    }
    const char *workspace_option = hinter->plan->workspace ? "" : "--workspace DIR, ";
    add_hint(hinter, "%s is read-only (write in $HOME or /tmp, or add %s-v SRC:DST or --tmpfs DST)",
             name_read_only(hinter, printed), workspace_option);
}

/* Whether the host might have something at `path` that the sandbox does not show. */
static bool is_left_out(const struct hinter *hinter, const char *path)
{
    if (hinter->evidence->resolved->root)
        return false;
    each (mount, hinter->plan->mounts)
        if (path_within(mount->target, path))
            return false;
    const struct mount *mount = plan_mount_at(hinter->plan, path);
    if (!mount)
        return true;
    /* A model that misses a file in /tmp or $HOME has most likely made it in an earlier call. */
    if (hinter->evidence->is_script && !equal(mount->target, "/var/tmp"))
        return false;
    return mount->kind == MOUNT_TMPFS;
}

/* A script's hints go to a model, so they must not depend on which files the host has. */
static enum screening screen_missing(const struct hinter *hinter, const char *path)
{
    if (!hinter->evidence->is_script)
        return screen_mount(hinter->screen, path);
    if (hinter->seen && screen_text(hinter->screen, path))
        return SCREEN_UNNAMED;
    return SCREEN_REFUSED;
}

static bool hint_left_out(const struct hinter *hinter, const char *path)
{
    enum screening screening = screen_missing(hinter, path);
    if (screening == SCREEN_NAMED) {
        add_hint(hinter,
                 "the host's %s is not visible in the sandbox (show it with --workspace DIR or "
                 "-v %s:%s:ro)",
                 path, path, path);
        strings_add_once(hinter->arena, hinter->grants,
                         arena_printf(hinter->arena, "-v %s:%s:ro", path, path));
    }
    if (screening == SCREEN_UNNAMED) {
        add_hint(hinter,
                 "a path of the host is not visible in the sandbox unless --workspace or -v "
                 "shows it");
        strings_add_once(hinter->arena, hinter->grants, "-v SRC:DST:ro");
    }
    return screening != SCREEN_REFUSED;
}

/* A tier with no mounts cannot leave a path out, so there the path is denied instead. */
static strings words_near_missing(const struct hinter *hinter)
{
    if (!tier_table[hinter->plan->tier]->has_mounts)
        return words_near(hinter, WORDS("Permission denied", "EACCES"));
    return words_near(hinter, WORDS("No such file", "ENOENT", "not exist", "not found",
                                    "cannot open", "can't open"));
}

/* For a relative path that the caller has where it stands. */
static bool hint_no_workspace(const struct hinter *hinter, const char *word)
{
    const struct resolved_policy *resolved = hinter->evidence->resolved;
    const char *here = resolved->caller_cwd;
    if (resolved->workspace || hinter->evidence->is_script || !here)
        return false;
    const char *in_home = path_within(absolute(hinter, word), hinter->plan->home);
    if (!in_home || !*in_home || !screen_text(hinter->screen, here))
        return false;
    const char *path = path_join(hinter->arena, here, in_home);
    if (!screen_text(hinter->screen, path) || !file_exists(AT_FDCWD, path))
        return false;
    add_hint(hinter, NEEDS_WORKSPACE);
    return true;
}

/* The worktree whose placeholder `path` lies in, or NULL. */
static const char *other_worktree_around(const struct hinter *hinter, const char *path)
{
    const struct mount *around = plan_mount_at(hinter->plan, path);
    if (!around || !(around->flags & MOUNT_FOR_WORKTREE))
        return NULL;
    if (around->kind == MOUNT_FILE)
        return path_parent(hinter->arena, around->target);
    return around->target;
}

bool hint_other_worktree(const struct hinter *hinter)
{
    strings words =
        words_near(hinter, WORDS("No such file", "ENOENT", "Permission denied", "EACCES",
                                 "Read-only file system", "EROFS", "gitfile", ".git file"));
    each (word, words) {
        const char *tree = other_worktree_around(hinter, absolute(hinter, *word));
        if (!tree)
            continue;
        if (quote_is_word(tree) && screen_text(hinter->screen, tree))
            add_hint(hinter,
                     "the worktree %s is not shown in the sandbox (show it with -v %s:%s:ro)", tree,
                     tree, tree);
        else
            add_hint(hinter, "that worktree is not shown in the sandbox unless -v shows it");
        return true;
    }
    return false;
}

void hint_missing(const struct hinter *hinter)
{
    strings words = words_near_missing(hinter);
    size_t tried = 0;
    each (word, words) {
        const char *path = absolute(hinter, *word);
        if (strchr(*word, '/') && hint_hidden(hinter, path))
            return;
        if (hint_no_workspace(hinter, *word))
            return;
        if (**word != '/' || !is_left_out(hinter, path))
            continue;
        if (hint_left_out(hinter, path))
            return;
        tried++;
        if (tried == MISSING_PATHS_MAX)
            return;
    }
}

void hint_forgotten(const struct hinter *hinter)
{
    bool is_single_call = hinter->evidence->is_script && !plan_is_session(hinter->plan);
    if (!hinter->seen || !is_single_call)
        return;
    strings words = words_near(hinter, WORDS("No such file", "ENOENT"));
    each (word, words) {
        bool is_scratch = path_below(*word, "/tmp") || path_below(*word, hinter->plan->home);
        if (is_scratch && tmpfs_at(hinter, *word))
            add_hint(hinter, "each call starts with an empty /tmp and $HOME (to keep files between "
                             "calls, use a session: open_session)");
    }
}

/* A shell names the program as it was typed, and sbx does not see a `cd`. */
static bool has_gone_to_tmp(const struct hinter *hinter)
{
    return command_line_has(hinter, WORDS("cd /tmp", "mktemp -d"));
}

void hint_noexec(const struct hinter *hinter)
{
    const char *const *phrases = WORDS("Permission denied", "EACCES", "failed to map segment");
    if (hinter->result->exit_code != SBX_STATUS_CANNOT_EXECUTE && !command_said(hinter, phrases))
        return;
    strings words = words_near(hinter, phrases);
    each (word, words) {
        if (!strchr(*word, '/'))
            continue;
        const struct mount *mount = tmpfs_at(hinter, *word);
        if (after(*word, "./") && has_gone_to_tmp(hinter))
            mount = tmpfs_at(hinter, "/tmp");
        if (!mount || !(mount->flags & MOUNT_NOEXEC))
            continue;
        add_hint(
            hinter,
            "%s is noexec (run programs from $HOME or the workspace, or use --tmpfs %s:exec or "
            "--preset build)",
            mount->target, as_argument(mount->target));
        return;
    }
}

/* The last tmpfs that an absolute path names in a line with one of `phrases`, or NULL. */
static const struct mount *last_tmpfs_near(const struct hinter *hinter, const char *const *phrases)
{
    const struct mount *last = NULL;
    strings words = words_near(hinter, phrases);
    each (word, words) {
        if (**word != '/')
            continue;
        const struct mount *mount = tmpfs_at(hinter, *word);
        if (mount)
            last = mount;
    }
    return last;
}

void hint_full(const struct hinter *hinter)
{
    const char *const *phrases = WORDS("No space left", "ENOSPC");
    const struct mount *full = NULL;
    /* The keeper has said why the folders are full, and a larger size would not help. */
    if (hinter->result->findings.flags & FOUND_FOLDERS_FROZEN)
        return;
    /* A guest may have chosen the name, so only the plan's own is shown. */
    if (hinter->result->full_folders.count)
        full = tmpfs_at(hinter, hinter->result->full_folders.items[0]);
    if (!full && hinter->seen)
        full = last_tmpfs_near(hinter, phrases);
    if (full && equal(full->target, STAND_INS_FOLDER))
        add_hint(hinter,
                 "the copies of protected files are full at %s (keep large files out of "
                 "protected folders)",
                 format_size(hinter->arena, full->size));
    else if (full)
        add_hint(hinter, "%s is full at %s (raise it with --tmpfs %s:size=SIZE)", full->target,
                 format_size(hinter->arena, full->size), as_argument(full->target));
    else if (command_said(hinter, phrases))
        add_hint(hinter, "a folder filled up: either a disk of the host is full, or /tmp or "
                         "/dev/shm, which are small (raise one with --tmpfs /tmp:size=SIZE)");
}
