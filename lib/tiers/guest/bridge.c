/* Between the keeper and the link. */
#include "tiers/guest/bridge.h"

#include "common/base/file.h"
#include "common/base/quote.h"
#include "common/base/random.h"

#define BOOT_TIMEOUT (60 * SECOND)
#define FLUSH_TIMEOUT (100 * MILLISECOND)
/* Past this, a guest that talks and does not listen is not listened to either. */
#define BACKLOG_MAX (32 * MIB)

static struct bridged_command *bridge_find(struct bridge *bridge, uint32_t id)
{
    each (command, bridge->commands)
        if (command->id == id)
            return command;
    return NULL;
}

static int bridge_send_event(struct bridge *bridge, uint32_t type, struct event event,
                             struct result *result, const char *notes)
{
    cleanup_buf struct buf body = {0};
    event.time = clock_now();
    buf_add(&body, &event, sizeof event);
    if (result)
        result_codec(&(struct codec){.out = &body}, result);
    buf_puts(&body, notes);
    if (body.failed)
        return -1;
    return channel_send_blocking(
        &bridge->inside.keeper,
        &(struct outgoing){.type = type, .data = body.data, .size = body.length});
}

static void bridge_add_note(struct bridged_command *command, enum note_kind kind, const char *text)
{
    if (*text)
        buf_printf(&command->notes, "%c%s\n", kind, text);
}

static void bridge_note_lost_output(void *context, uint32_t id, int stream)
{
    cleanup_error sbx_error *error = NULL;
    error_set_errno(&error, "cannot write the command's standard %s",
                    stream == STDERR_FILENO ? "error" : "output");
    struct bridged_command *command = bridge_find(context, id);
    if (command)
        bridge_add_note(command, NOTE_LOSS, error_message(error));
}

void bridge_pass_violation(struct bridge *bridge, const struct violation *violation)
{
    (void)channel_send_blocking(
        &bridge->inside.keeper,
        &(struct outgoing){.type = MSG_VIOLATION, .codec = violation_codec, .data = violation});
}

/* Only a file that was sealed against growing takes anything back. */
static void return_files(const struct bridged_command *command, const script_files *files)
{
    each (file, *files)
        for (size_t i = 0; i < SCRIPT_FILES_MAX; i++)
            if (command->files[i] >= 0 && command->numbers[i] == file->number &&
                (fcntl(command->files[i], F_GET_SEALS) & F_SEAL_GROW) &&
                pwrite(command->files[i], file->text, strlen(file->text), 0) < 0)
                break;
}

/* The guest has taken the host's changes, or has failed to, and then has not run the command. */
static void end_starting_turn(struct bridge *bridge, struct bridged_command *command,
                              struct arena *arena, struct result *refusal)
{
    struct mirror *mirror = &bridge->mirror;
    if (bridge->turn != TURN_STARTING || bridge->turn_id != command->id)
        return;
    bridge->turn = TURN_FREE;
    if (refusal && mirror->problem.count)
        refusal->message =
            arena_printf(arena, "the command was not run, because the VM's copy is not whole: %s",
                         mirror_describe_problem(arena, mirror));
    mirror->problem.count = 0;
    bridge_add_note(command, NOTE_PLAIN, mirror_describe_turn(arena, mirror, NULL));
    mirror_clear_notes(mirror);
}

static int take_result(struct bridge *bridge, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct guest_result reported;
    struct bridged_command *command = check_result(message, &arena, &reported) < 0 || !reported.id
                                          ? NULL
                                          : bridge_find(bridge, reported.id);
    if (!command || command->ended)
        return -1;
    command->ended = true;
    command->cut_short |= reported.result.outcome == SBX_TIMEOUT;
    command->status = reported.result.exit_code;
    end_starting_turn(bridge, command, &arena, &reported.result);
    return_files(command, &reported.files);
    tunnel_close(&bridge->tunnel, command->id, STDIN_FILENO);
    /* gVisor logs a call before it returns, so by now the log has all of the command's. */
    log_read(&bridge->log);
    return bridge_send_event(bridge, MSG_ENDED, (struct event){.id = command->id}, &reported.result,
                             "");
}

/* Whether a message is the one that ends this turn. */
static bool ends_turn(const struct bridge *bridge, const struct message *message,
                      enum bridge_turn turn)
{
    uint32_t id = 0;
    return message_value(message, &id, sizeof id) == 0 && bridge->turn == turn &&
           bridge->turn_id == id;
}

static int take_started(struct bridge *bridge, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    if (!ends_turn(bridge, message, TURN_STARTING))
        return -1;
    end_starting_turn(bridge, bridge_find(bridge, bridge->turn_id), &arena, NULL);
    return bridge_send_event(bridge, MSG_STARTED, (struct event){.id = bridge->turn_id}, NULL, "");
}

