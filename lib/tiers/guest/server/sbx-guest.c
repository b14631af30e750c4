/*
 * The guest server: process 1 of a guest kernel. It starts a keeper there, and passes commands,
 * streams, files and connections between that keeper's sandbox and the link.
 */
#include "common/base/clock.h"
#include "common/base/file.h"
#include "keeper/keeper.h"
#include "relay/relay.h"
#include "tiers/guest/guest_kernel.h"
#include "tiers/guest/mirror/mirror.h"
#include "tiers/guest/server/server_network.h"
#include "tiers/guest/tunnel.h"

#include <sys/resource.h>

struct guest_command {
    uint32_t id; /* 0 marks a free slot. */
    struct channel keeper;
    int file;        /* The memory file that goes back to the host, or -1. */
    int file_number; /* Its descriptor in the command. */
};

struct guest_server {
    struct arena arena;
    struct channel link, keeper;
    struct tunnel tunnel;
    struct mirror mirror;
    struct server_network network;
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

static void pass_violation(struct guest_server *server, const struct message *message)
{
    struct outgoing copy = {
        .type = MSG_VIOLATION, .data = message->body.data, .size = message->body.length};
    (void)channel_post(&server->link, &copy);
}

/* A keeper with a listener tells of each connect, for the host to judge. */
static void pass_connects(struct guest_server *server)
{
    while (server->keeper.fd >= 0) {
        cleanup_message struct message message = {0};
        int received = channel_receive(&server->keeper, &message);
        if (received == 0)
            return;
        if (received < 0)
            channel_close(&server->keeper);
        else if (message.type == MSG_VIOLATION)
            pass_violation(server, &message);
    }
}

/* Sends the command's last output and its result, and frees its slot. */
static int finish(struct guest_server *server, struct guest_command *command, struct result result)
{
    cleanup_arena struct arena arena = {0};
    struct guest_result ended = {.id = command->id, .result = result};
    if (command->file >= 0)
        *vec_push(&arena, &ended.files) =
            script_file_read(&arena, command->file, command->file_number);
    fd_close(&command->file);
    channel_close(&command->keeper);
    command->id = 0;
    tunnel_drain(&server->tunnel, ended.id);
    pass_connects(server);
    server_network_catch_up(&server->network);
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

static void attach(struct message *fds, int fd)
{
    fds->fds[fds->fd_count] = fd;
    fds->fd_count++;
}

/* The command is to have `fd` as its descriptor `number`. */
static void pass(struct arena *arena, struct launch *launch, struct message *fds, int fd,
                 int number)
{
    *vec_push(arena, &launch->fds) = (struct passed_fd){.number = number, .as_is = true};
    attach(fds, fd);
}

/* Joins one standard stream to the tunnel through a pipe. Returns the command's end, or -1. */
static int open_stream(struct guest_server *server, uint32_t id, int stream)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    bool is_output = stream != STDIN_FILENO;
    cleanup_fd int reader = ends[0];
    cleanup_fd int writer = ends[1];
    int *servers_end = &writer;
    int *commands_end = &reader;
    if (is_output) {
        servers_end = &reader;
        commands_end = &writer;
    }
    if (fd_set_nonblocking(*servers_end) < 0)
        return -1;
    if (tunnel_add(&server->tunnel, id, stream, fd_take(servers_end), is_output) < 0)
        return -1;
    return fd_take(commands_end);
}

static int pass_streams(struct guest_server *server, struct arena *arena,
                        struct guest_launch *wanted, struct message *fds)
{
    int fd = -1;
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++) {
        if (stream == STDERR_FILENO && wanted->merged)
            fd = fd_duplicate(fd);
        else
            fd = open_stream(server, wanted->launch.id, stream);
        if (fd < 0)
            return -1;
        pass(arena, &wanted->launch, fds, fd, stream);
    }
    return 0;
}

/* Returns a memory file like the one that the host has, or -1. */
static int open_script_file(const struct script_file *script)
{
    cleanup_fd int file = memory_file("sbx-script", script->text, strlen(script->text));
    if (file < 0)
        return -1;
    if (ftruncate(file, (off_t)script->size) < 0)
        return -1;
    if (fcntl(file, F_ADD_SEALS, F_SEAL_GROW) < 0)
        return -1;
    return fd_take(&file);
}

static int pass_script_files(struct guest_command *command, struct arena *arena,
                             struct guest_launch *wanted, struct message *fds)
{
    each (script, wanted->files) {
        int file = open_script_file(script);
        if (file < 0)
            return -1;
        pass(arena, &wanted->launch, fds, file, script->number);
        /* The file with spare room is the one that the command writes its answer to. */
        if (script->size > strlen(script->text)) {
            command->file = fd_duplicate(file);
            command->file_number = script->number;
        }
    }
    return 0;
}

