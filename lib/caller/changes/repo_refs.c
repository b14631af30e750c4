/* Takes each ref that only the command has moved, and keeps both values where the host has too. */
#include "caller/changes/repo_refs.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/former.h"
#include "caller/changes/repo_objects.h"
#include "caller/changes/repo_packed.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#include <ctype.h>

#define STASH "refs/stash"

static const char *packed_value(const path_records *packed, const char *name)
{
    return text_or(path_records_find(packed, name), "");
}

static void load_packed(struct repo_refs *refs)
{
    struct repo *repo = refs->repo;
    int lower = repo->survey->lower;
    refs->hosts_packed = repo_packed_parse(repo->arena, repo_read(repo, lower, "packed-refs"));
    refs->commands_packed = refs->hosts_packed;
    refs->former_packed = refs->hosts_packed;
    refs->knows_former_packed = true;
    if (repo_change(repo, "packed-refs"))
        refs->commands_packed =
            repo_packed_parse(repo->arena, repo_read(repo, repo->survey->upper, "packed-refs"));
    if (!former_is_outdated(repo->changes, lower, repo_path(repo, "packed-refs")))
        return;
    cleanup_fd int copy = former_open_packed_refs(repo->changes, lower, repo->path);
    const char *text = repo_read_fd(repo, copy);
    refs->former_packed = repo_packed_parse(repo->arena, text);
    refs->knows_former_packed = text != NULL;
}

const char *repo_refs_hosts_value(struct repo_refs *refs, const char *name)
{
    const char *loose = repo_read(refs->repo, refs->repo->survey->lower, name);
    return text_or(loose, packed_value(&refs->hosts_packed, name));
}

/* NULL if that is not known. */
static const char *former_value(struct repo_refs *refs, const struct ref *ref)
{
    const struct change *loose = repo_change(refs->repo, ref->name);
    if (loose && loose->before && !loose->conflict)
        return ref->hosts;
    if (loose && !equal(loose->known, FINGERPRINT_NOTHING)) {
        cleanup_fd int copy = former_open(refs->repo->changes, loose->known);
        return repo_read_fd(refs->repo, copy);
    }
    /* Both sides may have removed the file, as `git gc` does. */
    const char *known =
        node_base(ledger_find(refs->repo->survey->ledger, repo_path(refs->repo, ref->name)));
    if (known && S_ISREG(fingerprint_type(known))) {
        cleanup_fd int copy = former_open(refs->repo->changes, known);
        return repo_read_fd(refs->repo, copy);
    }
    if (!refs->knows_former_packed)
        return NULL;
    return packed_value(&refs->former_packed, ref->name);
}

static void add_changed(struct repo_refs *refs, const char *name)
{
    struct repo *repo = refs->repo;
    struct ref ref = {.name = name, .hosts = repo_refs_hosts_value(refs, name)};
    ref.commands = text_or(repo_read(repo, repo->survey->upper, name),
                           packed_value(&refs->commands_packed, name));
    const char *former = former_value(refs, &ref);
    if (!former && !*ref.hosts)
        former = "";
    if (!equal(ref.commands, ref.hosts)) {
        ref.is_moved = !equal(ref.commands, former);
        ref.stays = !equal(ref.hosts, former);
    }
    *vec_push(repo->arena, &refs->changed) = ref;
}

static void add_repacked(struct repo_refs *refs)
{
    each (record, refs->commands_packed) {
        bool differs = !equal(record->fingerprint, packed_value(&refs->hosts_packed, record->path));
        if (differs && !repo_change(refs->repo, record->path))
            add_changed(refs, record->path);
    }
    each (record, refs->hosts_packed) {
        bool is_gone = !path_records_find(&refs->commands_packed, record->path);
        if (is_gone && !repo_change(refs->repo, record->path))
            add_changed(refs, record->path);
    }
}

static int compare_refs(const void *a, const void *b)
{
    return strcmp(((const struct ref *)a)->name, ((const struct ref *)b)->name);
}

/* Whether the host has this ref, and keeps it. */
static bool remains(struct repo_refs *refs, const char *name)
{
    const struct ref *ref = repo_refs_find(refs, name);
    if (!*repo_refs_hosts_value(refs, name))
        return false;
    return !ref || ref->stays || *ref->commands;
}

