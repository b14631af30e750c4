/* Keeps the questions to the person: one for each host and port, and never too many. */
#include "caller/live/live.h"
#include "common/base/clock.h"
#include "common/base/quote.h"

enum { OPEN_QUESTIONS_MAX = 4 };
/* For this long a refusal holds for its command, and counts against the bound. */
#define REFUSAL_LASTS (600 * SECOND)
/* Somebody who was away may be back soon. This only spares a tool's retries their wait. */
#define SILENCE_LASTS (60 * SECOND)

static void answer_waiter(sbx_live *live, const struct waiter *waiter, enum host_verdict verdict)
{
    links_answer(live->pool->links, waiter->link, (struct host_answer){waiter->id, verdict});
}

static bool is_recent(const struct refusal *refusal, uint64_t span)
{
    return refusal->time && clock_now() - refusal->time < span;
}

static void remember(struct questions *questions, const char *host, uint64_t tag,
                     enum host_verdict verdict)
{
    struct refusal *oldest = questions->refusals;
    for (size_t i = 1; i < REFUSALS_MAX; i++)
        if (questions->refusals[i].time < oldest->time)
            oldest = &questions->refusals[i];
    *oldest = (struct refusal){.tag = tag, .verdict = verdict, .time = clock_now()};
    snprintf(oldest->host, sizeof oldest->host, "%s", host);
}

static void unlist(struct questions *questions, struct question *question)
{
    struct question **place = &questions->open;
    while (*place != question)
        place = &(*place)->next;
    *place = question->next;
    arena_free(&question->arena);
    free(question);
}

/* A question that was withdrawn has been seen all the same, so it counts against the bound. */
static void conclude(sbx_live *live, struct question *question, enum host_verdict verdict)
{
    uint64_t tag = 0;
    if (question->waiters.count)
        tag = question->waiters.items[0].tag;
    each (waiter, question->waiters)
        answer_waiter(live, waiter, verdict);
    if (verdict != VERDICT_YES)
        remember(&live->questions, question->host, tag, verdict);
    unlist(&live->questions, question);
}

void question_refuse(sbx_live *live, struct question *question)
{
    conclude(live, question, VERDICT_NO);
}

static struct far_end far_end_of(const char *host, uint16_t port)
{
    struct far_end far = {.endpoint.port = port};
    if (!address_parse(host, &far.endpoint.address))
        far.name = host;
    return far;
}

static bool is_granted(const sbx_live *live, const char *host, uint16_t port)
{
    struct far_end far = far_end_of(host, port);
    /* Only this thread changes the list. */
    each (rule, live->pool->links->granted)
        if (rule_matches(rule, &far))
            return true;
    return false;
}

static bool is_denied(const sbx_live *live, const char *host, uint16_t port)
{
    struct far_end far = far_end_of(host, port);
    each (rule, live->questions.denied) {
        if (rule->port ? rule_matches(rule, &far) : rule_names_host(rule, &far))
            return true;
    }
    return false;
}

/* The value for --allow-host, or NULL for a private address or another host that is no ordinary
 * one.
 */
static const char *host_to_ask_about(struct arena *arena, const struct host_question *asked)
{
    struct address address;
    host_rules unused = {0};
    if (address_parse(asked->host, &address) && !address_is_public(&address))
        return NULL;
    struct violation violation = {.host = asked->host, .port = asked->port};
    const char *host = violation_host_to_allow(arena, &violation);
    if (!host || rules_add(arena, &unused, host, NULL) < 0)
        return NULL;
    return host;
}

static const struct refusal *find_refusal(const struct questions *questions, const char *host,
                                          uint64_t tag)
{
    for (size_t i = 0; i < REFUSALS_MAX; i++) {
        const struct refusal *refusal = &questions->refusals[i];
        if (refusal->tag != tag || !equal(refusal->host, host))
            continue;
        if (refusal->verdict == VERDICT_NO && is_recent(refusal, REFUSAL_LASTS))
            return refusal;
        if (refusal->verdict == VERDICT_SILENCE && is_recent(refusal, SILENCE_LASTS))
            return refusal;
    }
    return NULL;
}

