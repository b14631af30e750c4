/* Between the link and the guest's keeper. */
#include "common/base/file.h"
#include "keeper/keeper.h"
#include "tiers/guest/mirror/mirror.h"
#include "tiers/guest/server/boot.h"
#include "tiers/guest/tunnel.h"

#include <sys/reboot.h>

struct errand {
    uint32_t id; /* 0 marks a free slot. */
    struct channel keeper;
    int file, file_number; /* The memory file that comes back, or -1. */
};

struct agent {
    struct arena arena;
    struct channel link, keeper;
    struct tunnel tunnel;
    struct mirror mirror;
    VEC(struct errand) commands;
};

static int flush_link(void *link)
{
    return channel_flush_blocking(link);
}

static int tell(struct agent *agent, uint32_t type, uint32_t id)
{
    return channel_post(&agent->link,
                        &(struct outgoing){.type = type, .data = &id, .size = sizeof id});
}

static int finish(struct agent *agent, struct errand *command, struct result result)
{
    cleanup_arena struct arena arena = {0};
    struct guest_result ended = {command->id, result};
    if (command->file >= 0)
        *vec_push(&arena, &ended.files) = carry_file(&arena, command->file, command->file_number);
    fd_close(&command->file);
    channel_close(&command->keeper);
    command->id = 0;
    tunnel_drain(&agent->tunnel, ended.id);
    return channel_post(
        &agent->link,
        &(struct outgoing){.type = LINK_ENDED, .codec = guest_result_codec, .data = &ended});
}

static int send_changes(struct agent *agent, const struct message *message)
{
    uint32_t id;
    if (message_value(message, &id, sizeof id) < 0)
        return -1;
    if (mirror_send(&agent->mirror) < 0)
        return -1;
    mirror_clear_notes(&agent->mirror);
    return tell(agent, LINK_DONE, id);
}

static void pass(struct arena *arena, struct launch *launch, struct message *fds, int fd,
                 int number)
{
    *vec_push(arena, &launch->fds) = (struct passed_fd){.number = number, .as_is = true};
    fds->fds[fds->fd_count++] = fd;
}

static int make_descriptors(struct agent *agent, struct arena *arena, struct guest_launch *wanted,
                            struct errand *command, struct message *fds)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    command->keeper.fd = ends[0];
    fds->fds[fds->fd_count++] = ends[1];
    wanted->launch.fds.count = 0;
    for (int stream = 0; stream < 3 - wanted->merged; stream++) {
        bool input = stream == STDIN_FILENO;
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        pass(arena, &wanted->launch, fds, ends[!input], stream);
        if (fd_set_nonblocking(ends[input]) < 0 ||
            tunnel_add(&agent->tunnel, command->id, stream, ends[input], !input) < 0)
            return -1;
    }
    if (wanted->merged)
        pass(arena, &wanted->launch, fds, fd_duplicate(ends[1]), STDERR_FILENO);
    each (carried, wanted->files) {
        int file = memory_file("sbx-script", carried->text, strlen(carried->text));
        pass(arena, &wanted->launch, fds, file, carried->number);
        if (file < 0 || ftruncate(file, (off_t)carried->size) < 0 ||
            fcntl(file, F_ADD_SEALS, F_SEAL_GROW) < 0)
            return -1;
        if (carried->size > strlen(carried->text)) {
            command->file = fd_duplicate(file);
            command->file_number = carried->number;
        }
    }
    return 0;
}

static struct errand *find(struct agent *agent, uint32_t id)
{
    each (command, agent->commands)
        if (command->id == id)
            return command;
    return NULL;
}

static int pass_to_keeper(struct agent *agent, struct arena *arena, struct guest_launch *wanted,
                          struct errand *command)
{
    cleanup_message struct message fds = {0};
    if (make_descriptors(agent, arena, wanted, command, &fds) < 0)
        return -1;
    return channel_send_blocking(&agent->keeper, &(struct outgoing){.type = MSG_START,
                                                                    .codec = launch_codec,
                                                                    .data = &wanted->launch,
                                                                    .fds = fds.fds,
                                                                    .fd_count = fds.fd_count});
}

static int start(struct agent *agent, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    struct guest_launch wanted = {0};
    struct result refusal = {.outcome = SBX_SETUP_FAILED, .exit_code = SBX_STATUS_FAILED};
    struct errand *command = find(agent, 0);
    if (!command)
        command = vec_push(&agent->arena, &agent->commands);
    if (message_decode(message, guest_launch_codec, &wanted, &arena) < 0 || agent->arena.failed)
        return -1;
    *command = (struct errand){.id = wanted.launch.id, .keeper.fd = -1, .file = -1};
    if (mirror_commit(&agent->mirror) < 0)
        return -1;
    bool copy_is_whole = !agent->mirror.problem.count;
    mirror_clear_notes(&agent->mirror);
    /* The bridge has been told which file is missing, and words the message. */
    if (!copy_is_whole)
        return finish(agent, command, refusal);
    if (pass_to_keeper(agent, &arena, &wanted, command) == 0)
        return tell(agent, LINK_STARTED, command->id);
    error_set_errno(&error, "cannot start the command");
    refusal.message = error_message(error);
    refusal.sandbox_ended = true;
    return finish(agent, command, refusal);
}

