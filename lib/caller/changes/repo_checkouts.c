/*
 * A work tree's HEAD, its branch, its index and its reflog belong together. If both sides have
 * changed any of them, all of the host's stay.
 */
#include "caller/changes/repo_checkouts.h"

#include "caller/changes/former.h"
#include "caller/changes/layer.h"
#include "caller/changes/repo_commit.h"
#include "caller/changes/repo_index.h"
#include "caller/changes/repo_objects.h"
#include "caller/changes/repo_refs.h"
#include "common/base/path.h"
#include "common/base/quote.h"

struct checkout {
    const char *folder;                     /* "", or "worktrees/NAME". */
    const char *hosts_head, *commands_head; /* The first is NULL for a new work tree. */
    struct change *head, *log, *index;
    struct ref *hosts_branch, *commands_branch; /* NULL unless the command changed them. */
    bool stays;
};

typedef VEC(struct checkout) checkout_list;

static bool is_conflict(const struct change *change)
{
    return change && change->conflict;
}

static bool has_diverged(const struct ref *ref)
{
    return ref && ref->is_moved && ref->stays;
}

/* A rebase detaches HEAD, and moves its branch at the end. */
static const char *hosts_branch_name(struct repo *repo, const struct checkout *checkout)
{
    const char *rebase = path_join(repo->arena, checkout->folder, "rebase-merge/head-name");
    const char *name = after(text_or(checkout->hosts_head, ""), "ref: ");
    return text_or(name, repo_read(repo, repo->survey->lower, rebase));
}

static void add_checkout(struct repo_refs *refs, checkout_list *checkouts, const char *folder)
{
    struct repo *repo = refs->repo;
    const char *head = path_join(repo->arena, folder, "HEAD");
    struct checkout checkout = {
        .folder = folder,
        .hosts_head = repo_read(repo, repo->survey->lower, head),
        .head = repo_change(repo, head),
        .log = repo_change(repo, path_join(repo->arena, folder, "logs/HEAD")),
        .index = repo_change(repo, path_join(repo->arena, folder, "index"))};
    checkout.commands_head = checkout.hosts_head;
    if (checkout.head)
        checkout.commands_head = repo_read(repo, repo->survey->upper, head);
    /* The command has removed this work tree. */
    if (!checkout.commands_head)
        return;
    checkout.hosts_branch = repo_refs_find(refs, hosts_branch_name(repo, &checkout));
    checkout.commands_branch = repo_refs_find(refs, after(checkout.commands_head, "ref: "));
    repo_index_settle(repo, folder);
    *vec_push(repo->arena, checkouts) = checkout;
}

static checkout_list find_checkouts(struct repo_refs *refs)
{
    struct repo *repo = refs->repo;
    checkout_list checkouts = {0};
    strings names = {0};
    add_checkout(refs, &checkouts, "");
    (void)layer_list(repo->arena, repo->survey->lower, repo_path(repo, "worktrees"), &names);
    (void)layer_list(repo->arena, repo->survey->upper, repo_path(repo, "worktrees"), &names);
    for (size_t i = 0; i < names.count; i++)
        if (i == 0 || !equal(names.items[i - 1], names.items[i]))
            add_checkout(refs, &checkouts, path_join(repo->arena, "worktrees", names.items[i]));
    return checkouts;
}

/* Whether the host has checked out a branch in a work tree that the command knew nothing of. */
static bool has_host_switched_alone(struct repo *repo, const struct checkout *checkout)
{
    const char *head = path_join(repo->arena, checkout->folder, "HEAD");
    const char *log = path_join(repo->arena, checkout->folder, "logs/HEAD");
    if (repo_mode(repo, repo->survey->upper, head) || repo_mode(repo, repo->survey->upper, log))
        return false;
    return former_is_outdated(repo->changes, repo->survey->lower, repo_path(repo, head));
}

/* The commit that the command's files are based on, or NULL if it has not moved. */
static const char *commands_commit(struct repo_refs *refs, const struct checkout *checkout)
{
    struct repo *repo = refs->repo;
    const struct ref *branch = checkout->commands_branch;
    if (checkout->head && repo_is_id(checkout->commands_head))
        return checkout->commands_head;
    if (branch && branch->is_moved && repo_is_id(branch->commands))
        return branch->commands;
    if (checkout->log) {
        strings commits = repo_read_log(repo, repo->survey->upper, repo_name(repo, checkout->log));
        if (commits.count && repo_is_id(commits.items[commits.count - 1]))
            return commits.items[commits.count - 1];
    }
    if (!branch || !repo_is_id(branch->commands))
        return NULL;
    if (checkout->head)
        return branch->commands;
    return NULL;
}

