/* Takes each ref that only the command has moved, and keeps both values where the host has too. */
#include "caller/changes/repo_refs.h"

#include "caller/changes/fingerprint.h"
#include "caller/changes/former.h"
#include "caller/changes/repo_objects.h"
#include "common/base/path.h"
#include "common/base/quote.h"

#include <ctype.h>

#define STASH "refs/stash"

static int compare_records(const void *a, const void *b)
{
    return strcmp(((const struct path_record *)a)->path, ((const struct path_record *)b)->path);
}

static path_records parse_packed(struct arena *arena, const char *text)
{
    path_records records = {0};
    while (text && *text) {
        const char *end = strchrnul(text, '\n');
        const char *space = memchr(text, ' ', (size_t)(end - text));
        if (space && *text != '#')
            *vec_push(arena, &records) = (struct path_record){
                .path = arena_slice(arena, space + 1, (size_t)(end - space - 1)),
                .fingerprint = arena_slice(arena, text, (size_t)(space - text))};
        text = end + strspn(end, "\n");
    }
    if (records.count)
        qsort(records.items, records.count, sizeof *records.items, compare_records);
    return records;
}

static const char *packed_value(const path_records *packed, const char *name)
{
    return text_or(path_records_find(packed, name), "");
}

static void load_packed(struct repo_refs *refs)
{
    struct repo *repo = refs->repo;
    int lower = repo->survey->lower;
    refs->hosts_packed = parse_packed(repo->arena, repo_read(repo, lower, "packed-refs"));
    refs->commands_packed = refs->hosts_packed;
    refs->former_packed = refs->hosts_packed;
    refs->knows_former_packed = true;
    if (repo_change(repo, "packed-refs"))
        refs->commands_packed =
            parse_packed(repo->arena, repo_read(repo, repo->survey->upper, "packed-refs"));
    if (!former_is_outdated(repo->changes, lower, repo_path(repo, "packed-refs")))
        return;
    cleanup_fd int copy = former_open_packed_refs(repo->changes, lower, repo->path);
    const char *text = repo_read_fd(repo, copy);
    refs->former_packed = parse_packed(repo->arena, text);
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

void repo_refs_note(struct repo_refs *refs, const char *sentence, const char *command,
                    const char *name)
{
    struct repo *repo = refs->repo;
    struct arena *arena = &repo->survey->arena;
    const char *place = "";
    if (!equal(repo->path, ".git"))
        place = arena_printf(arena, "in %s, ", quote_word(arena, repo->path));
    strings_add_once(arena, &repo->survey->notes,
                     arena_printf(arena, "%s%s: git %s %s", place, sentence, command, name));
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
        repo_refuse(carrier(refs, ref), "both sides moved a ref that is no branch or tag");
        return;
    }
    const char *folder = branch ? "refs/heads" : "refs/tags";
    ref->kept_as = repo_refs_add(refs, folder, title, ref->commands);
    if (!ref->kept_as) {
        repo_refuse(carrier(refs, ref), REFUSAL_NAME_TAKEN);
        return;
    }
    const char *sentence = arena_printf(arena, "your %s stays, and the command's is %s",
                                        quote_word(arena, title), ref->kept_as);
    repo_refs_note(refs, sentence, branch ? "merge" : "show", ref->kept_as);
}

static void keep_hosts_value(struct repo_refs *refs, struct ref *ref)
{
    struct repo *repo = refs->repo;
    repo_keep_hosts(repo, repo_change(repo, ref->name));
    repo_keep_hosts(repo, repo_change(repo, path_join(repo->arena, "logs", ref->name)));
    /* Only a loose ref outranks the command's packed-refs. */
    bool is_loose = S_ISREG(repo_mode(repo, repo->survey->lower, ref->name));
    bool is_overruled = !equal(packed_value(&refs->commands_packed, ref->name), ref->hosts);
    if (!is_loose && is_overruled && *ref->hosts)
        repo_refuse(repo_change(repo, "packed-refs"), "it would move a ref that the host keeps");
    if (is_worth_keeping(refs, ref))
        keep_commands_value(refs, ref);
}

/* The stash is a list, which is kept in the ref's log. */
static void settle_stash(struct repo_refs *refs)
{
    struct repo *repo = refs->repo;
    struct change *log = repo_change(repo, "logs/" STASH);
    struct ref *ref = repo_refs_find(refs, STASH);
    if (!log)
        return;
    strings hosts = repo_read_log(repo, repo->survey->lower, "logs/" STASH);
    strings commands = repo_read_log(repo, repo->survey->upper, "logs/" STASH);
    bool stays = log->conflict || (ref && ref->stays);
    if (stays && ref)
        ref->stays = true;
    each (id, commands) {
        if (!repo_is_id(*id) || strings_have(&hosts, *id))
            continue;
        if (!repo_objects_are_complete(repo, *id))
            repo_refuse(log, REFUSAL_PRUNED);
        if (!stays)
            continue;
        const char *name = repo_refs_add(refs, "refs/heads", "stash", *id);
        if (name)
            repo_refs_note(refs, "your stashes stay, and one of the command's is a branch",
                           "stash apply", name);
        else
            repo_refuse(log, REFUSAL_NAME_TAKEN);
    }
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
        }
        bool is_carried_over = !ref->stays || ref->kept_as;
        if (is_carried_over && !repo_objects_are_complete(repo, ref->commands))
            repo_refuse(carrier(refs, ref), REFUSAL_PRUNED);
    }
    settle_logs(repo);
    settle_folders(repo);
}