static int obey(struct agent *agent, const struct message *message)
{
    struct order order;
    if (message->type == LINK_START)
        return start(agent, message);
    if (message->type == LINK_FETCH)
        return send_changes(agent, message);
    if (message->type >= LINK_ENTRY)
        return mirror_receive(&agent->mirror, message);
    if (message->type >= LINK_DATA)
        return tunnel_receive(&agent->tunnel, message);
    struct errand *command =
        message_value(message, &order, sizeof order) < 0 ? NULL : find(agent, order.id);
    if (command)
        (void)channel_post(
            &command->keeper,
            &(struct outgoing){.type = message->type, .data = &order, .size = sizeof order});
    return 0;
}

static int follow(struct agent *agent, struct errand *command)
{
    while (command->id) {
        cleanup_arena struct arena arena = {0};
        cleanup_message struct message message = {0};
        struct result result = {0};
        int received = channel_receive(&command->keeper, &message);
        if (received <= 0)
            return received;
        if (message.type == MSG_VIOLATION)
            (void)channel_post(&agent->link, &(struct outgoing){.type = MSG_VIOLATION,
                                                                .data = message.body.data,
                                                                .size = message.body.length});
        else if (message_decode(&message, result_codec, &result, &arena) < 0 ||
                 finish(agent, command, result) < 0)
            return -1;
    }
    return 0;
}

static void serve(struct agent *agent)
{
    for (struct watch watch = {0};;) {
        for (int received = 1; received;) {
            cleanup_message struct message message = {0};
            received =
                channel_flush(&agent->link) < 0 ? -1 : channel_receive(&agent->link, &message);
            if (received < 0 || (received && obey(agent, &message) < 0))
                return;
        }
        watch_reset(&watch);
        watch_add(&watch, agent->link.fd, channel_events(&agent->link));
        each (command, agent->commands)
            watch_add(&watch, command->keeper.fd, POLLIN);
        tunnel_watch(&agent->tunnel, &watch);
        if (watch_wait(&watch) < 0)
            return;
        tunnel_step(&agent->tunnel, &watch);
        each (command, agent->commands)
            if (watch_got(&watch, command->keeper.fd) && follow(agent, command) < 0)
                return;
    }
}

static int start_keeper(struct agent *agent, const struct plan *plan, sbx_error **err)
{
    cleanup_message struct message ready = {0};
    int pair[2];
    pid_t pid = channel_pair(pair) < 0 ? -1 : fork();
    if (pid == 0)
        _exit(dup2(pair[1], KEEPER_CHANNEL_FD) < 0 ||
              close_range(KEEPER_CHANNEL_FD + 1, INT_MAX, 0) < 0 || keeper_main());
    if (pid < 0)
        return fail_errno(err, "cannot start the keeper");
    fd_close(&pair[1]);
    agent->keeper.fd = pair[0];
    if (channel_send_blocking(
            &agent->keeper,
            &(struct outgoing){.type = MSG_PLAN, .codec = plan_codec, .data = plan}) < 0)
        return fail_errno(err, "cannot reach the keeper");
    return expect_message(&agent->keeper, MSG_READY, "the keeper", &ready, err);
}

static int prepare(struct agent *agent, bool in_vm, sbx_error **err)
{
    cleanup_message struct message greeting = {0};
    struct link_hello hello = {0};
    struct plan plan = {0};
    if (expect_message(&agent->link, LINK_HELLO, "the host", &greeting, err) < 0)
        return -1;
    if (message_decode(&greeting, hello_codec, &hello, &agent->arena) < 0 ||
        codec_decode(plan_codec, &plan, hello.plan, hello.plan_size, &agent->arena) < 0)
        return fail_errno(err, "cannot read the plan");
    for (size_t i = 0; i < hello.mirrors; i++) {
        struct mirrored_tree tree = {arena_printf(&agent->arena, "/scratch/%zu", i), false, true};
        each (mount, plan.mounts)
            tree.sends |= equal(mount->source, tree.path) && (mount->flags & MOUNT_WRITABLE);
        *vec_push(&agent->arena, &agent->mirror.trees) = tree;
    }
    if ((in_vm && boot_vm_finish(&hello, &agent->arena, &plan, err) < 0) ||
        start_keeper(agent, &plan, err) < 0)
        return -1;
    /* The mount points that the keeper has made in the copies are no command's work. */
    if (mirror_adopt(&agent->mirror) < 0)
        return fail(err, EIO, "cannot look at the scratch drive");
    return channel_post(&agent->link, &(struct outgoing){.type = MSG_READY}) < 0
               ? fail_errno(err, "cannot reach the host")
               : 0;
}

int main(int argc, char **argv)
{
    static struct agent agent = {.link = {.bulk = true},
                                 .tunnel = {.link = &agent.link},
                                 .mirror = {.in_guest = true,
                                            .peer_retries = true,
                                            .staging_folder = "/scratch",
                                            .link = &agent.link,
                                            .flush = flush_link,
                                            .context = &agent.link}};
    sbx_error *error = NULL;
    const char *kind = argv[argc - 1];
    bool in_vm = !equal(kind, "stdio");
    /* It mounts over the root, so it must be sure that the machine is its own. */
    if (getpid() != 1)
        return SBX_STATUS_FAILED;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    agent.link.fd = in_vm ? boot_vm(kind, &error) : boot_gvisor(&error);
    if (agent.link.fd >= 0 && prepare(&agent, in_vm, &error) == 0)
        serve(&agent);
    if (error && send_last_failure(&agent.link, error) < 0)
        fprintf(stderr, "%s\n", error_message(error));
    /* If it just ended, the kernel's panic would bury those words. */
    if (in_vm && tcdrain(STDERR_FILENO) == 0)
        reboot(RB_AUTOBOOT);
    return SBX_STATUS_FAILED;
}
