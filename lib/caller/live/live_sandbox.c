/* Gives a sandbox or a pool its name, serves it, and ends it. */
#include "caller/live/live.h"
#include "caller/run/start.h"
#include "common/base/random.h"
#include "common/base/watch.h"

#include <sys/epoll.h>

enum { NUMBERED_NAMES_MAX = 1000 };

static int watch_readable(const sbx_live *live, int fd, sbx_error **err)
{
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(live->events, EPOLL_CTL_ADD, fd, &readable) < 0)
        return fail_errno(err, "cannot watch the sandbox %s", live->name);
    return 0;
}

static int take_name(sbx_live *live, const char *name)
{
    live->name = name;
    if (live->arena.failed)
        return fail_with(ENOMEM);
    live->listener = live_listen(name);
    return live->listener < 0 ? -1 : 0;
}

static int take_exact_name(sbx_live *live, const char *name, sbx_error **err)
{
    if (live_name_check(name, err) < 0)
        return -1;
    if (take_name(live, name) == 0)
        return 0;
    if (errno == EADDRINUSE)
        return fail(err, EEXIST,
                    "a live sandbox is named %s already (give another --name, or run sbx-ctl stop "
                    "%s)",
                    name, name);
    return fail_errno(err, "cannot make the socket of the sandbox %s", name);
}

/* --name is a label for the audit log too, so any text will do, and many runs may share it. */
static int take_similar_name(sbx_live *live, const char *label, const char *kind, sbx_error **err)
{
    enum { ROOM_FOR_NUMBER = 5 };
    char token[7];
    if (random_token(token, sizeof token) < 0)
        return fail_errno(err, "cannot make up a name");
    if (!label || !live_name_is_valid(label))
        label = arena_printf(&live->arena, "%s-%s", kind, token);
    int result = take_name(live, label);
    for (int number = 2; number < NUMBERED_NAMES_MAX; number++) {
        if (result == 0 || errno != EADDRINUSE)
            break;
        result = take_name(live, arena_printf(&live->arena, "%.*s-%d",
                                              LIVE_NAME_MAX - ROOM_FOR_NUMBER, label, number));
    }
    if (result < 0)
        return fail_errno(err, "cannot make the socket of the sandbox %s", live->name);
    return 0;
}

static int choose_name(sbx_live *live, const char *kind, sbx_error **err)
{
    const char *name = arena_copy(&live->arena, sbx_policy_get(live->policy, "name"));
    if (name && equal(sbx_policy_get(live->policy, "detach"), "true"))
        return take_exact_name(live, name, err);
    return take_similar_name(live, name, kind, err);
}

/* The name comes first, so that a second sandbox of that name touches nothing of the first. */
static int open_live(sbx_live *live, const sbx_policy *policy, bool is_server, sbx_error **err)
{
    live->policy = policy_copy(policy, err);
    if (!live->policy)
        return -1;
    if (choose_name(live, is_server ? "mcp" : "sbx", err) < 0)
        return -1;
    if (pool_create(policy, &live->pool, NULL, err) < 0)
        return -1;
    /* With a bad proxy, no host can ever be allowed. */
    if (pool_check_proxy(live->pool, NULL) == 0)
        live->pool->resolved.readiness = READY_SESSIONS;
    live->pool->links = links_new(live->name, is_server);
    if (!live->pool->links)
        return fail_errno(err, "cannot watch the sandbox %s", live->name);
    live->events = epoll_create1(EPOLL_CLOEXEC);
    if (live->events < 0)
        return fail_errno(err, "cannot watch the sandbox %s", live->name);
    if (watch_readable(live, live->listener, err) < 0)
        return -1;
    return watch_readable(live, live->pool->links->events, err);
}

static sbx_live *live_new(sbx_error **err)
{
    sbx_live *live = malloc(sizeof *live);
    if (!live) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    *live = (sbx_live){.listener = -1, .events = -1, .started = time(NULL)};
    return live;
}

static int open_session(sbx_live *live, const sbx_policy *policy, sbx_error **err)
{
    if (open_live(live, policy, false, err) < 0)
        return -1;
    live->session = sbx_session_open(live->pool, err);
    if (!live->session)
        return -1;
    return watch_readable(live, sbx_session_fd(live->session), err);
}

