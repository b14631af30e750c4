/* Tells the protector when commands begin and end, and gives them what it has to say. */
#include "keeper/keeper.h"

static bool is_at_work(const struct run *run)
{
    return run->state >= RUN_STARTING && run->state <= RUN_ENDING;
}

/* A result goes on saying so, because nothing but a new command can start a process. */
static bool is_init_alone(const struct keeper *keeper)
{
    cleanup_arena struct arena arena = {0};
    if (keeper->rules.delegates)
        return keeper->guest_is_idle;
    return limiter_processes(&keeper->limiter, &arena).count == 1 && !arena.failed;
}

bool sandbox_has_processes(const struct keeper *keeper)
{
    if (keeper->state == SANDBOX_GONE)
        return false;
    each_run (run, keeper)
        if (is_at_work(run))
            return true;
    /* A VM's files come back only with a command's end. */
    if (keeper->plan.monitor.mirrored.count)
        return false;
    return !is_init_alone(keeper);
}

/* It cannot be known whose doing it was, so each command that ran meanwhile is told. */
static void pass_on_news(struct keeper *keeper, const struct run *ended)
{
    struct protector *protector = &keeper->protector;
    bool is_told = false;
    if (!protector->notes.count && !protector->losses.count)
        return;
    each_run (run, keeper) {
        if (run != ended && !is_at_work(run))
            continue;
        each (note, protector->notes)
            strings_add_once(&run->arena, &run->result.notes, *note);
        each (loss, protector->losses)
            strings_add_once(&run->arena, &run->losses, *loss);
        is_told = true;
    }
    if (is_told)
        protector_forget_news(protector);
}

/* What went wrong for a background process does not fail the next command. */
static void pass_on_old_news(struct protector *protector, struct run *run)
{
    each (loss, protector->losses)
        strings_add_once(&run->arena, &run->result.notes, *loss);
    each (note, protector->notes)
        strings_add_once(&run->arena, &run->result.notes, *note);
    protector_forget_news(protector);
}

void protection_init(struct keeper *keeper)
{
    protector_init(&keeper->protector, &keeper->plan, &keeper->limiter, keeper->namespaces);
    if (keeper->plan.keeper.guards_early)
        protector_await_first_command(&keeper->protector);
}

int protection_prepare(struct keeper *keeper, sbx_error **err)
{
    if (!keeper->plan.keeper.protects_files || keeper->plan.use != USE_AT_ONCE)
        return 0;
    return protector_prepare(&keeper->protector, err);
}

void protection_take_stand_ins(struct keeper *keeper)
{
    const struct mount *mount = plan_mount_at(&keeper->plan, STAND_INS_FOLDER);
    if (!mount || !equal(mount->target, STAND_INS_FOLDER))
        return;
    int folder = memory_folder_of(&keeper->limiter, mount);
    if (folder >= 0)
        keeper->protector.stand_ins = fcntl(folder, F_DUPFD_CLOEXEC, 0);
}

int protection_begin(struct keeper *keeper, struct run *run, struct launch *launch, sbx_error **err)
{
    struct protector *protector = &keeper->protector;
    const strings *hidden = launch_hidden(launch, &keeper->plan);
    bool init_lays_guards = !keeper->activated && keeper->plan.guards == GUARDS_BY_INIT;
    protector_end_standby(protector);
    pass_on_old_news(protector, run);
    run->changes_told = keeper->changes_told;
    run->mounts_under_git = protector->mounts_under_git;
    /* A guest's keeper is told what is read-only. */
    if (!keeper->plan.keeper.protects_files) {
        if (init_lays_guards)
            return 0;
        return protector_repeat_guards(protector, &launch->read_only, hidden, err);
    }
    if (protector_begin(protector, init_lays_guards ? NULL : hidden, err) < 0)
        return -1;
    if (launch->argv.count)
        protector_expect_program(protector, launch->argv.items[0]);
    pass_on_old_news(protector, run);
    run->result.read_only = protector_read_only(protector, &run->arena, init_lays_guards);
    launch->read_only = run->result.read_only;
    keeper->guest_is_idle = false;
    return sticky_error_check("list the files to protect", err);
}

void protection_end(struct keeper *keeper, struct run *run)
{
    struct protector *protector = &keeper->protector;
    if (run->result.findings.flags & FOUND_NO_PROCESSES)
        keeper->guest_is_idle = run->id == keeper->last_id;
    run->result.findings.flags &= ~(unsigned)FOUND_NO_PROCESSES;
    bool is_idle = !sandbox_has_processes(keeper);
    if (is_idle)
        run->result.findings.flags |= FOUND_NO_PROCESSES;
    if (protector->mounts_under_git != run->mounts_under_git)
        run->result.findings.flags |= FOUND_MOUNT_UNDER_GIT;
    protector_look(protector, is_idle ? LOOK_WHEN_IDLE : LOOK_AT_END);
    pass_on_news(keeper, run);
    each (loss, run->losses)
        result_fail(&run->arena, &run->result, *loss);
    run->losses = (strings){0};
    protector_list_pending(protector, run->changes_told, &run->arena, &run->result.notes);
    keeper->changes_told = protector->change_count;
    if (is_idle && sandbox_outlives_commands(keeper))
        protector_await_next_command(protector);
}

int protection_stand_by(struct keeper *keeper, sbx_error **err)
{
    if (keeper->state != SANDBOX_READY || clock_now() < keeper->protector.standby.next)
        return 0;
    return protector_stand_by(&keeper->protector, err);
}

void protection_finish(struct keeper *keeper)
{
    protector_look(&keeper->protector, LOOK_WHEN_IDLE);
    fd_close(&keeper->protector.stand_ins);
}

void protection_watch(const struct keeper *keeper, struct watch *watch)
{
    if (keeper->state < SANDBOX_DYING)
        watch_until(watch, keeper->protector.next_look);
    if (keeper->state == SANDBOX_READY)
        watch_until(watch, keeper->protector.standby.next);
}

void protection_step(struct keeper *keeper)
{
    if (keeper->state < SANDBOX_DYING && clock_now() >= keeper->protector.next_look)
        protector_look(&keeper->protector,
                       sandbox_has_processes(keeper) ? LOOK_IN_PASSING : LOOK_WHEN_IDLE);
    pass_on_news(keeper, NULL);
}