/* The guest may write only when it is asked to. Before the first command, no guard is laid. */
static bool is_in_turn(const struct bridge *bridge, uint32_t type)
{
    if (type == LINK_REFUSED || type == LINK_CONFLICT)
        return bridge->turn == TURN_STARTING;
    if (type == LINK_PROBLEM && bridge->turn == TURN_STARTING)
        return true;
    return bridge->turn == TURN_FETCHING;
}

static int take_mirrored(struct bridge *bridge, const struct message *message)
{
    if (mirror_receive(&bridge->mirror, message) == 0)
        return 0;
    if (!bridge->mirror.turn.arena.failed)
        return -1;
    return fail(&bridge->error, ENOMEM,
                "the list of the command's changes outgrew memory or its bound of 256 MiB, so no "
                "file was replaced or removed");
}

int bridge_handle_message(struct bridge *bridge, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct violation violation;
    switch (message->type) {
    case MSG_FAILED:
        failure_from(message, &bridge->error);
        return fail(&bridge->error, EIO, "the guest failed, and says %s",
                    quote_word(&arena, error_message(bridge->error)));
    case MSG_READY:
        if (bridge->ready)
            return -1;
        bridge->ready = true;
        return init_announce(&bridge->inside, &bridge->error);
    case MSG_VIOLATION:
        if (check_violation(message, &arena, &violation) < 0)
            return -1;
        bridge_pass_violation(bridge, &violation);
        return 0;
    case LINK_STARTED:
        return take_started(bridge, message);
    case LINK_DONE:
        if (!ends_turn(bridge, message, TURN_FETCHING))
            return -1;
        bridge->turn = TURN_FETCHED;
        return 0;
    case LINK_ENDED:
        return take_result(bridge, message);
    case LINK_DATA:
    case LINK_CREDIT:
    case LINK_CLOSE:
        return tunnel_receive(&bridge->tunnel, message);
    case LINK_ENTRY:
    case LINK_CONTENT:
    case LINK_HOLE:
    case LINK_PROBLEM:
    case LINK_REFUSED:
    case LINK_CONFLICT:
        return is_in_turn(bridge, message->type) ? take_mirrored(bridge, message) : -1;
    default:
        return -1;
    }
}

static int bridge_read_guest(struct bridge *bridge)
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
        if (bridge->link.out.length > BACKLOG_MAX || bridge_handle_message(bridge, &message) < 0)
            return bridge->error
                       ? -1
                       : fail(&bridge->error, EBADMSG, "the guest broke the rules of its channel");
    }
    return 0;
}

static int bridge_flush_link(void *context)
{
    struct bridge *bridge = context;
    while (bridge->link.out.length) {
        fd_ready(bridge->link.fd, POLLIN | POLLOUT, NEVER);
        if (bridge_read_guest(bridge) < 0)
            return -1;
    }
    return 0;
}

/* The standard streams come first, in order. Anything after them is a script's memory file. */
static int take_descriptors(struct bridge *bridge, struct arena *arena, struct guest_launch *wanted,
                            struct message *message, struct bridged_command *command)
{
    wanted->merged = fd_same_file(message->fds[1], message->fds[2]);
    for (int stream = 0; stream < 3 - wanted->merged; stream++)
        if (tunnel_add(&bridge->tunnel, command->id, stream, fd_take(&message->fds[stream]),
                       stream == STDIN_FILENO) < 0)
            return -1;
    for (size_t i = 0; i < SCRIPT_FILES_MAX && i + 3 < message->fd_count; i++) {
        command->files[i] = fd_take(&message->fds[i + 3]);
        command->numbers[i] = wanted->launch.fds.items[i + 3].number;
        *vec_push(arena, &wanted->files) =
            script_file_read(arena, command->files[i], command->numbers[i]);
    }
    return arena->failed ? -1 : 0;
}

static int start(struct bridge *bridge, struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct guest_launch wanted = {0};
    struct bridged_command *command = bridge_find(bridge, 0);
    if (!command)
        command = vec_push(&bridge->inside.arena, &bridge->commands);
    if (message_decode(message, launch_codec, &wanted.launch, &arena) < 0 ||
        bridge->inside.arena.failed)
        return fail_errno(&bridge->error, "cannot read the command");
    *command = (struct bridged_command){.id = wanted.launch.id, .files = {-1, -1, -1}};
    if (mirror_send(&bridge->mirror) < 0 ||
        take_descriptors(bridge, &arena, &wanted, message, command) < 0 ||
        channel_post(&bridge->link, &(struct outgoing){.type = LINK_START,
                                                       .codec = guest_launch_codec,
                                                       .data = &wanted}) < 0)
        return bridge->error ? -1 : fail_errno(&bridge->error, "cannot send the guest its command");
    bridge->turn = TURN_STARTING;
    bridge->turn_id = command->id;
    return 0;
}

