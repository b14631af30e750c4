/* Hints for git's failures. */
#include "caller/report/hinter.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

/* The nearest folder above the workspace that has a ".git", or NULL. */
static const char *repository_above(struct arena *arena, const char *workspace)
{
    for (const char *folder = path_parent(arena, workspace); strlen(folder) > 1;
         folder = path_parent(arena, folder))
        if (file_exists(AT_FDCWD, path_join(arena, folder, ".git")))
            return folder;
    return NULL;
}

/* A home that is a repository of dotfiles holds stores, and so does not pass the screen. */
void hint_repository(const struct hinter *hinter)
{
    struct arena *arena = hinter->arena;
    const char *workspace = hinter->evidence->resolved->workspace;
    if (!workspace || !command_said(hinter, WORDS("not a git repository")))
        return;
    const char *dot_git = path_join(arena, workspace, ".git");
    const char *target = path_real(arena, dot_git);
    if (target && !path_within(target, workspace))
        add_hint(hinter, "the workspace's .git is a link to a folder outside it (if that is the "
                         "project's repository, show it with -v PATH:PATH)");
    if (file_exists(AT_FDCWD, dot_git))
        return;
    const char *top = repository_above(arena, workspace);
    if (!top || !screen_text(hinter->screen, top))
        return;
    add_hint(hinter,
             "the workspace is only a part of the repository %s (make that the --workspace, and "
             "add --workdir %s)",
             quote_word(arena, top), quote_word(arena, workspace));
}

void hint_other_repository(const struct hinter *hinter)
{
    if (command_said(hinter, WORDS("alternate object path", "objects/info/alternates")))
        add_hint(hinter, "this repository borrows objects from another, which the sandbox does not "
                         "show (.git/objects/info/alternates names it: add -v PATH:PATH:ro)");
    /* Git says the same of a remote's name that it does not know. */
    bool names_path = command_said(hinter, WORDS("fatal: '/", "fatal: '."));
    if (names_path && command_said(hinter, WORDS("does not appear to be a git repository")))
        add_hint(hinter, "a remote that is a path of the host is not visible in the sandbox (show "
                         "it with -v PATH:PATH:ro, or without :ro to push)");
}

/* By then git has made the stash and removed other untracked files, but has reset nothing. */
void hint_stash(const struct hinter *hinter)
{
    if (!command_said(hinter, WORDS("warning: failed to remove")))
        return;
    if (command_said(hinter, WORDS("resource busy")) && command_line_has(hinter, WORDS("stash")))
        add_hint(hinter, "git stash stops halfway at an untracked file that is protected or hidden "
                         "(git stash pop brings the other untracked files back, though it fails; "
                         "then name that file in .git/info/exclude, and stash again)");
}

/* A script and its output can name any operation, so the reader is to ask git which one stopped. */
static const char *way_on_for_git(const struct hinter *hinter)
{
    if (command_said(hinter, WORDS("Index was not unstashed")))
        return "if uncommitted changes are gone, git fsck --no-reflogs lists the commit that has "
               "them, and git stash apply --index COMMIT brings them back";
    return "git status says what is in progress. For a rebase, use --continue. For a cherry-pick "
           "or a revert, that would skip a commit, so use --quit, and take that commit and the "
           "rest one at a time. For git am, use --abort, and repeat it with -3. Repeat anything "
           "else";
}

/* A pipe can hide git's status and "2>&1" its message, so either sign alone gets the hint. */
void hint_interrupted_git(const struct hinter *hinter)
{
    if (!(hinter->result->findings.flags & FOUND_MOUNT_UNDER_GIT))
        return;
    bool has_complained =
        command_said(hinter, WORDS("would be overwritten", "does not match index", "not uptodate"));
    bool is_silent = !hinter->seen || !*hinter->text;
    bool has_failed_silently = is_silent && hinter->result->exit_code != 0;
    if (!has_complained && !has_failed_silently)
        return;
    add_hint(hinter,
             "sbx began to protect a file while git was at work on it, which git can take for a "
             "local change (if it stopped for that: %s)",
             way_on_for_git(hinter));
}