static int open_named_run(sbx_live *live, const sbx_policy *policy, sbx_error **err)
{
    cleanup_message struct message ready = {0};
    if (open_live(live, policy, false, err) < 0)
        return -1;
    live->sandbox = sandbox_create(live->pool, USE_AS_NAMED_RUN, NULL, err);
    if (!live->sandbox)
        return -1;
    return expect_message(&live->sandbox->keeper.channel, MSG_READY, "the sandbox's keeper", &ready,
                          err);
}

static int start_main(sbx_live *live, const sbx_policy *policy, const sbx_command *command,
                      sbx_process **out, sbx_error **err)
{
    if (open_named_run(live, policy, err) < 0) {
        start_record_failure(live->pool, command, err);
        return -1;
    }
    sbx_process *process = start_in_session(live->sandbox, command, err);
    if (!process)
        return -1;
    process->is_main = true;
    live->command = links_label(&live->arena, &process->command.argv);
    while (!sbx_process_step(process) && !process->has_started)
        fd_ready(sbx_process_fd(process), POLLIN, NEVER);
    *out = process;
    return 0;
}

sbx_live *sbx_live_start(const sbx_policy *policy, const sbx_command *command,
                         sbx_process **process, sbx_error **err)
{
    sbx_live *live = live_new(err);
    if (!live)
        return NULL;
    int result;
    if (command)
        result = start_main(live, policy, command, process, err);
    else
        result = open_session(live, policy, err);
    if (result == 0)
        return live;
    sbx_live_close(live);
    return NULL;
}

static int open_server(sbx_live *live, const sbx_policy *policy, unsigned flags, sbx_error **err)
{
    if (equal(sbx_policy_get(policy, "detach"), "true"))
        return fail(err, EINVAL, "a server cannot honour --detach (drop it)");
    if (open_live(live, policy, true, err) < 0)
        return -1;
    enum readiness *readiness = &live->pool->resolved.readiness;
    if ((flags & SBX_SERVE_LASTING) && *readiness != READY_NONE)
        *readiness = READY_ALL;
    return pool_complete(live->pool, err);
}

sbx_live *sbx_live_serve(const sbx_policy *policy, unsigned flags, sbx_error **err)
{
    sbx_live *live = live_new(err);
    if (!live)
        return NULL;
    if (open_server(live, policy, flags, err) == 0)
        return live;
    sbx_live_close(live);
    return NULL;
}

const char *sbx_live_name(const sbx_live *live)
{
    return live->name;
}

sbx_pool *sbx_live_pool(const sbx_live *live)
{
    return live->pool;
}

const sbx_policy *sbx_live_policy(const sbx_live *live)
{
    return live->policy;
}

int sbx_live_fd(const sbx_live *live)
{
    return live->events;
}

bool sbx_live_step(sbx_live *live)
{
    questions_step(live);
    clients_step(live);
    if (live->session && sbx_session_step(live->session) != SBX_SESSION_OPEN)
        live->is_stopping = true;
    return !live->is_stopping;
}

int sbx_live_answer(sbx_live *live, uint64_t number, bool allow, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf said = {0};
    struct question *question = questions_find(live, number);
    if (!question)
        return 0;
    if (!allow) {
        question_refuse(live, question);
        return 0;
    }
    strings words = {0};
    strings_add(&arena, &words, "allow-host");
    strings_add(&arena, &words, question->host);
    if (arena.failed)
        return fail_memory(err);
    return grant(live, &words, false, "question", &said, err);
}

static const char *end_session(sbx_session *session)
{
    if (!session)
        return NULL;
    sbx_session_end(session);
    while (sbx_session_step(session) != SBX_SESSION_CLOSED)
        fd_ready(sbx_session_fd(session), POLLIN, NEVER);
    return sbx_session_failure(session);
}

/* Whoever waits in sbx_stop hears last, when the name and the workspace are free again. */
void sbx_live_close(sbx_live *live)
{
    if (!live)
        return;
    clients_end_commands(live);
    const char *failure = arena_copy(&live->arena, end_session(live->session));
    sbx_session_close(live->session);
    sandbox_release(live->sandbox);
    if (live->pool && live->pool->links)
        links_close(live->pool->links);
    added_pools_free(live);
    sbx_pool_free(live->pool);
    fd_close(&live->listener);
    clients_close(live, failure);
    fd_close(&live->events);
    questions_free(&live->questions);
    sbx_policy_free(live->policy);
    arena_free(&live->arena);
    free(live);
}