/* Git cannot have both "fix" and "fix/a". Returns the shorter name of such a pair, or NULL. */
static const char *find_clash(struct repo_refs *refs, const char *name)
{
    struct arena *arena = refs->repo->arena;
    for (const char *above = path_parent(arena, name); path_below(above, "refs");
         above = path_parent(arena, above))
        if (remains(refs, above))
            return above;
    each (record, refs->hosts_packed)
        if (path_below(record->path, name) && remains(refs, record->path))
            return name;
    each (other, refs->changed)
        if (path_below(other->name, name) && remains(refs, other->name))
            return name;
    return NULL;
}

static void keep_hosts_within(struct repo *repo, const change_pointers *changes, const char *ref)
{
    each (change, *changes) {
        const char *name = repo_name(repo, *change);
        if (!path_within(text_or(after(name, "logs/"), name), ref))
            continue;
        (*change)->conflict = false;
        (*change)->outcome = OUTCOME_HOSTS_STAYS;
    }
}

static void settle_clashes(struct repo_refs *refs)
{
    each (ref, refs->changed) {
        if (!ref->is_moved || *ref->hosts)
            continue;
        const char *clash = find_clash(refs, ref->name);
        if (!clash)
            continue;
        ref->stays = true;
        keep_hosts_within(refs->repo, &refs->repo->files, clash);
        keep_hosts_within(refs->repo, &refs->repo->folders, clash);
    }
}

void repo_refs_load(struct repo_refs *refs, struct repo *repo)
{
    *refs = (struct repo_refs){.repo = repo};
    load_packed(refs);
    each (change, repo->files)
        if (path_below(repo_name(repo, *change), "refs"))
            add_changed(refs, repo_name(repo, *change));
    add_repacked(refs);
    if (refs->changed.count)
        qsort(refs->changed.items, refs->changed.count, sizeof(struct ref), compare_refs);
    settle_clashes(refs);
}

struct ref *repo_refs_find(struct repo_refs *refs, const char *name)
{
    if (!name || !refs->changed.count)
        return NULL;
    return bsearch(&(struct ref){.name = name}, refs->changed.items, refs->changed.count,
                   sizeof(struct ref), compare_refs);
}

/* The name depends only on the object, so an `apply` that is run again chooses the same. */
const char *repo_refs_add(struct repo_refs *refs, const char *folder, const char *title,
                          const char *id)
{
    struct repo *repo = refs->repo;
    struct survey *survey = repo->survey;
    char plain[80];
    snprintf(plain, sizeof plain, "sbx-%.60s-%.8s", title, id);
    for (char *at = plain; *at; at++)
        if (!isascii(*at) || !isalnum((unsigned char)*at))
            *at = '-';
    const char *name = path_join(repo->arena, folder, plain);
    const char *present = repo_refs_hosts_value(refs, name);
    if (equal(present, id))
        return path_name(name);
    if (*present || repo_mode(repo, survey->upper, name))
        return NULL;
    const char *path = path_join(&survey->arena, repo->path, name);
    const char *contents = arena_printf(&survey->arena, "%s\n", id);
    each (other, survey->new_refs) {
        if (!equal(other->path, path))
            continue;
        if (equal(other->contents, contents))
            return path_name(name);
        return NULL;
    }
    *vec_push(&survey->arena, &survey->new_refs) = (struct change){
        .path = path, .after = S_IFREG | 0644, .contents = contents, .is_history = true};
    return path_name(name);
}

/* The change that would give the ref the command's value. */
static struct change *carrier(struct repo_refs *refs, const struct ref *ref)
{
    struct change *loose = repo_change(refs->repo, ref->name);
    if (loose)
        return loose;
    return repo_change(refs->repo, "packed-refs");
}

/* Whether the command's value holds work that the host's lacks, and no remote has. */
static bool is_worth_keeping(struct repo_refs *refs, const struct ref *ref)
{
    if (!ref->is_moved || !*ref->commands)
        return false;
    if (after(ref->name, "refs/remotes/") || equal(ref->name, STASH))
        return false;
    if (!after(ref->name, "refs/heads/"))
        return true;
    return !libgit_store_is_ancestor(&refs->repo->host, ref->commands, ref->hosts);
}