/* The id 0 finds a free slot. */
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
    int ends[2];
    if (channel_pair(ends) < 0)
        return -1;
    command->keeper.fd = ends[0];
    attach(&fds, ends[1]);
    /* The list that came with the command describes the host's descriptors. */
    wanted->launch.fds.count = 0;
    if (pass_streams(server, arena, wanted, &fds) < 0)
        return -1;
    if (pass_script_files(command, arena, wanted, &fds) < 0)
        return -1;
    struct outgoing request = {.type = MSG_START,
                               .codec = launch_codec,
                               .data = &wanted->launch,
                               .fds = fds.fds,
                               .fd_count = fds.fd_count};
    return channel_send_blocking(&server->keeper, &request);
}

static int start_command(struct guest_server *server, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    cleanup_error sbx_error *error = NULL;
    struct guest_launch wanted = {0};
    struct result refusal = {.outcome = SBX_SETUP_FAILED, .exit_code = SBX_STATUS_FAILED};
    struct guest_command *command = find(server, 0);
    if (!command)
        command = vec_push(&server->arena, &server->commands);
    if (server->arena.failed)
        return -1;
    if (message_decode(message, guest_launch_codec, &wanted, &arena) < 0)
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

static void pass_order(struct guest_server *server, const struct message *message)
{
    struct order order;
    if (message_value(message, &order, sizeof order) < 0)
        return;
    struct guest_command *command = find(server, order.id);
    if (!command)
        return;
    struct outgoing copy = {.type = message->type, .data = &order, .size = sizeof order};
    (void)channel_post(&command->keeper, &copy);
}

static int handle_message(struct guest_server *server, const struct message *message)
{
    if (link_is_about_network(message->type))
        return server_network_receive(&server->network, message);
    switch (message->type) {
    case LINK_START:
        return start_command(server, message);
    case LINK_FETCH:
        return send_changes(server, message);
    case LINK_DATA:
    case LINK_CREDIT:
    case LINK_CLOSE:
        return tunnel_receive(&server->tunnel, message);
    case LINK_ENTRY:
    case LINK_CONTENT:
    case LINK_HOLE:
    case LINK_PROBLEM:
    case LINK_REFUSED:
    case LINK_CONFLICT:
        return mirror_receive(&server->mirror, message);
    default:
        pass_order(server, message);
        return 0;
    }
}

/* Handles the host's messages that have arrived, without waiting for more. */
static int read_link(struct guest_server *server)
{
    for (;;) {
        cleanup_message struct message message = {0};
        int received = channel_flush_and_receive(&server->link, &message);
        if (received <= 0)
            return received;
        if (handle_message(server, &message) < 0)
            return -1;
    }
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
        if (message.type == MSG_VIOLATION) {
            pass_violation(server, &message);
            continue;
        }
        if (message_decode(&message, result_codec, &result, &arena) < 0)
            return -1;
        if (finish(server, command, result) < 0)
            return -1;
    }
    return 0;
}

static void serve(struct guest_server *server)
{
    struct watch watch = {0};
    for (;;) {
        if (read_link(server) < 0)
            return;
        watch_reset(&watch);
        watch_add(&watch, server->link.fd, channel_events(&server->link));
        each (command, server->commands)
            watch_add(&watch, command->keeper.fd, POLLIN);
        watch_add(&watch, server->keeper.fd, POLLIN);
        tunnel_watch(&server->tunnel, &watch);
        server_network_watch(&server->network, &watch);
        if (watch_wait(&watch) < 0)
            return;
        tunnel_step(&server->tunnel, &watch);
        server_network_step(&server->network, &watch);
        if (watch_got(&watch, server->keeper.fd))
            pass_connects(server);
        each (command, server->commands) {
            if (!watch_got(&watch, command->keeper.fd))
                continue;
            if (read_keeper(server, command) < 0)
                return;
        }
    }
}

static _Noreturn void become_keeper(const struct guest_kernel *kernel, int channel)
{
    if (dup2(channel, KEEPER_CHANNEL_FD) < 0)
        _exit(EXIT_FAILURE);
    if (close_range(KEEPER_CHANNEL_FD + 1, INT_MAX, 0) < 0)
        _exit(EXIT_FAILURE);
    _exit(keeper_main(kernel->find_tier));
}

