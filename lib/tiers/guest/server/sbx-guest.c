/* Between the link and the guest's keeper. */
#include "common/base/file.h"
#include "keeper/keeper.h"
#include "relay/relay.h"
#include "tiers/guest/guest_kernel.h"
#include "tiers/guest/mirror/mirror.h"
#include "tiers/guest/tunnel.h"

struct guest_command {
    uint32_t id; /* 0 marks a free slot. */
    struct channel keeper;
    int file, file_number; /* The memory file that comes back, or -1. */
};

struct guest_server {
    const struct guest_kernel *kernel;
    struct arena arena;
    struct channel link, keeper;
    struct tunnel tunnel;
    struct mirror mirror;
    VEC(struct guest_command) commands;
};

static int flush_link(void *link)
{
    return channel_flush_blocking(link);
}

static int post_id(struct guest_server *server, uint32_t type, uint32_t id)
{
    return channel_post(&server->link,
                        &(struct outgoing){.type = type, .data = &id, .size = sizeof id});
}

static int finish(struct guest_server *server, struct guest_command *command, struct result result)
{
    cleanup_arena struct arena arena = {0};
    struct guest_result ended = {command->id, result};
    if (command->file >= 0)
        *vec_push(&arena, &ended.files) =
            script_file_read(&arena, command->file, command->file_number);
    fd_close(&command->file);
    channel_close(&command->keeper);
    command->id = 0;
    tunnel_drain(&server->tunnel, ended.id);
    return channel_post(
        &server->link,
        &(struct outgoing){.type = LINK_ENDED, .codec = guest_result_codec, .data = &ended});
}

static int send_changes(struct guest_server *server, const struct message *message)
{
    uint32_t id;
    if (message_value(message, &id, sizeof id) < 0)
        return -1;
    if (mirror_send(&server->mirror) < 0)
        return -1;
    mirror_clear_notes(&server->mirror);
    return post_id(server, LINK_DONE, id);
}

static void pass(struct arena *arena, struct launch *launch, struct message *fds, int fd,
                 int number)
{
    *vec_push(arena, &launch->fds) = (struct passed_fd){.number = number, .as_is = true};
    fds->fds[fds->fd_count++] = fd;
}

static int make_descriptors(struct guest_server *server, struct arena *arena,
                            struct guest_launch *wanted, struct guest_command *command,
                            struct message *fds)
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
            tunnel_add(&server->tunnel, command->id, stream, ends[input], !input) < 0)
            return -1;
    }
    if (wanted->merged)
        pass(arena, &wanted->launch, fds, fd_duplicate(ends[1]), STDERR_FILENO);
    each (script, wanted->files) {
        int file = memory_file("sbx-script", script->text, strlen(script->text));
        pass(arena, &wanted->launch, fds, file, script->number);
        if (file < 0 || ftruncate(file, (off_t)script->size) < 0 ||
            fcntl(file, F_ADD_SEALS, F_SEAL_GROW) < 0)
            return -1;
        if (script->size > strlen(script->text)) {
            command->file = fd_duplicate(file);
            command->file_number = script->number;
        }
    }
    return 0;
}

static struct guest_command *find(struct guest_server *server, uint32_t id)
{
    each (command, server->commands)
        if (command->id == id)
            return command;
    return NULL;
}

static int pass_to_keeper(struct guest_server *server, struct arena *arena,
                          struct guest_launch *wanted, struct guest_command *command)
{
    cleanup_message struct message fds = {0};
    if (make_descriptors(server, arena, wanted, command, &fds) < 0)
        return -1;
    return channel_send_blocking(&server->keeper, &(struct outgoing){.type = MSG_START,
                                                                     .codec = launch_codec,
                                                                     .data = &wanted->launch,
                                                                     .fds = fds.fds,
                                                                     .fd_count = fds.fd_count});
}

static int start(struct guest_server *server, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    struct guest_launch wanted = {0};
    struct result refusal = {.outcome = SBX_SETUP_FAILED, .exit_code = SBX_STATUS_FAILED};
    struct guest_command *command = find(server, 0);
    if (!command)
        command = vec_push(&server->arena, &server->commands);
    if (message_decode(message, guest_launch_codec, &wanted, &arena) < 0 || server->arena.failed)
        return -1;
    *command = (struct guest_command){.id = wanted.launch.id, .keeper.fd = -1, .file = -1};
    if (mirror_commit(&server->mirror) < 0)
        return -1;
    bool copy_is_whole = !server->mirror.problem.count;
    mirror_clear_notes(&server->mirror);
    /* The bridge has been told which file is missing, and words the message. */
    if (!copy_is_whole)
        return finish(server, command, refusal);
    if (pass_to_keeper(server, &arena, &wanted, command) == 0)
        return post_id(server, LINK_STARTED, command->id);
    error_set_errno(&error, "cannot start the command");
    refusal.message = error_message(error);
    refusal.sandbox_ended = true;
    return finish(server, command, refusal);
}

static int handle_message(struct guest_server *server, const struct message *message)
{
    struct order order;
    if (message->type == LINK_START)
        return start(server, message);
    if (message->type == LINK_FETCH)
        return send_changes(server, message);
    if (message->type >= LINK_ENTRY)
        return mirror_receive(&server->mirror, message);
    if (message->type >= LINK_DATA)
        return tunnel_receive(&server->tunnel, message);
    struct guest_command *command =
        message_value(message, &order, sizeof order) < 0 ? NULL : find(server, order.id);
    if (command)
        (void)channel_post(
            &command->keeper,
            &(struct outgoing){.type = message->type, .data = &order, .size = sizeof order});
    return 0;
}

