/* Keeps the protected files in view, and their guards in place, from one command to the next. */
#include "common/base/quote.h"
#include "init/guards.h"
#include "init/privileges.h"
#include "keeper/keeper.h"

#include <sys/wait.h>

static void report_bound(struct run *run, const char *path)
{
    struct arena *arena = &run->arena;
    strings_add_once(
        arena, &run->result.notes,
        arena_printf(arena,
                     "%s has too many entries, or lies too deep, so not all repositories and "
                     ".envrc files there are protected (use a cow workspace)",
                     quote_word(arena, path)));
}

int protection_review(struct keeper *keeper, struct run *run, sbx_error **err)
{
    struct arena arena = {0};
    strings notes = {0};
    if (!keeper->plan.keeper.protects_files)
        return 0;
    sticky_error_reset();
    struct protected_view now;
    /* What appeared while the sandbox had no process is the person's own. */
    if (keeper->activated && !keeper->idle_since_review)
        now = protected_review(&arena, &keeper->plan, &keeper->protected_view, &notes);
    else
        now = protected_find(&arena, &keeper->plan);
    if (run) {
        each (note, notes)
            strings_add(&run->arena, &run->result.notes, *note);
        if (now.unsearched)
            report_bound(run, now.unsearched);
    }
    if (sticky_error_check("search for the files to protect", err) < 0) {
        arena_free(&arena);
        return -1;
    }
    arena_free(&keeper->protected_arena);
    keeper->protected_arena = arena;
    keeper->protected_view = now;
    keeper->idle_since_review = keeper->limiter.init_alone;
    return 0;
}

static int lay_guards(const struct keeper *keeper, const struct launch *launch, sbx_error **err)
{
    const struct identity *identity = &keeper->plan.identity;
    if (namespaces_enter(keeper->namespaces) < 0)
        return fail_errno(err, "cannot enter the session to renew its protection");
    if (become(identity->uid, identity->gid, err) < 0)
        return -1;
    return guards_apply(&launch->read_only, launch_hidden(launch, &keeper->plan), err);
}

/* The keeper reads no exit status: a helper that sends no answer has failed. */
static _Noreturn void run_helper(const struct keeper *keeper, const struct launch *launch,
                                 struct channel *answer)
{
    sbx_error *error = NULL;
    if (lay_guards(keeper, launch, &error) < 0)
        (void)send_last_failure(answer, error);
    else
        (void)channel_post(answer, &(struct outgoing){.type = MSG_READY});
    _exit(EXIT_SUCCESS);
}

int protection_renew(const struct keeper *keeper, const struct launch *launch, sbx_error **err)
{
    int pair[2];
    if (keeper->plan.guards == GUARDS_NONE)
        return 0;
    if (!launch->read_only.count && !keeper->plan.hidden.count)
        return 0;
    if (channel_pair(pair) < 0)
        return fail_errno(err, "cannot renew the protection");
    cleanup_channel struct channel ours = {.fd = pair[0]};
    cleanup_channel struct channel theirs = {.fd = pair[1]};
    cleanup_message struct message answer = {0};
    pid_t helper = fork();
    if (helper < 0)
        return fail_errno(err, "cannot renew the protection");
    if (helper == 0)
        run_helper(keeper, launch, &theirs);
    channel_close(&theirs);
    int result = expect_message(&ours, MSG_READY, "the keeper's helper", &answer, err);
    waitpid(helper, NULL, 0);
    return result;
}
