/* Between the keeper and the link. */
#include "guest/bridge.h"

#include "base/file.h"
#include "base/random.h"

#define BOOT_PATIENCE (60 * SECOND)
#define FLUSH_PATIENCE (100 * MILLISECOND)
/* Past this, a guest that talks and does not listen is not listened to either. */
#define BACKLOG_MAX (32 * MIB)

static struct crossing *find(struct bridge *bridge, uint32_t id)
{
    each (command, bridge->commands)
        if (command->id == id)
            return command;
    return NULL;
}

static int tell(struct bridge *bridge, uint32_t type, uint32_t id, struct result *result,
                const char *note)
{
    cleanup_buf struct buf body = {0};
    struct event event = {.id = id, .time = clock_now()};
    buf_add(&body, &event, sizeof event);
    if (result)
        result_codec(&(struct codec){.out = &body}, result);
    buf_puts(&body, note);
    return body.failed
               ? -1
               : channel_send_blocking(
                     &bridge->inside.keeper,
                     &(struct outgoing){.type = type, .data = body.data, .size = body.length});
}

static void pass_violation(void *context, const struct violation *violation)
{
    struct bridge *bridge = context;
    (void)channel_send_blocking(
        &bridge->inside.keeper,
        &(struct outgoing){.type = MSG_VIOLATION, .codec = violation_codec, .data = violation});
}

static void read_log(struct bridge *bridge)
{
    log_read(&bridge->log, bridge->inside.plan->tier == TIER_RUNSC ? pass_violation : NULL, bridge);
}

/* Only a file that was sealed against growing takes anything back. */
static void return_files(const struct crossing *command, const carried_files *files)
{
    each (file, *files)
        for (size_t i = 0; i < CARRIED_MAX; i++)
            if (command->files[i] >= 0 && command->numbers[i] == file->number &&
                (fcntl(command->files[i], F_GET_SEALS) & F_SEAL_GROW) &&
                pwrite(command->files[i], file->text, strlen(file->text), 0) < 0)
                break;
}

static int take_result(struct bridge *bridge, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct guest_result told;
    struct crossing *command =
        check_result(message, &arena, &told) < 0 || !told.id ? NULL : find(bridge, told.id);
    if (!command || command->ended)
        return -1;
    command->ended = true;
    command->cut_short |= told.result.outcome == SBX_TIMEOUT;
    return_files(command, &told.files);
    tunnel_close(&bridge->tunnel, command->id, STDIN_FILENO);
    /* gVisor logs a call before it returns, so by now the log has all of the command's. */
    read_log(bridge);
    return tell(bridge, MSG_ENDED, command->id, &told.result, "");
}

static int take_progress(struct bridge *bridge, const struct message *message)
{
    uint32_t id = 0;
    struct crossing *command =
        message_value(message, &id, sizeof id) < 0 || !id ? NULL : find(bridge, id);
    if (!command ||
        (message->type == LINK_DONE ? !command->ended || command->done : command->started))
        return -1;
    command->started = true;
    command->done = message->type == LINK_DONE;
    command->give_up_at = clock_now() + FLUSH_PATIENCE;
    return command->done ? 0 : tell(bridge, MSG_STARTED, id, NULL, "");
}

int bridge_hear(struct bridge *bridge, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct violation violation;
    switch (message->type) {
    case MSG_FAILED:
        failure_from(message, &bridge->error);
        return fail(&bridge->error, EIO, "in the guest: %s",
                    check_text(&arena, error_message(bridge->error)));
    case MSG_READY:
        if (bridge->ready)
            return -1;
        bridge->ready = true;
        return init_announce(&bridge->inside, &bridge->error);
    case MSG_VIOLATION:
        if (check_violation(message, &arena, &violation) < 0)
            return -1;
        pass_violation(bridge, &violation);
        return 0;
    case LINK_STARTED:
    case LINK_DONE:
        return take_progress(bridge, message);
    case LINK_ENDED:
        return take_result(bridge, message);
    case LINK_LOSS:
        error_set(&bridge->mirror.problem, EIO, "%s", check_text(&arena, buf_text(&message->body)));
        return 0;
    case LINK_DATA:
    case LINK_CREDIT:
    case LINK_CLOSE:
        return tunnel_receive(&bridge->tunnel, message);
    case LINK_ENTRY:
    case LINK_CONTENT:
        /* Before the first command, no guard has been laid. */
        return bridge->commands.count ? mirror_receive(&bridge->mirror, message) : -1;
    default:
        return -1;
    }
}