/* Whether the command has switched to a branch that only the host has since moved or deleted. */
static bool has_branch_moved_away(struct repo_refs *refs, const struct checkout *checkout)
{
    struct repo *repo = refs->repo;
    int lower = repo->survey->lower;
    const char *name = after(checkout->commands_head, "ref: ");
    if (!checkout->head || !name)
        return false;
    if (checkout->commands_branch)
        return checkout->commands_branch->stays;
    const char *hosts = repo_refs_hosts_value(refs, name);
    if (equal(hosts, commands_commit(refs, checkout)))
        return false;
    if (equal(hosts, repo_read(repo, repo->survey->upper, name)))
        return false;
    const char *path = repo_path(repo, name);
    if (repo_mode(repo, lower, name))
        return former_is_outdated(repo->changes, lower, path);
    return former_is_outdated(repo->changes, lower, repo_path(repo, "packed-refs")) ||
           former_is_outdated(repo->changes, lower, path_parent(repo->arena, path));
}

/* Whether the host is still on its branch, and only the command has moved that. */
static bool is_host_where_it_was(struct repo *repo, const struct checkout *checkout)
{
    const struct ref *branch = checkout->hosts_branch;
    const char *head = repo_path(repo, path_join(repo->arena, checkout->folder, "HEAD"));
    if (!branch || !branch->is_moved)
        return false;
    return !branch->stays && !former_is_outdated(repo->changes, repo->survey->lower, head);
}

static bool must_stay(struct repo_refs *refs, const struct checkout *checkout)
{
    if (has_branch_moved_away(refs, checkout))
        return true;
    if (is_conflict(checkout->head) || is_conflict(checkout->index))
        return true;
    /* Even a `git reset` that moves nothing adds to the log. */
    if (is_conflict(checkout->log) && !is_host_where_it_was(refs->repo, checkout))
        return true;
    return has_diverged(checkout->hosts_branch) || has_diverged(checkout->commands_branch);
}

static void hold_branch(const struct checkout *checkout)
{
    if (checkout->hosts_branch && checkout->hosts_branch->is_moved)
        checkout->hosts_branch->stays = true;
}

/* A branch that stays for one work tree may be the one that the command had in another. */
static void choose_sides(struct repo_refs *refs, checkout_list *checkouts)
{
    each (checkout, *checkouts)
        if (has_host_switched_alone(refs->repo, checkout))
            hold_branch(checkout);
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        each (checkout, *checkouts) {
            if (checkout->stays || !must_stay(refs, checkout))
                continue;
            checkout->stays = true;
            hold_branch(checkout);
            has_changed = true;
        }
    }
}

/* "" if the host's HEAD has none. */
static const char *hosts_commit(struct repo_refs *refs, const struct checkout *checkout)
{
    const char *head = text_or(checkout->hosts_head, "");
    if (after(head, "ref: "))
        return repo_refs_hosts_value(refs, after(head, "ref: "));
    return head;
}

static bool is_in_hosts_history(struct repo_refs *refs, const struct checkout *checkout,
                                const char *commit)
{
    const char *hosts = hosts_commit(refs, checkout);
    return equal(commit, hosts) || libgit_store_is_ancestor(&refs->repo->host, commit, hosts);
}

/*
 * The commit of the host's that the command built on, if the host's HEAD no longer has it; or NULL.
 * The command's log began as a copy of the host's, so the two agree up to that commit.
 */
static const char *commit_left_by_host(struct repo_refs *refs, const struct checkout *checkout,
                                       const char *commit)
{
    struct repo *repo = refs->repo;
    const char *left = NULL;
    if (!checkout->stays || !checkout->log)
        return NULL;
    strings hosts = repo_read_log(repo, repo->survey->lower, repo_name(repo, checkout->log));
    strings commands = repo_read_log(repo, repo->survey->upper, repo_name(repo, checkout->log));
    for (size_t i = 0; i < smaller(hosts.count, commands.count); i++) {
        if (!equal(hosts.items[i], commands.items[i]))
            break;
        left = hosts.items[i];
    }
    if (!left || !repo_is_id(left) || is_in_hosts_history(refs, checkout, left))
        return NULL;
    if (!equal(repo_objects_merge_base(repo, commit, left), left))
        return NULL;
    return left;
}

/* The name of the command's branch, if it has only checked out one of the host's. Else NULL. */
static const char *hosts_branch_at(struct repo_refs *refs, const struct checkout *checkout,
                                   const char *commit)
{
    const char *name = after(checkout->commands_head, "ref: refs/heads/");
    if (checkout->commands_branch || !name || !quote_is_word(name))
        return NULL;
    if (!equal(repo_refs_hosts_value(refs, after(checkout->commands_head, "ref: ")), commit))
        return NULL;
    return name;
}

