/*
 * Serves the link of a live sandbox: takes the hosts and limits that are granted, and holds each
 * connect that the person is asked about. The keeper owns the time limit, so a caller that is
 * suspended cannot make a command wait for ever.
 */
#include "common/base/units.h"
#include "keeper/keeper.h"
#include "keeper/stopped_paths.h"

enum { HELD_MAX = 256, NOTES_MAX = 8 };
/* A command's timeout stands still for at most so many whole waits. */
enum { WAITS_LENT = 3 };

struct held_connect {
    struct held_connect *next;
    uint64_t id;
    struct network_call call;
    uint64_t deadline;
    uint16_t port;
    char host[HOST_NAME_SIZE];
};

static const char *explain(const struct keeper *keeper, struct arena *arena,
                           const struct held_connect *held, enum host_verdict verdict)
{
    switch (verdict) {
    case VERDICT_NO:
        return arena_printf(arena, "the user has refused %s port %u", held->host, held->port);
    case VERDICT_SILENCE:
        return arena_printf(arena,
                            "%s port %u was refused, because nobody answered within %s s (the "
                            "user can answer in sbx-ctl ask)",
                            held->host, held->port,
                            format_scaled(arena, keeper->plan.ask_timeout, SECOND));
    case VERDICT_NOT_ORDINARY:
        return "the user was not asked, because --ask is only for public hosts";
    case VERDICT_TOO_MANY:
        return "some hosts were refused without a question, because there were too many questions";
    default:
        return NULL;
    }
}

static void add_note(struct keeper *keeper, const struct held_connect *held,
                     enum host_verdict verdict)
{
    cleanup_arena struct arena arena = {0};
    struct run *run = run_find(keeper, held->call.run);
    if (!run || run->state >= RUN_ENDING || run->result.notes.count >= NOTES_MAX)
        return;
    const char *note = explain(keeper, &arena, held, verdict);
    if (note)
        strings_add_once(&run->arena, &run->result.notes, note);
}

/* The relay judges the connect again, by the rules as they are now. Only a rule lets it through. */
static void release(struct keeper *keeper, struct held_connect **place, enum host_verdict verdict)
{
    cleanup_free struct held_connect *held = *place;
    *place = held->next;
    keeper->link.held_count--;
    add_note(keeper, held, verdict);
    network_resume_connect(keeper->network, held->id);
}

static void lose_link(struct keeper *keeper)
{
    channel_close(&keeper->link.channel);
    while (keeper->link.held)
        release(keeper, &keeper->link.held, VERDICT_WITHDRAWN);
}

static int send_question(struct keeper *keeper, const struct held_connect *held)
{
    struct host_question question = {.id = held->id, .host = held->host, .port = held->port};
    const struct run *run = run_find(keeper, held->call.run);
    if (run && run->state < RUN_ENDING) {
        question.tag = run->tag;
        question.command = run->label;
    }
    struct outgoing message = {
        .type = MSG_QUESTION, .codec = host_question_codec, .data = &question};
    return channel_post(&keeper->link.channel, &message);
}

void link_ask(void *context, uint64_t id, struct network_call call, const char *host, uint16_t port)
{
    struct keeper *keeper = context;
    struct caller_link *link = &keeper->link;
    struct held_connect *held = malloc(sizeof *held);
    if (!held) {
        network_resume_connect(keeper->network, id);
        return;
    }
    if (!link->held)
        link->counted_until = clock_now();
    *held = (struct held_connect){.next = link->held,
                                  .id = id,
                                  .call = call,
                                  .deadline = clock_now() + keeper->plan.ask_timeout,
                                  .port = port};
    snprintf(held->host, sizeof held->host, "%s", host);
    link->held = held;
    link->held_count++;
    /* A caller that does not read must not make the queue grow. */
    if (link->held_count > HELD_MAX || link->channel.out.length > MIB)
        release(keeper, &link->held, VERDICT_TOO_MANY);
    else if (link->channel.fd < 0 || send_question(keeper, held) < 0)
        release(keeper, &link->held, VERDICT_WITHDRAWN);
}

static int take_hosts(struct keeper *keeper, const struct message *message)
{
    host_rules more = {0};
    host_rules all = {0};
    if (message_decode(message, host_rules_codec, &more, &keeper->arena) < 0)
        return -1;
    each (rule, keeper->plan.allowed)
        *vec_push(&keeper->arena, &all) = *rule;
    each (rule, more)
        *vec_push(&keeper->arena, &all) = *rule;
    if (keeper->arena.failed)
        return -1;
    keeper->plan.allowed = all;
    network_renew_rules(keeper->network);
    return 0;
}