static bool has_room(const struct questions *questions)
{
    size_t open = 0;
    size_t refused = 0;
    for (const struct question *question = questions->open; question; question = question->next)
        open++;
    for (size_t i = 0; i < REFUSALS_MAX; i++)
        if (is_recent(&questions->refusals[i], REFUSAL_LASTS))
            refused++;
    return open < OPEN_QUESTIONS_MAX && open + refused < REFUSALS_MAX;
}

/* The command's own words come last, in quotes and on one line, so that they cannot pose as sbx's.
 */
static void put_into_words(const sbx_live *live, struct question *question)
{
    struct arena *arena = &question->arena;
    const char *origin = "It comes from a process that an earlier command left running.";
    if (question->command) {
        const char *command = quote_name(arena, question->command);
        const char *quote = *command == '"' ? "" : "\"";
        origin =
            arena_printf(arena, "The command, in its own words: %s%s%s", quote, command, quote);
    }
    question->text =
        arena_printf(arena,
                     "The sandbox %s wants to connect to %s, and could send it "
                     "anything that it can read. Allow that until the sandbox ends?\n%s",
                     live->name, question->host, origin);
}

static struct question *open_question(sbx_live *live, const char *host,
                                      const struct host_question *asked)
{
    struct question *question = calloc(1, sizeof *question);
    if (!question)
        return NULL;
    live->questions.last_number++;
    question->number = live->questions.last_number;
    question->host = arena_copy(&question->arena, host);
    question->name = arena_copy(&question->arena, asked->host);
    question->port = asked->port;
    question->command = arena_copy(&question->arena, asked->command);
    put_into_words(live, question);
    struct question **end = &live->questions.open;
    while (*end)
        end = &(*end)->next;
    *end = question;
    return question;
}

static struct question *find_by_host(const sbx_live *live, const char *host)
{
    for (struct question *question = live->questions.open; question; question = question->next)
        if (equal(question->host, host))
            return question;
    return NULL;
}

/* Returns HOST_VERDICTS if the connect now waits for the person. */
static enum host_verdict consider(sbx_live *live, const struct host_question *asked,
                                  const struct waiter *waiter)
{
    cleanup_arena struct arena arena = {0};
    const char *host = host_to_ask_about(&arena, asked);
    /* The grant may have crossed the question on its way. */
    if (is_granted(live, asked->host, asked->port))
        return VERDICT_YES;
    if (!host)
        return VERDICT_NOT_ORDINARY;
    if (is_denied(live, asked->host, asked->port))
        return VERDICT_NO;
    const struct refusal *refusal = find_refusal(&live->questions, host, asked->tag);
    if (refusal)
        return refusal->verdict;
    struct question *question = find_by_host(live, host);
    if (!question && has_room(&live->questions))
        question = open_question(live, host, asked);
    if (!question)
        return VERDICT_TOO_MANY;
    *vec_push(&question->arena, &question->waiters) = *waiter;
    if (!question->arena.failed)
        return HOST_VERDICTS;
    conclude(live, question, VERDICT_WITHDRAWN);
    return VERDICT_WITHDRAWN;
}

static void take_question(sbx_live *live, uint64_t link, const struct message *message)
{
    cleanup_arena struct arena arena = {0};
    struct host_question asked = {0};
    if (message_decode(message, host_question_codec, &asked, &arena) < 0 || !asked.host)
        return;
    struct waiter waiter = {link, asked.id, asked.tag};
    enum host_verdict verdict = consider(live, &asked, &waiter);
    if (verdict != HOST_VERDICTS)
        answer_waiter(live, &waiter, verdict);
}

/* An `id` of 0 stands for all of the link's. */
static bool is_meant(const struct waiter *waiter, uint64_t link, uint64_t id)
{
    return waiter->link == link && (id == 0 || waiter->id == id);
}