/* Makes sure that a branch has the command's commit, and says which. */
static void name_commit(struct repo_refs *refs, const struct checkout *checkout, const char *commit)
{
    struct repo *repo = refs->repo;
    const char *name = NULL;
    each (ref, refs->changed) {
        if (!equal(ref->commands, commit) || !after(ref->name, "refs/heads/"))
            continue;
        /* That branch has a note of its own. */
        if (ref->stays && ref->kept_as)
            return;
        if (ref->kept_as && quote_is_word(ref->kept_as))
            name = ref->kept_as;
    }
    const char *hosts = hosts_branch_at(refs, checkout, commit);
    if (hosts) {
        repo_note(
            repo,
            arena_printf(repo->arena,
                         "your HEAD stays, and the command ended on %s, which you have already",
                         hosts),
            NULL);
        return;
    }
    if (!name)
        name = repo_refs_add(refs, "refs/heads", "HEAD", commit);
    if (!name) {
        repo_refuse(checkout->head, REFUSAL_NAME_TAKEN);
        repo_refuse(checkout->log, REFUSAL_NAME_TAKEN);
        return;
    }
    const char *sentence =
        arena_printf(repo->arena, "your HEAD stays, and the command's commits are on %s", name);
    repo_note(repo, sentence, arena_printf(repo->arena, "git merge %s", name));
}

/* Such files make sense only with the index and HEAD that they were written for. */
static void refuse_unfinished_work(struct repo *repo, const struct checkout *checkout)
{
    const char *const *parts =
        WORDS("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "BISECT_START", "rebase-merge",
              "rebase-apply", "sequencer", "info/sparse-checkout");
    for (; *parts; parts++) {
        const char *part = repo_path(repo, path_join(repo->arena, checkout->folder, *parts));
        each (change, repo->files)
            if (path_within((*change)->path, part))
                repo_refuse(*change, "it belongs to the command's HEAD and index, and the host "
                                     "has changed its own");
    }
}

static void keep_hosts_checkout(struct repo_refs *refs, const struct checkout *checkout,
                                const char *commit)
{
    struct repo *repo = refs->repo;
    if (!checkout->hosts_head) {
        repo_refuse(checkout->head, "the host has moved the branch of this new work tree");
        return;
    }
    repo_keep_hosts(repo, checkout->head);
    repo_keep_hosts(repo, checkout->log);
    refuse_unfinished_work(repo, checkout);
    if (commit && !is_in_hosts_history(refs, checkout, commit))
        name_commit(refs, checkout, commit);
    repo_index_keep_hosts(repo, checkout->folder, commit);
}

static void list_locks(struct repo *repo, const struct checkout *checkout)
{
    for (const char *const *name = WORDS("index.lock", "HEAD.lock", "packed-refs.lock"); *name;
         name++)
        strings_add(&repo->survey->arena, &repo->survey->locks,
                    repo_path(repo, path_join(repo->arena, checkout->folder, *name)));
}

/* Git writes these anew for each command. */
static void settle_scratch_files(struct repo *repo, const struct checkout *checkout)
{
    const char *const *names =
        WORDS("COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD", "AUTO_MERGE", "gc.log", "info/refs");
    for (; *names; names++) {
        struct change *change = repo_change(repo, path_join(repo->arena, checkout->folder, *names));
        if (checkout->stays || is_conflict(change))
            repo_keep_hosts(repo, change);
    }
}

void repo_checkouts_settle(struct repo *repo)
{
    struct repo_refs refs;
    repo_refs_load(&refs, repo);
    checkout_list checkouts = find_checkouts(&refs);
    choose_sides(&refs, &checkouts);
    repo_refs_settle(&refs);
    each (checkout, checkouts) {
        const char *commit = commands_commit(&refs, checkout);
        if (checkout->stays)
            keep_hosts_checkout(&refs, checkout, commit);
        if (commit) {
            struct checkout_commits commits = {commit, hosts_commit(&refs, checkout),
                                               commit_left_by_host(&refs, checkout, commit)};
            repo_commit_settle(repo, checkout->folder, commits, checkout->stays);
        }
        settle_scratch_files(repo, checkout);
        list_locks(repo, checkout);
        if (commit && !repo_objects_are_complete(repo, commit)) {
            repo_refuse(checkout->head, REFUSAL_PRUNED);
            repo_refuse(checkout->log, REFUSAL_PRUNED);
        }
    }
}