static int hear_guest(struct bridge *bridge)
{
    /* A bounded turn, so that a flood does not keep the keeper's orders waiting. */
    for (int count = 0; count < 64 || bridge->link.in.length > 0; count++) {
        cleanup_message struct message message = {0};
        int received =
            channel_flush(&bridge->link) < 0 ? -1 : channel_receive(&bridge->link, &message);
        if (received == 0)
            break;
        if (received < 0)
            return log_explain(
                &bridge->log, bridge->ready ? "the guest ended unasked" : "the guest did not start",
                &bridge->error);
        if (bridge->link.out.length > BACKLOG_MAX || bridge_hear(bridge, &message) < 0)
            return bridge->error
                       ? -1
                       : fail(&bridge->error, EBADMSG, "the guest broke the rules of its channel");
    }
    return 0;
}

static int flush_link(void *context)
{
    struct bridge *bridge = context;
    while (bridge->link.out.length) {
        fd_ready(bridge->link.fd, POLLIN | POLLOUT, NEVER);
        if (hear_guest(bridge) < 0)
            return -1;
    }
    return 0;
}

/* The standard streams come first, in order. Anything after them is a script's memory file. */
static int take_descriptors(struct bridge *bridge, struct arena *arena, struct guest_launch *wanted,
                            struct message *message, struct crossing *command)
{
    wanted->merged = fd_same_file(message->fds[1], message->fds[2]);
    for (int stream = 0; stream < 3 - wanted->merged; stream++)
        if (tunnel_add(&bridge->tunnel, command->id, stream, fd_take(&message->fds[stream]),
                       stream == STDIN_FILENO) < 0)
            return -1;
    for (size_t i = 0; i < CARRIED_MAX && i + 3 < message->fd_count; i++) {
        command->files[i] = fd_take(&message->fds[i + 3]);
        command->numbers[i] = wanted->launch.fds.items[i + 3].number;
        *vec_push(arena, &wanted->files) =
            carry_file(arena, command->files[i], command->numbers[i]);
    }
    return arena->failed ? -1 : 0;
}

static int start(struct bridge *bridge, struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct guest_launch wanted = {0};
    struct crossing *command = find(bridge, 0);
    if (!command)
        command = vec_push(&bridge->inside.arena, &bridge->commands);
    if (message_decode(message, launch_codec, &wanted.launch, &arena) < 0 ||
        bridge->inside.arena.failed)
        return fail_errno(&bridge->error, "cannot read the command");
    *command = (struct crossing){.id = wanted.launch.id, .files = {-1, -1, -1}};
    error_clear(&bridge->mirror.problem);
    if (mirror_send(&bridge->mirror) < 0 ||
        take_descriptors(bridge, &arena, &wanted, message, command) < 0 ||
        channel_post(&bridge->link, &(struct outgoing){.type = LINK_START,
                                                       .codec = guest_launch_codec,
                                                       .data = &wanted}) < 0)
        return bridge->error ? -1 : fail_errno(&bridge->error, "cannot send the guest its command");
    return 0;
}

static int hear_keeper(struct bridge *bridge)
{
    for (;;) {
        cleanup_message struct message message = {0};
        struct order order;
        int received = channel_receive(&bridge->inside.keeper, &message);
        if (received <= 0)
            return received;
        if (message.type == MSG_START) {
            if (start(bridge, &message) < 0)
                return -1;
            continue;
        }
        struct crossing *command =
            message_value(&message, &order, sizeof order) < 0 ? NULL : find(bridge, order.id);
        if (command) {
            command->cut_short |= message.type == MSG_CANCEL;
            (void)channel_post(
                &bridge->link,
                &(struct outgoing){.type = message.type, .data = &order, .size = sizeof order});
        }
    }
}

