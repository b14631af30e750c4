/* Opens and closes sessions, which are sandboxes that outlive their commands. */
#include "caller/run/spares.h"
#include "caller/run/start.h"
#include "common/base/watch.h"
#include "common/base/worker.h"

#include <sys/epoll.h>

enum session_stage {
    STAGE_PLANNING, /* The worker makes the plan and starts the keeper. */
    STAGE_BOOTING,  /* The keeper has not said yet that the sandbox is ready. */
    STAGE_OPEN,
    STAGE_FETCHING, /* A VM copies back what its background processes wrote. */
    STAGE_ENDING,   /* The keeper has been told to end it. */
    STAGE_CLEANING, /* The worker records a cow workspace's changes and removes scratch files. */
    STAGE_CLOSED
};

struct sbx_session {
    enum session_stage stage;
    bool unwanted; /* It was told to end while it was being planned. */
    bool has_run;  /* A command has been started in it. */
    uint64_t port_uses;
    sbx_process *fetcher; /* The command that makes a VM copy back, while it runs. */
    int events;           /* The epoll descriptor that the caller polls. */
    int watched;          /* What `events` waits for besides the worker, or -1. */

    /* While the worker is busy, only the worker may touch what follows. */
    struct worker worker;
    sbx_pool *pool;
    struct sandbox *sandbox;
    sbx_error *failure;
};

static void stop_watching(sbx_session *session)
{
    if (session->watched >= 0)
        (void)epoll_ctl(session->events, EPOLL_CTL_DEL, session->watched, NULL);
    session->watched = -1;
}

static int watch(sbx_session *session, int fd)
{
    struct epoll_event readable = {.events = EPOLLIN};
    if (epoll_ctl(session->events, EPOLL_CTL_ADD, fd, &readable) < 0)
        return -1;
    session->watched = fd;
    return 0;
}

static void create_sandbox(void *argument)
{
    sbx_session *session = argument;
    spares_drop_stale(session->pool);
    session->sandbox = sandbox_create(session->pool, USE_AS_SESSION, NULL, &session->failure);
}

static void clean_up(void *argument)
{
    sbx_session *session = argument;
    cleanup_arena struct arena arena = {0};
    struct result result = {0};
    sandbox_dismiss(session->sandbox, &(struct step_report){NULL, &arena, &result});
    if (result.exit_code != 0 && result.notes.count)
        error_set(&session->failure, EIO, "%s", result.notes.items[0]);
}

static void begin_cleaning(sbx_session *session)
{
    stop_watching(session);
    session->stage = STAGE_CLEANING;
    worker_start(&session->worker, session->events, clean_up, session);
}

static void begin_ending(sbx_session *session)
{
    int keeper = session->sandbox->keeper.pidfd;
    stop_watching(session);
    sandbox_hang_up(session->sandbox);
    session->stage = STAGE_ENDING;
    /* Where the keeper's end cannot be watched for, the worker waits for it. */
    if (keeper < 0 || watch(session, keeper) < 0)
        begin_cleaning(session);
}

/* A VM works on copies of the host's files, which a background process may have changed. */
static bool may_hold_changes(const sbx_session *session)
{
    if (!session->has_run)
        return false;
    if (!resolved_tier(&session->pool->resolved)->copies_files)
        return false;
    return sbx_pool_traits(session->pool) & (SBX_WRITES_HOST | SBX_KEEPS_CHANGES);
}

static void take_fetched(sbx_session *session, const sbx_report *report)
{
    const char *problem = sbx_report_note(report, 0);
    if (sbx_report_message(report))
        error_set(&session->failure, EIO, "the VM's last changes may be missing: %s",
                  sbx_report_message(report));
    else if (problem)
        error_set(&session->failure, EIO, "%s", problem);
    begin_ending(session);
    sbx_process_free(session->fetcher);
    session->fetcher = NULL;
}

/* A VM's changes reach the host when a command ends, so a last one is run that does nothing. */
static void begin_closing(sbx_session *session)
{
    if (!may_hold_changes(session) || !sbx_session_alive(session)) {
        begin_ending(session);
        return;
    }
    session->fetcher = start_empty_command(session->sandbox, &session->failure);
    if (!session->fetcher) {
        error_prefix(&session->failure, "the VM's last changes may be missing");
        begin_ending(session);
        return;
    }
    stop_watching(session);
    session->stage = STAGE_FETCHING;
    if (watch(session, sbx_process_fd(session->fetcher)) < 0)
        take_fetched(session, sbx_process_wait(session->fetcher));
}

static void begin_booting(sbx_session *session)
{
    if (!session->sandbox) {
        session->stage = STAGE_CLOSED;
        return;
    }
    session->stage = STAGE_BOOTING;
    if (session->unwanted) {
        begin_ending(session);
    } else if (watch(session, session->sandbox->keeper.channel.fd) < 0) {
        error_set_errno(&session->failure, "cannot watch the session");
        begin_ending(session);
    }
}