static int take_limits(struct keeper *keeper, const struct message *message)
{
    struct plan *plan = &keeper->plan;
    struct limits before = plan->limits;
    struct limits wanted;
    if (message_value(message, &wanted, sizeof wanted) < 0)
        return -1;
    if (keeper->state >= SANDBOX_DYING)
        return 0;
    plan->limits = limits_raised(before, wanted, plan->placement.enforcement);
    if (limiter_raise(&keeper->limiter, &before) == 0)
        return 0;
    plan->limits = before;
    strings_add_once(
        &keeper->arena, &keeper->degraded,
        "grant: the kernel refused the higher limits, so this sandbox keeps its old ones");
    return 0;
}

static int take_answer(struct keeper *keeper, const struct message *message)
{
    struct host_answer answer;
    if (message_value(message, &answer, sizeof answer) < 0)
        return -1;
    struct held_connect **place = &keeper->link.held;
    while (*place && (*place)->id != answer.id)
        place = &(*place)->next;
    if (*place)
        release(keeper, place, (enum host_verdict)answer.verdict);
    return 0;
}

static int hear_link(struct keeper *keeper)
{
    for (;;) {
        cleanup_message struct message message = {0};
        int received = channel_flush_and_receive(&keeper->link.channel, &message);
        if (received <= 0)
            return received;
        if (message.type == MSG_HOSTS && take_hosts(keeper, &message) < 0)
            return -1;
        if (message.type == MSG_RAISE && take_limits(keeper, &message) < 0)
            return -1;
        if (message.type == MSG_ANSWER && take_answer(keeper, &message) < 0)
            return -1;
    }
}

static bool is_held(const struct keeper *keeper, const struct run *run)
{
    for (const struct held_connect *held = keeper->link.held; held; held = held->next)
        if (held->call.run == run->id)
            return true;
    return false;
}

/* The time that the person takes is not the command's. */
static void put_off_timeouts(struct keeper *keeper)
{
    uint64_t now = clock_now();
    uint64_t waited = now - keeper->link.counted_until;
    keeper->link.counted_until = now;
    each_run (run, keeper) {
        if (run->state != RUN_RUNNING || run->deadline == NEVER || !is_held(keeper, run))
            continue;
        uint64_t lent = smaller(waited, WAITS_LENT * keeper->plan.ask_timeout - run->time_lent);
        run->time_lent += lent;
        run->deadline += lent;
    }
}

static bool still_waits(struct keeper *keeper, const struct held_connect *held)
{
    struct seccomp_notif notice = {.id = held->call.notice};
    if (keeper->state >= SANDBOX_DYING)
        return false;
    return stopped_call_waits(listener_of(keeper, held->call.run), &notice);
}

static void give_up(struct keeper *keeper, struct held_connect **place, enum host_verdict verdict)
{
    struct host_answer answer = {(*place)->id, verdict};
    struct outgoing message = {.type = MSG_ANSWER, .data = &answer, .size = sizeof answer};
    /* If the caller is gone, the next round sees that. */
    (void)channel_post(&keeper->link.channel, &message);
    release(keeper, place, verdict);
}

static void give_up_on_old(struct keeper *keeper)
{
    struct held_connect **place = &keeper->link.held;
    while (*place) {
        if (!still_waits(keeper, *place))
            give_up(keeper, place, VERDICT_WITHDRAWN);
        else if (clock_now() >= (*place)->deadline)
            give_up(keeper, place, VERDICT_SILENCE);
        else
            place = &(*place)->next;
    }
}

void link_begin(struct keeper *keeper, struct message *message)
{
    keeper->link.channel.fd = message_take_fd(message);
    /* Hosts may be waiting there, which the first command must have. */
    if (hear_link(keeper) < 0)
        lose_link(keeper);
}

void link_watch(const struct keeper *keeper, struct watch *watch)
{
    const struct caller_link *link = &keeper->link;
    watch_add(watch, link->channel.fd, channel_events(&link->channel));
    /* Nothing tells of a process that is killed in its connect. */
    if (link->held)
        watch_until(watch, clock_now() + SECOND / 10);
}

void link_step(struct keeper *keeper, const struct watch *watch)
{
    if (keeper->link.held) {
        put_off_timeouts(keeper);
        give_up_on_old(keeper);
    }
    if (watch_got(watch, keeper->link.channel.fd) && hear_link(keeper) < 0)
        lose_link(keeper);
}