/* What the user must know of the last copy from the guest; "" if nothing. */
static const char *take_mirror_note(struct arena *arena, struct mirror *mirror)
{
    const char *note = "";
    if (mirror->conflict)
        note = arena_printf(arena,
                            "the host changed %s meanwhile, so each such file is kept, and the "
                            "command's version lies beside it as NAME" MIRROR_ASIDE "*%s",
                            error_message(mirror->conflict), mirror->problem ? "; " : "");
    if (mirror->problem)
        note = arena_printf(arena, "%ssome changes did not come back from the VM: %s", note,
                            error_message(mirror->problem));
    error_clear(&mirror->conflict);
    error_clear(&mirror->problem);
    return check_text(arena, note);
}

static int clear_finished(struct bridge *bridge)
{
    each (command, bridge->commands) {
        if (!command->id || !command->done ||
            !(tunnel_delivered(&bridge->tunnel, command->id) ||
              (command->cut_short && clock_now() >= command->give_up_at)))
            continue;
        cleanup_arena struct arena arena = {0};
        if (tell(bridge, MSG_CLEARED, command->id, NULL,
                 take_mirror_note(&arena, &bridge->mirror)) < 0)
            return -1;
        for (size_t i = 0; i < CARRIED_MAX; i++)
            fd_close(&command->files[i]);
        command->id = 0;
    }
    return 0;
}

static void serve(struct bridge *bridge)
{
    uint64_t boot_deadline = clock_now() + BOOT_PATIENCE;
    for (struct watch watch = {0};;) {
        watch_reset(&watch);
        watch_add(&watch, bridge->inside.keeper.fd, POLLIN);
        watch_add(&watch, bridge->link.fd, channel_events(&bridge->link));
        watch_add(&watch, bridge->log.fd, POLLIN);
        watch_until(&watch, bridge->ready ? NEVER : boot_deadline);
        each (command, bridge->commands)
            if (command->id && command->done && command->cut_short)
                watch_until(&watch, command->give_up_at);
        tunnel_watch(&bridge->tunnel, &watch);
        if (watch_wait(&watch) < 0)
            return;
        read_log(bridge);
        tunnel_step(&bridge->tunnel, &watch);
        if (hear_keeper(bridge) < 0 || hear_guest(bridge) < 0 || clear_finished(bridge) < 0)
            return;
        if (!bridge->ready && clock_now() >= boot_deadline) {
            log_explain(&bridge->log, "the guest did not start in time", &bridge->error);
            return;
        }
    }
}

static int greet(struct bridge *bridge)
{
    const struct plan *plan = bridge->inside.plan;
    struct link_hello hello = {plan->monitor.guest_plan, plan->monitor.guest_plan_size,
                               plan->monitor.mirrored.count};
    each (path, plan->monitor.mirrored)
        *vec_push(&bridge->inside.arena, &bridge->mirror.trees) =
            (struct mirrored_tree){*path, true, plan_mount_at(plan, *path)->flags & MOUNT_WRITABLE};
    clock_gettime(CLOCK_REALTIME, &hello.time);
    if (random_token(hello.seed, sizeof hello.seed) < 0 || bridge->inside.arena.failed)
        return fail_errno(&bridge->error, "cannot greet the guest");
    /* If the monitor has failed, its log says why. */
    (void)channel_post(
        &bridge->link,
        &(struct outgoing){.type = LINK_HELLO, .codec = hello_codec, .data = &hello});
    return 0;
}

_Noreturn void bridge_main(const struct plan *plan, int channel)
{
    static struct bridge bridge = {.inside = {.oom_score = -1, .children = -1},
                                   .link = {.fd = -1, .bulk = true},
                                   .log = {.fd = -1},
                                   .tunnel = {.link = &bridge.link},
                                   .mirror = {.link = &bridge.link,
                                              .flush = flush_link,
                                              .context = &bridge,
                                              .keeps_own = true,
                                              .file = -1}};
    bridge.inside.plan = plan;
    bridge.inside.keeper.fd = channel;
    if (init_prepare(&bridge.inside, setup_namespaces, &bridge.error) == 0 &&
        monitor_start(&bridge, &bridge.error) == 0 && greet(&bridge) == 0)
        serve(&bridge);
    init_exit(&bridge.inside, bridge.error);
}