static int read_keeper(struct guest_server *server, struct guest_command *command)
{
    while (command->id) {
        cleanup_arena struct arena arena = {0};
        cleanup_message struct message message = {0};
        struct result result = {0};
        int received = channel_receive(&command->keeper, &message);
        if (received <= 0)
            return received;
        if (message.type == MSG_VIOLATION)
            (void)channel_post(&server->link, &(struct outgoing){.type = MSG_VIOLATION,
                                                                 .data = message.body.data,
                                                                 .size = message.body.length});
        else if (message_decode(&message, result_codec, &result, &arena) < 0 ||
                 finish(server, command, result) < 0)
            return -1;
    }
    return 0;
}

static void serve(struct guest_server *server)
{
    for (struct watch watch = {0};;) {
        for (int received = 1; received;) {
            cleanup_message struct message message = {0};
            received =
                channel_flush(&server->link) < 0 ? -1 : channel_receive(&server->link, &message);
            if (received < 0 || (received && handle_message(server, &message) < 0))
                return;
        }
        watch_reset(&watch);
        watch_add(&watch, server->link.fd, channel_events(&server->link));
        each (command, server->commands)
            watch_add(&watch, command->keeper.fd, POLLIN);
        tunnel_watch(&server->tunnel, &watch);
        if (watch_wait(&watch) < 0)
            return;
        tunnel_step(&server->tunnel, &watch);
        each (command, server->commands)
            if (watch_got(&watch, command->keeper.fd) && read_keeper(server, command) < 0)
                return;
    }
}

static int start_keeper(struct guest_server *server, const struct plan *plan, sbx_error **err)
{
    cleanup_message struct message ready = {0};
    int pair[2];
    pid_t pid = channel_pair(pair) < 0 ? -1 : fork();
    if (pid == 0)
        _exit(dup2(pair[1], KEEPER_CHANNEL_FD) < 0 ||
              close_range(KEEPER_CHANNEL_FD + 1, INT_MAX, 0) < 0 ||
              keeper_main(server->kernel->find_tier));
    if (pid < 0)
        return fail_errno(err, "cannot start the keeper");
    fd_close(&pair[1]);
    server->keeper.fd = pair[0];
    if (channel_send_blocking(
            &server->keeper,
            &(struct outgoing){.type = MSG_PLAN, .codec = plan_codec, .data = plan}) < 0)
        return fail_errno(err, "cannot reach the keeper");
    return expect_message(&server->keeper, MSG_READY, "the keeper", &ready, err);
}

static int prepare(struct guest_server *server, sbx_error **err)
{
    cleanup_message struct message greeting = {0};
    struct link_hello hello = {0};
    struct plan plan = {0};
    if (expect_message(&server->link, LINK_HELLO, "the host", &greeting, err) < 0)
        return -1;
    if (message_decode(&greeting, hello_codec, &hello, &server->arena) < 0 ||
        codec_decode(plan_codec, &plan, hello.plan, hello.plan_size, &server->arena) < 0)
        return fail_errno(err, "cannot read the plan");
    for (size_t i = 0; i < hello.mirrors; i++) {
        struct mirrored_tree tree = {arena_printf(&server->arena, "/scratch/%zu", i), false, true};
        each (mount, plan.mounts)
            tree.sends |= equal(mount->source, tree.path) && (mount->flags & MOUNT_WRITABLE);
        *vec_push(&server->arena, &server->mirror.trees) = tree;
    }
    if ((server->kernel->complete_plan &&
         server->kernel->complete_plan(&hello, &server->arena, &plan, err) < 0) ||
        start_keeper(server, &plan, err) < 0)
        return -1;
    /* The mount points that the keeper has made in the copies are no command's work. */
    if (mirror_adopt(&server->mirror) < 0)
        return fail(err, EIO, "cannot look at the scratch drive");
    return channel_post(&server->link, &(struct outgoing){.type = MSG_READY}) < 0
               ? fail_errno(err, "cannot reach the host")
               : 0;
}

int main(int argc, char **argv)
{
    static struct guest_server server = {.link = {.bulk = true},
                                         .tunnel = {.link = &server.link},
                                         .mirror = {.in_guest = true,
                                                    .peer_retries = true,
                                                    .staging_folder = "/scratch",
                                                    .link = &server.link,
                                                    .flush = flush_link,
                                                    .context = &server.link}};
    sbx_error *error = NULL;
    if (equal(argv[0], RELAY_NAME))
        relay_main();
    server.kernel = guest_kernel_find(argv[argc - 1]);
    /* It mounts over the root, so it must be sure that the machine is its own. */
    if (getpid() != 1 || !server.kernel)
        return SBX_STATUS_FAILED;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    server.link.fd = server.kernel->boot(&error);
    if (server.link.fd >= 0 && prepare(&server, &error) == 0)
        serve(&server);
    if (error && send_last_failure(&server.link, error) < 0)
        fprintf(stderr, "%s\n", error_message(error));
    if (server.kernel->shut_down)
        server.kernel->shut_down();
    return SBX_STATUS_FAILED;
}