static void keep_commands_value(struct repo_refs *refs, struct ref *ref)
{
    struct arena *arena = refs->repo->arena;
    const char *branch = after(ref->name, "refs/heads/");
    const char *title = text_or(branch, after(ref->name, "refs/tags/"));
    if (!title || !repo_is_id(ref->commands)) {
        repo_refuse(carrier(refs, ref),
                    arena_printf(&refs->repo->survey->arena,
                                 "both sides moved %s, which is no branch or tag",
                                 quote_word(arena, ref->name)));
        return;
    }
    const char *folder = branch ? "refs/heads" : "refs/tags";
    ref->kept_as = repo_refs_add(refs, folder, title, ref->commands);
    if (!ref->kept_as) {
        repo_refuse(carrier(refs, ref), REFUSAL_NAME_TAKEN);
        return;
    }
    const char *yours = arena_printf(arena, "your %s stays", quote_word(arena, title));
    if (!*ref->hosts)
        yours = arena_printf(arena, "%s is gone here, or clashes with a name of yours",
                             quote_word(arena, title));
    repo_note(refs->repo, arena_printf(arena, "%s, and the command's is %s", yours, ref->kept_as),
              arena_printf(arena, "git %s %s", branch ? "merge" : "show", ref->kept_as));
}

static void keep_hosts_value(struct repo_refs *refs, struct ref *ref)
{
    struct repo *repo = refs->repo;
    repo_keep_hosts(repo, repo_change(repo, ref->name));
    repo_keep_hosts(repo, repo_change(repo, path_join(repo->arena, "logs", ref->name)));
    if (is_worth_keeping(refs, ref))
        keep_commands_value(refs, ref);
}

/* Says how to get back what only the host's value leads to. Its objects are never removed. */
static void note_loss(struct repo *repo, const struct ref *ref)
{
    const char *verb = "deletes";
    if (!ref->is_moved || !repo_is_id(ref->hosts))
        return;
    if (equal(ref->name, STASH) && repo_change(repo, "logs/" STASH))
        return;
    if (*ref->commands) {
        /* libgit2 reads no repository that uses SHA-256. */
        if (strlen(ref->hosts) != LIBGIT_ID_LENGTH)
            return;
        if (equal(repo_objects_merge_base(repo, ref->commands, ref->hosts), ref->hosts))
            return;
        verb = "rewinds or rewrites";
    }
    const char *name = quote_word(repo->arena, ref->name);
    /* An earlier command may have named the ref, and a shell expands "$(...)" in double quotes. */
    if (!quote_is_word(ref->name)) {
        repo_note(repo,
                  arena_printf(repo->arena, "the command %s your %s, which was at %s", verb, name,
                               ref->hosts),
                  NULL);
        return;
    }
    repo_note(repo,
              arena_printf(repo->arena, "the command %s your %s; this restores it", verb, name),
              arena_printf(repo->arena, "git update-ref %s %s", name, ref->hosts));
}

static void keep_commands_stash(struct repo_refs *refs, struct change *log, const char *id)
{
    struct repo *repo = refs->repo;
    const char *name = repo_refs_add(refs, "refs/heads", "stash", id);
    if (name)
        repo_note(repo, "your stashes stay, and one of the command's is a branch",
                  arena_printf(repo->arena, "git stash apply %s", name));
    else
        repo_refuse(log, REFUSAL_NAME_TAKEN);
}

/* The stash is a list, which is kept in the ref's log. */
static void settle_stash(struct repo_refs *refs)
{
    struct repo *repo = refs->repo;
    struct change *log = repo_change(repo, "logs/" STASH);
    struct ref *ref = repo_refs_find(refs, STASH);
    if (!log)
        return;
    cleanup_fd int copy = former_open(repo->changes, log->known);
    strings former = repo_parse_log(repo, repo_read_fd(repo, copy));
    strings hosts = repo_read_log(repo, repo->survey->lower, "logs/" STASH);
    strings commands = repo_read_log(repo, repo->survey->upper, "logs/" STASH);
    bool stays = log->conflict || (ref && ref->stays);
    if (stays && ref)
        ref->stays = true;
    each (id, commands) {
        if (!repo_is_id(*id))
            continue;
        if (strings_have(&hosts, *id) || strings_have(&former, *id))
            continue;
        if (!repo_objects_are_complete(repo, *id))
            repo_refuse(log, REFUSAL_PRUNED);
        if (stays)
            keep_commands_stash(refs, log, *id);
    }
    if (stays)
        return;
    each (id, hosts)
        if (!strings_have(&commands, *id))
            repo_note(repo, "the command drops a stash of yours; this restores it",
                      arena_printf(repo->arena, "git stash store %s", *id));
}