static void end_wait(sbx_live *live, struct question *question, uint64_t link,
                     struct host_answer end)
{
    size_t kept = 0;
    each (waiter, question->waiters) {
        if (!is_meant(waiter, link, end.id)) {
            question->waiters.items[kept++] = *waiter;
        } else if (end.verdict == VERDICT_SILENCE) {
            conclude(live, question, VERDICT_SILENCE);
            return;
        }
    }
    question->waiters.count = kept;
    if (!kept)
        conclude(live, question, VERDICT_WITHDRAWN);
}

static void end_waits(sbx_live *live, uint64_t link, struct host_answer end)
{
    struct question *next;
    for (struct question *question = live->questions.open; question; question = next) {
        next = question->next;
        end_wait(live, question, link, end);
    }
}

void questions_step(sbx_live *live)
{
    for (;;) {
        cleanup_message struct message message = {0};
        struct host_answer end = {.verdict = VERDICT_WITHDRAWN};
        uint64_t link;
        int received = links_receive(live->pool->links, &link, &message);
        if (received == 0)
            return;
        if (received > 0 && message.type == MSG_QUESTION)
            take_question(live, link, &message);
        else if (received < 0 || message_value(&message, &end, sizeof end) == 0)
            end_waits(live, link, end);
    }
}

struct question *questions_find(const sbx_live *live, uint64_t number)
{
    for (struct question *question = live->questions.open; question; question = question->next)
        if (question->number == number)
            return question;
    return NULL;
}

/* Answers each question whose host `applies` holds for. */
static void answer_all(sbx_live *live, bool (*applies)(const sbx_live *, const char *, uint16_t),
                       enum host_verdict verdict)
{
    struct question *next;
    for (struct question *question = live->questions.open; question; question = next) {
        next = question->next;
        if (applies(live, question->name, question->port))
            conclude(live, question, verdict);
    }
}

void questions_take_grant(sbx_live *live)
{
    answer_all(live, is_granted, VERDICT_YES);
}

static bool is_allowed(const sbx_live *live, const struct host_rule *denied)
{
    struct far_end far = {.endpoint = {denied->address, denied->port}};
    if (denied->kind != RULE_RANGE)
        far.name = denied->name;
    each (rule, pool_newest(live->pool)->settings.allowed)
        if (rule_matches(rule, &far))
            return true;
    return false;
}

/* A user who reads "denied" must not be left with a host that is still allowed. */
int questions_deny(sbx_live *live, const char *host, sbx_error **err)
{
    struct questions *questions = &live->questions;
    struct arena *arena = &questions->arena;
    host_rules rules = {0};
    if (rules_add(arena, &rules, host, err) < 0)
        return fail_context(err, "bad host %s", quote_word(arena, host));
    each (rule, rules)
        if (is_allowed(live, rule))
            return fail(err, EEXIST,
                        "%s is allowed in %s, and deny only answers questions (to take a host "
                        "away, start the sandbox again)",
                        host, live->name);
    each (rule, rules)
        *vec_push(arena, &questions->denied) = *rule;
    if (arena->failed)
        return fail_memory(err);
    answer_all(live, is_denied, VERDICT_NO);
    return 0;
}

static bool comes_from(const struct question *question, const sbx_process *process)
{
    each (waiter, question->waiters)
        if (waiter->tag && waiter->tag == process->tag)
            return true;
    return false;
}

uint64_t sbx_live_question(const sbx_live *live, uint64_t after, const sbx_process *process,
                           const char **text)
{
    for (const struct question *open = live->questions.open; open; open = open->next) {
        if (open->number <= after)
            continue;
        if (process && !comes_from(open, process))
            continue;
        if (text)
            *text = open->text;
        return open->number;
    }
    return 0;
}

void questions_free(struct questions *questions)
{
    while (questions->open)
        unlist(questions, questions->open);
    arena_free(&questions->arena);
}
