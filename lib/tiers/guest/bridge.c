/* The bridge's start, and its loop between the keeper and the link. */
#include "tiers/guest/bridge_parts.h"

#define BOOT_TIMEOUT (60 * SECOND)

/*
 * The keeper comes after a turn's end: orders that it sent during the turn have been read, and wake
 * nobody. Its answer to a dial may in turn be the last thing that a command waits for.
 */
static int step(struct bridge *bridge)
{
    if (bridge_read_guest(bridge) < 0)
        return -1;
    if (bridge_finish_commands(bridge) < 0)
        return -1;
    if (bridge_read_keeper(bridge) < 0)
        return -1;
    return bridge_clear_finished(bridge);
}

static bool waits_for_reader(const struct bridged_command *command)
{
    return command->id && command->done;
}

static void fill_watch(const struct bridge *bridge, struct watch *watch)
{
    if (bridge->turn == TURN_FREE)
        watch_add(watch, bridge->inside.keeper.fd, POLLIN);
    watch_add(watch, bridge->link.fd, channel_events(&bridge->link));
    watch_add(watch, bridge->log.fd, POLLIN);
    each (command, bridge->commands) {
        if (!waits_for_reader(command))
            continue;
        if (command->cut_short)
            watch_until(watch, command->give_up_at);
        if (command->drained_by)
            watch_until(watch, command->drained_by);
    }
    tunnel_watch(&bridge->tunnel, watch);
    bridge_network_watch(&bridge->network, watch);
}

static void serve(struct bridge *bridge)
{
    uint64_t boot_deadline = clock_now() + BOOT_TIMEOUT;
    struct watch watch = {0};
    for (;;) {
        watch_reset(&watch);
        fill_watch(bridge, &watch);
        if (!bridge->ready)
            watch_until(&watch, boot_deadline);
        if (watch_wait(&watch) < 0)
            return;
        log_read(&bridge->log);
        tunnel_step(&bridge->tunnel, &watch);
        bridge_network_step(&bridge->network, &watch);
        if (step(bridge) < 0)
            return;
        if (!bridge->ready && clock_now() >= boot_deadline) {
            log_explain(&bridge->log, "the guest did not start in time", &bridge->error);
            return;
        }
    }
}

/* The guest gets every tree, and may send changes only for those that are mounted writable. */
static void configure_mirror(struct bridge *bridge)
{
    const struct plan *plan = bridge->inside.plan;
    each (path, plan->monitor.mirrored) {
        bool writable = plan_mount_at(plan, *path)->flags & MOUNT_WRITABLE;
        *vec_push(&bridge->inside.arena, &bridge->mirror.trees) =
            (struct mirrored_tree){.path = *path, .sends = true, .receives = writable};
    }
    bridge->mirror.peer_retries = plan->keeper.retries_copy_back;
    if (guest_staging_folder(plan))
        bridge->mirror.staging_folder = MONITOR_STAGING;
}

static int prepare(struct bridge *bridge, setup_function *setup, monitor_starter *start_monitor)
{
    if (init_prepare(&bridge->inside, setup, &bridge->error) < 0)
        return -1;
    if (start_monitor(bridge, &bridge->error) < 0)
        return -1;
    if (bridge_network_open(&bridge->network, bridge->inside.plan, &bridge->error) < 0)
        return -1;
    configure_mirror(bridge);
    if (bridge->inside.arena.failed)
        return fail_errno(&bridge->error, "cannot list the guest's folders");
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
        .network = {.keeper = &bridge.inside.keeper, .sockets.link = &bridge.link},
        .mirror = {.link = &bridge.link, .flush = bridge_flush_link, .context = &bridge}};
    bridge.inside.plan = plan;
    bridge.inside.keeper.fd = channel;
    if (prepare(&bridge, setup, start_monitor) == 0)
        serve(&bridge);
    init_exit(&bridge.inside, bridge.error);
}