/* Where the command's packed-refs cannot simply be taken, the host's gets the refs that can. */
static void settle_packed(struct repo_refs *refs)
{
    struct repo *repo = refs->repo;
    struct change *packed = repo_change(repo, "packed-refs");
    path_records updates = {0};
    if (!packed || packed->refusal)
        return;
    bool needs_merge = packed->conflict;
    each (ref, refs->changed) {
        const struct change *loose = repo_change(repo, ref->name);
        if (ref->stays) {
            needs_merge = true;
            continue;
        }
        if (loose && loose->after)
            continue;
        if (!*ref->commands || repo_is_id(ref->commands))
            *vec_push(repo->arena, &updates) =
                (struct path_record){.path = ref->name, .fingerprint = ref->commands};
    }
    if (!needs_merge)
        return;
    repo_keep_hosts(repo, packed);
    if (packed->refusal || !updates.count)
        return;
    packed->outcome = OUTCOME_APPLIED;
    packed->contents = repo_packed_update(&repo->survey->arena, &refs->hosts_packed, &updates);
    if (packed->before)
        packed->after = packed->before;
}

static bool names_pruned_commit(struct repo *repo, const char *log)
{
    strings ids = repo_read_log(repo, repo->survey->upper, log);
    each (id, ids)
        if (!repo_objects_are_complete(repo, *id))
            return true;
    return false;
}

static void settle_logs(struct repo *repo)
{
    each (change, repo->files) {
        const char *name = repo_name(repo, *change);
        if (!path_below(name, "logs"))
            continue;
        if ((*change)->conflict || names_pruned_commit(repo, name))
            repo_keep_hosts(repo, *change);
    }
}

/* Git makes and removes these folders as it needs them, and an empty one does no harm. */
static void settle_folders(struct repo *repo)
{
    each (pointer, repo->folders) {
        struct change *change = *pointer;
        const char *name = repo_name(repo, change);
        if (!path_within(name, "refs") && !path_within(name, "logs"))
            continue;
        change->conflict = false;
        if (!change->after && !change->makes_room)
            change->outcome = OUTCOME_NO_CHANGE;
    }
}

/*
 * A newer git deletes a ref that is not packed by removing only its file. If the host has packed it
 * since, both sides have removed that file, and no change of the command's is left to apply.
 */
static void note_packed_deletions(struct repo_refs *refs)
{
    struct repo *repo = refs->repo;
    each (record, refs->hosts_packed) {
        const char *name = record->path;
        if (repo_refs_find(refs, name) || !quote_is_word(name))
            continue;
        bool is_removed = S_ISCHR(repo_mode(repo, repo->survey->upper, name));
        if (is_removed && !path_records_find(&refs->former_packed, name))
            repo_note(repo,
                      arena_printf(repo->arena,
                                   "the command deleted your %s, but it stays, because you have "
                                   "packed it since; this deletes it",
                                   name),
                      arena_printf(repo->arena, "git update-ref -d %s", name));
    }
}

void repo_refs_settle(struct repo_refs *refs)
{
    struct repo *repo = refs->repo;
    settle_stash(refs);
    each (ref, refs->changed) {
        struct change *loose = repo_change(repo, ref->name);
        if (ref->stays) {
            keep_hosts_value(refs, ref);
        } else {
            ref->kept_as = after(ref->name, "refs/heads/");
            if (loose)
                loose->conflict = false;
            note_loss(repo, ref);
        }
        bool is_carried_over = !ref->stays || ref->kept_as;
        if (is_carried_over && !repo_objects_are_complete(repo, ref->commands))
            repo_refuse(carrier(refs, ref), REFUSAL_PRUNED);
    }
    note_packed_deletions(refs);
    settle_packed(refs);
    settle_logs(repo);
    settle_folders(repo);
}