/* The keeper says once that the sandbox is ready. Anything but news of its ports ends it. */
static void hear_keeper(sbx_session *session)
{
    for (;;) {
        cleanup_message struct message message = {0};
        int received = sandbox_receive(session->sandbox, &message);
        if (received == 0)
            return;
        if (received > 0 && message.type == MSG_READY) {
            session->stage = STAGE_OPEN;
            continue;
        }
        if (received > 0 && message.type == MSG_PORT_USED) {
            session->port_uses++;
            continue;
        }
        if (received > 0 && message.type == MSG_FAILED)
            (void)failure_from(&message, &session->failure);
        else if (session->stage == STAGE_BOOTING)
            error_set_errno(&session->failure, "cannot hear from the sandbox's keeper");
        begin_ending(session);
        return;
    }
}

static sbx_session_state public_state(const sbx_session *session)
{
    switch (session->stage) {
    case STAGE_PLANNING:
        return session->unwanted ? SBX_SESSION_CLOSING : SBX_SESSION_OPENING;
    case STAGE_BOOTING:
        return SBX_SESSION_OPENING;
    case STAGE_OPEN:
        return SBX_SESSION_OPEN;
    case STAGE_CLOSED:
        return SBX_SESSION_CLOSED;
    default:
        return SBX_SESSION_CLOSING;
    }
}

/* One step may pass through several stages. */
sbx_session_state sbx_session_step(sbx_session *session)
{
    if (session->stage == STAGE_PLANNING && worker_idle(&session->worker))
        begin_booting(session);
    if (session->stage == STAGE_BOOTING || session->stage == STAGE_OPEN)
        hear_keeper(session);
    if (session->stage == STAGE_FETCHING) {
        const sbx_report *report = sbx_process_step(session->fetcher);
        if (report)
            take_fetched(session, report);
    }
    if (session->stage == STAGE_ENDING && fd_ready(session->watched, POLLIN, 0))
        begin_cleaning(session);
    if (session->stage == STAGE_CLEANING && worker_idle(&session->worker))
        session->stage = STAGE_CLOSED;
    return public_state(session);
}

static sbx_session *session_new(sbx_pool *pool, sbx_error **err)
{
    cleanup_fd int events = epoll_create1(EPOLL_CLOEXEC);
    if (events < 0) {
        error_set_errno(err, "cannot watch the session");
        return NULL;
    }
    sbx_session *session = malloc(sizeof *session);
    if (!session) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    *session = (sbx_session){.events = fd_take(&events), .watched = -1, .pool = pool};
    pool->references++;
    return session;
}

sbx_session *sbx_session_start(sbx_pool *pool, sbx_error **err)
{
    sbx_session *session = session_new(pool, err);
    if (session)
        worker_start(&session->worker, session->events, create_sandbox, session);
    return session;
}

sbx_session *sbx_session_open(sbx_pool *pool, sbx_error **err)
{
    sbx_session *session = session_new(pool, err);
    if (!session)
        return NULL;
    create_sandbox(session);
    while (sbx_session_step(session) == SBX_SESSION_OPENING)
        fd_ready(session->events, POLLIN, NEVER);
    if (session->stage == STAGE_OPEN)
        return session;

    worker_wait(&session->worker);
    if (session->failure)
        error_set(err, error_code(session->failure), "%s", error_message(session->failure));
    else
        error_set(err, EPIPE, "the sandbox has ended");
    sbx_session_close(session);
    return NULL;
}

int sbx_session_fd(const sbx_session *session)
{
    return session->events;
}

const char *sbx_session_failure(const sbx_session *session)
{
    if (session->stage != STAGE_CLOSED || !session->failure)
        return NULL;
    return error_message(session->failure);
}

uint64_t sbx_session_port_uses(const sbx_session *session)
{
    return session->port_uses;
}

sbx_process *sbx_session_spawn(sbx_session *session, const sbx_command *command, sbx_error **err)
{
    if (session->stage < STAGE_OPEN) {
        error_set(err, EAGAIN, "the session is not open yet (wait for sbx_session_step to say so)");
        return NULL;
    }
    if (session->stage > STAGE_OPEN) {
        error_set(err, EPIPE, "the sandbox has ended");
        return NULL;
    }
    session->has_run = true;
    return start_in_session(session->sandbox, command, err);
}

bool sbx_session_alive(const sbx_session *session)
{
    if (session->stage == STAGE_PLANNING)
        return !session->unwanted;
    if (session->stage > STAGE_OPEN)
        return false;
    return !fd_ready(session->watched, POLLRDHUP, 0);
}

void sbx_session_end(sbx_session *session)
{
    if (session->stage == STAGE_PLANNING)
        session->unwanted = true;
    else if (session->stage <= STAGE_OPEN)
        begin_closing(session);
}

/* Running processes still need their results, so the last one that is freed waits for the keeper.
 */
void sbx_session_close(sbx_session *session)
{
    if (!session)
        return;
    if (session->stage == STAGE_OPEN)
        begin_closing(session);
    if (session->stage == STAGE_FETCHING)
        take_fetched(session, sbx_process_wait(session->fetcher));
    worker_wait(&session->worker);
    fd_close(&session->events);
    if (session->sandbox)
        sandbox_hang_up(session->sandbox);
    sandbox_release(session->sandbox);
    pool_release(session->pool);
    error_clear(&session->failure);
    free(session);
}