static int bridge_read_keeper(struct bridge *bridge)
{
    while (bridge->turn == TURN_FREE) {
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
        struct bridged_command *command = message_value(&message, &order, sizeof order) < 0
                                              ? NULL
                                              : bridge_find(bridge, order.id);
        if (command) {
            command->cut_short |= message.type == MSG_CANCEL;
            (void)channel_post(
                &bridge->link,
                &(struct outgoing){.type = message.type, .data = &order, .size = sizeof order});
        }
    }
    return 0;
}

static int commit_fetched(struct bridge *bridge)
{
    cleanup_arena struct arena arena = {0};
    struct mirror *mirror = &bridge->mirror;
    if (bridge->turn != TURN_FETCHED)
        return 0;
    if (mirror_commit(mirror) < 0)
        return bridge->error ? -1
                             : fail(&bridge->error, EBADMSG, "the guest left a file unfinished");
    struct bridged_command *command = bridge_find(bridge, bridge->turn_id);
    bridge_add_note(
        command, mirror->problem.count ? NOTE_LOSS : NOTE_PLAIN,
        mirror_describe_turn(&arena, mirror, guest_staging_folder(bridge->inside.plan)));
    mirror_clear_notes(mirror);
    command->done = true;
    command->give_up_at = clock_now() + FLUSH_TIMEOUT;
    bridge->turn = TURN_FREE;
    return arena.failed ? fail_memory(&bridge->error) : 0;
}

static int fetch_next(struct bridge *bridge)
{
    each (command, bridge->commands) {
        bool unfetched = command->id && command->ended && !command->done;
        if (bridge->turn != TURN_FREE || !unfetched)
            continue;
        bridge->turn = TURN_FETCHING;
        bridge->turn_id = command->id;
        struct outgoing fetch = {
            .type = LINK_FETCH, .data = &command->id, .size = sizeof command->id};
        if (channel_post(&bridge->link, &fetch) < 0)
            return log_explain(&bridge->log, "the guest ended unasked", &bridge->error);
    }
    return 0;
}

static int clear_finished(struct bridge *bridge)
{
    each (command, bridge->commands) {
        if (!command->id || !command->done)
            continue;
        if (!tunnel_delivered(&bridge->tunnel, command->id)) {
            if (!command->cut_short || clock_now() < command->give_up_at)
                continue;
            bridge_add_note(command, NOTE_LOSS,
                            "the end of the command's output was not read in time");
        }
        if (command->notes.failed)
            return fail_memory(&bridge->error);
        struct event event = {.id = command->id, .status = command->status};
        if (bridge_send_event(bridge, MSG_CLEARED, event, NULL, buf_text(&command->notes)) < 0)
            return -1;
        for (size_t i = 0; i < SCRIPT_FILES_MAX; i++)
            fd_close(&command->files[i]);
        buf_free(&command->notes);
        command->id = 0;
    }
    return 0;
}

/* The keeper comes last: orders that it sent during a turn have been read, and wake nobody. */
static int step(struct bridge *bridge)
{
    if (bridge_read_guest(bridge) < 0)
        return -1;
    if (commit_fetched(bridge) < 0)
        return -1;
    if (clear_finished(bridge) < 0)
        return -1;
    if (fetch_next(bridge) < 0)
        return -1;
    return bridge_read_keeper(bridge);
}

static void serve(struct bridge *bridge)
{
    uint64_t boot_deadline = clock_now() + BOOT_TIMEOUT;
    for (struct watch watch = {0};;) {
        watch_reset(&watch);
        if (bridge->turn == TURN_FREE)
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
        log_read(&bridge->log);
        tunnel_step(&bridge->tunnel, &watch);
        if (step(bridge) < 0)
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
    bridge->mirror.peer_retries = plan->keeper.retries_copy_back;
    if (guest_staging_folder(plan))
        bridge->mirror.staging_folder = MONITOR_STAGING;
    clock_gettime(CLOCK_REALTIME, &hello.time);
    if (random_token(hello.seed, sizeof hello.seed) < 0 || bridge->inside.arena.failed)
        return fail_errno(&bridge->error, "cannot greet the guest");
    /* If the monitor has failed, its log says why. */
    (void)channel_post(
        &bridge->link,
        &(struct outgoing){.type = LINK_HELLO, .codec = hello_codec, .data = &hello});
    return 0;
}

_Noreturn void bridge_main(const struct plan *plan, int channel, setup_function *setup,
                           monitor_starter *start_monitor)
{
    static struct bridge bridge = {
        .inside = {.oom_score = -1, .children = -1},
        .link = {.fd = -1, .bulk = true},
        .log = {.fd = -1},
        .tunnel = {.link = &bridge.link, .lost = bridge_note_lost_output, .context = &bridge},
        .mirror = {.link = &bridge.link, .flush = bridge_flush_link, .context = &bridge}};
    bridge.inside.plan = plan;
    bridge.inside.keeper.fd = channel;
    if (init_prepare(&bridge.inside, setup, &bridge.error) == 0 &&
        start_monitor(&bridge, &bridge.error) == 0 && greet(&bridge) == 0)
        serve(&bridge);
    init_exit(&bridge.inside, bridge.error);
}