static int start_keeper(struct guest_server *server, const struct guest_kernel *kernel,
                        const struct plan *plan, sbx_error **err)
{
    cleanup_message struct message ready = {0};
    int pair[2];
    if (channel_pair(pair) < 0)
        return fail_errno(err, "cannot start the keeper");
    pid_t pid = fork();
    if (pid == 0)
        become_keeper(kernel, pair[1]);
    if (pid < 0)
        return fail_errno(err, "cannot start the keeper");
    fd_close(&pair[1]);
    server->keeper.fd = pair[0];
    struct outgoing request = {.type = MSG_PLAN, .codec = plan_codec, .data = plan};
    if (channel_send_blocking(&server->keeper, &request) < 0)
        return fail_errno(err, "cannot reach the keeper");
    return expect_message(&server->keeper, MSG_READY, "the keeper", &ready, err);
}

static bool is_mounted_writable(const struct plan *plan, const char *source)
{
    each (mount, plan->mounts)
        if (equal(mount->source, source) && (mount->flags & MOUNT_WRITABLE))
            return true;
    return false;
}

/* The guest's copy of each tree lies on the scratch drive, under the tree's number. */
static void add_trees(struct guest_server *server, const struct plan *plan, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const char *path = arena_printf(&server->arena, "/scratch/%zu", i);
        *vec_push(&server->arena, &server->mirror.trees) = (struct mirrored_tree){
            .path = path, .sends = is_mounted_writable(plan, path), .receives = true};
    }
}

/* Each connection takes one. The keeper has started already, so commands do not inherit this. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        (void)setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static int prepare(struct guest_server *server, const struct guest_kernel *kernel, sbx_error **err)
{
    cleanup_message struct message greeting = {0};
    struct link_hello hello = {0};
    struct plan plan = {0};
    uint64_t now = clock_now();
    struct outgoing booted = {.type = LINK_BOOTED, .data = &now, .size = sizeof now};
    if (channel_send_blocking(&server->link, &booted) < 0)
        return fail_errno(err, "cannot reach the host");
    if (expect_message(&server->link, LINK_HELLO, "the host", &greeting, err) < 0)
        return -1;
    if (message_decode(&greeting, hello_codec, &hello, &server->arena) < 0)
        return fail_errno(err, "cannot read the plan");
    if (codec_decode(plan_codec, &plan, hello.plan, hello.plan_size, &server->arena) < 0)
        return fail_errno(err, "cannot read the plan");
    add_trees(server, &plan, hello.mirrors);
    if (kernel->complete_plan) {
        if (kernel->complete_plan(&hello, &server->arena, &plan, err) < 0)
            return -1;
    }
    if (server_network_open(&server->network, &plan, err) < 0)
        return -1;
    if (start_keeper(server, kernel, &plan, err) < 0)
        return -1;
    allow_more_descriptors();
    /* The mount points that the keeper has made in the copies are no command's work. */
    if (mirror_adopt(&server->mirror) < 0)
        return fail(err, EIO, "cannot look at the scratch drive");
    if (channel_post(&server->link, &(struct outgoing){.type = MSG_READY}) < 0)
        return fail_errno(err, "cannot reach the host");
    return 0;
}

static void boot_and_serve(struct guest_server *server, const struct guest_kernel *kernel,
                           sbx_error **err)
{
    server->link.write_max = kernel->write_max;
    server->link.fd = kernel->boot(err);
    if (server->link.fd < 0)
        return;
    if (prepare(server, kernel, err) < 0)
        return;
    serve(server);
}

int main(int argc, char **argv)
{
    static struct guest_server server = {.link = {.bulk = true},
                                         .tunnel = {.link = &server.link},
                                         .network = {.sockets.link = &server.link, .resolver = -1},
                                         .mirror = {.peer_retries = true,
                                                    .staging_folder = "/scratch",
                                                    .link = &server.link,
                                                    .flush = flush_link,
                                                    .context = &server.link}};
    sbx_error *error = NULL;
    if (equal(argv[0], RELAY_NAME))
        relay_main();
    const struct guest_kernel *kernel = guest_kernel_find(argv[argc - 1]);
    /* It mounts over the root, so it must be sure that the machine is its own. */
    if (getpid() != 1 || !kernel)
        return SBX_STATUS_FAILED;
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_IGN);
    server.mirror.rules = mirror_guest_rules;
    boot_and_serve(&server, kernel, &error);
    if (error && send_last_failure(&server.link, error) < 0)
        fprintf(stderr, "%s\n", error_message(error));
    if (kernel->shut_down)
        kernel->shut_down();
    return SBX_STATUS_FAILED;
}
