/* Takes a command from the caller, prepares its streams and guards, and sends it to init. */
#include "keeper/keeper.h"

void run_set_clock(struct run *run, uint64_t started)
{
    run->started = started;
    run->deadline = NEVER;
    if (run->timeout)
        run->deadline = started + run->timeout;
}

static void take_settings(const struct run_rules *rules, const struct launch *launch,
                          struct run *run)
{
    if (launch->timeout)
        run->timeout = launch->timeout + rules->grace;
    if (!rules->delegates)
        run->cpu_time = launch->cpu_time;
    run->follow_violations = launch->follow_violations;
    run->tag = launch->tag;
    snprintf(run->label, sizeof run->label, "%s", text_or(launch->label, ""));
}

static int send_to_init(struct keeper *keeper, const struct launch *launch,
                        const struct message *request, sbx_error **err)
{
    struct outgoing start = {.type = MSG_START,
                             .codec = launch_codec,
                             .data = launch,
                             .fds = request->fds,
                             .fd_count = request->fd_count};
    /* EPIPE means that init has failed, and then it has said why. */
    if (channel_post(&keeper->init.channel, &start) < 0 && errno != EPIPE)
        return fail_errno(err, "cannot send init the command");
    return 0;
}

static int explain_no_sandbox(const struct keeper *keeper, sbx_error **err)
{
    if (keeper->failure)
        return fail(err, EPIPE, "%s", error_message(keeper->failure));
    return fail(err, EPIPE, "the sandbox has ended");
}

static int launch_run(struct keeper *keeper, struct run *run, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct launch launch = {0};
    if (keeper->state >= SANDBOX_DYING)
        return explain_no_sandbox(keeper, err);
    if (message_decode(&run->request, launch_codec, &launch, &arena) < 0)
        return fail_errno(err, "cannot read the command");
    if (streams_connect(&run->streams, &launch, &run->request, err) < 0)
        return -1;
    take_settings(&keeper->rules, &launch, run);
    /* Init can lead only one session, so the commands of a lasting sandbox lead their own. */
    bool owns_sandbox = !sandbox_outlives_commands(keeper) || run_is_main(keeper, run);
    run->is_job = isatty(run->streams.callers[0]) && owns_sandbox;
    launch.is_job = run->is_job;
    if (protection_begin(keeper, run, &launch, err) < 0)
        return -1;
    usage_begin(keeper, run);
    disk_limit_begin(keeper, &launch.disk);
    keeper->activated = true;
    launch.id = run->id;
    return send_to_init(keeper, &launch, &run->request, err);
}

void run_launch_if_possible(struct keeper *keeper, struct run *run)
{
    cleanup_error sbx_error *error = NULL;
    if (run->state != RUN_WAITING)
        return;
    /* To lay the guards, the keeper needs the namespaces that come with init's MSG_READY. */
    if (keeper->plan.guards == GUARDS_BY_KEEPER && keeper->state == SANDBOX_STARTING)
        return;
    run->state = RUN_STARTING;
    if (launch_run(keeper, run, &error) < 0) {
        run_refuse(keeper, run, SBX_STATUS_FAILED, error_message(error));
    } else {
        run_set_clock(run, clock_now());
        if (run->timeout)
            run->deadline += keeper->rules.starting;
    }
    message_free(&run->request);
}

/* Takes the first descriptor, and moves the others up to match the launch's list of them. */
static int take_channel(struct message *message)
{
    int channel = message->fds[0];
    message->fd_count--;
    memmove(message->fds, message->fds + 1, message->fd_count * sizeof *message->fds);
    return channel;
}

void run_begin(struct keeper *keeper, struct message *message)
{
    if (!message->fd_count)
        return;
    struct run *run = malloc(sizeof *run);
    /* The command's channel then closes with the message, which tells the caller. */
    if (!run)
        return;
    int channel = take_channel(message);
    keeper->last_id++;
    *run = (struct run){.next = keeper->runs,
                        .id = keeper->last_id,
                        .caller = {.fd = channel},
                        .request = *message,
                        .listener = -1,
                        .started = clock_now(),
                        .deadline = NEVER};
    *message = (struct message){0};
    streams_init(&run->streams, keeper->rules.delegates);
    keeper->runs = run;
    run_launch_if_possible(keeper, run);
}
