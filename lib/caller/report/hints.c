/* Says how a command ended and what it ran into, and runs the other hints in their order. */
#include "caller/report/hinter.h"
#include "caller/report/report.h"
#include "common/base/clock.h"
#include "common/base/quote.h"
#include "common/base/units.h"

#include <signal.h>

enum { VIOLATIONS_SHOWN = 3, ARGUMENTS_READ = 64 };

/* Any command can print these phrases, so the hint offers no option that would lend it a key. */
static void hint_keys(const struct hinter *hinter)
{
    if (command_said(hinter, WORDS("failed to sign", "gpg failed", "Permission denied (publickey",
                                   "authentication agent", "get agent socket", "No private key",
                                   "load public key", "signingkey")))
        add_hint(hinter, "keys stay outside the sandbox (sign or push on the host, or read the "
                         "warning under SSH_AUTH_SOCK in man sbx-run)");
}

static void hint_network(const struct hinter *hinter)
{
    const struct plan *plan = hinter->plan;
    bool has_network = plan->host_network || plan_has_hosts(plan);
    if (has_network || hinter->result->violations.count)
        return;
    if (command_said(hinter, WORDS("Network is unreachable", "Could not resolve", "name resolution",
                                   "ENETUNREACH")))
        add_hint(hinter, "the sandbox has no network (allow a host with --allow-host HOST)");
}

static void hint_filter(const struct hinter *hinter)
{
    if (hinter->result->signal == SIGSYS && hinter->result->outcome == SBX_SIGNALED)
        add_hint(hinter, "the seccomp profile killed the command (see --security-opt seccomp)");
}

/* RLIMIT_NPROC keeps no count of its refusals, so the command's messages are the only sign. */
static bool seems_out_of_processes(const struct hinter *hinter)
{
    const struct plan *plan = hinter->plan;
    if (!plan->limits.pids || plan->placement.enforcement != ENFORCE_FALLBACK)
        return false;
    return command_said(hinter, WORDS("Cannot fork", "fork: ", "Resource temporarily unavailable",
                                      "start new thread", "create native thread", "spawn EAGAIN"));
}

static void hint_processes(const struct hinter *hinter)
{
    if (hinter->result->limits_hit & SBX_LIMIT_PIDS)
        add_hint(hinter,
                 "the limit of %llu processes and threads was reached (raise it with --pids-limit)",
                 (unsigned long long)hinter->plan->limits.pids);
}

static void hint_java_heap(const struct hinter *hinter)
{
    uint64_t limit = hinter->plan->limits.memory;
    if (limit && command_said(hinter, WORDS("Java heap space")))
        add_hint(hinter,
                 "Java takes a quarter of the limit of %s for its heap (raise it with --memory, or "
                 "give Java -Xmx)",
                 format_size(hinter->arena, limit));
}

static const char *out_of_memory(const struct hinter *hinter)
{
    uint64_t limit = hinter->plan->limits.memory;
    if (!limit)
        return "out of memory: the host, or the caller's own cgroup, ran out";
    return arena_printf(hinter->arena, "out of memory: the limit is %s (raise it with --memory)",
                        format_size(hinter->arena, limit));
}

static const char *blocked(const struct hinter *hinter, const struct violation *violation)
{
    return arena_printf(hinter->arena, "blocked %s (%s)",
                        violation_describe(hinter->arena, violation),
                        violation_remedy(hinter->arena, violation, tier_table[hinter->plan->tier]));
}

static const char *explain_end(const struct hinter *hinter)
{
    const struct result *result = hinter->result;
    if (result->outcome == SBX_OOM)
        return out_of_memory(hinter);
    if (result->outcome == SBX_VIOLATION && result->violations.count)
        return arena_printf(hinter->arena, "ended by --on-violation error: %s",
                            blocked(hinter, result->violations.items));
    if (result->outcome != SBX_TIMEOUT)
        return result->message;
    if (result->limits_hit & SBX_LIMIT_CPU_TIME)
        return arena_printf(
            hinter->arena, "used up its %s s of CPU time (raise it with --cpu-time)",
            format_scaled(hinter->arena, hinter->evidence->resolved->settings.cpu_time, SECOND));
    return arena_printf(hinter->arena, "timed out after %s s (raise it with --timeout)",
                        format_scaled(hinter->arena, hinter->evidence->timeout, SECOND));
}

static const char *command_line(struct arena *arena, const strings *argv)
{
    const char *text = "";
    for (size_t i = 0; i < smaller(argv->count, ARGUMENTS_READ); i++)
        text = arena_printf(arena, "%s %.1000s", text, argv->items[i]);
    return text;
}

/* A shortfall is worth a note if it means that an option which was asked for has no effect. */
static bool is_worth_a_note(const char *shortfall)
{
    static const char *const topics[] = {
        "cpu: ", "swap: ", "hide: ", "git: ", "pending: ", "etc: ", "secret: ", "grant: "};
    for (size_t i = 0; i < COUNT(topics); i++)
        if (after(shortfall, topics[i]))
            return true;
    return false;
}

static bool is_file_job(const struct evidence *evidence)
{
    return evidence->argv->count && equal(evidence->argv->items[0], FILE_JOB_NAME);
}

static void hint_file_losses(const struct hinter *hinter)
{
    static const char *const losses[] = {FILE_LOST_SET_ID, FILE_LOST_LINKS};
    for (size_t i = 0; i < COUNT(losses); i++)
        if (hinter->seen && strstr(hinter->text, losses[i]))
            add_hint(hinter, "%s", losses[i]);
}

static void hint_any_end(const struct hinter *hinter)
{
    const struct result *result = hinter->result;
    each (shortfall, result->degraded)
        if (is_worth_a_note(*shortfall))
            add_hint(hinter, "%s", *shortfall);
    if ((result->limits_hit & SBX_LIMIT_MEMORY) && result->outcome != SBX_OOM)
        add_hint(hinter, "a process was killed: %s", out_of_memory(hinter));
    /* Git reports a file that it could not replace, and succeeds all the same. */
    bool succeeded_with_errors = result->exit_code == 0 && hinter->seen;
    if (succeeded_with_errors && result->read_only.count)
        hint_protected(hinter);
}

/* A program that could not make its namespace runs into more, and one option lifts all of that. */
static void hint_violations(const struct hinter *hinter)
{
    const violation_list *violations = &hinter->result->violations;
    bool needs_nesting = false;
    each (violation, *violations)
        if (violation_needs_nesting(violation) && tier_table[hinter->plan->tier]->can_nest)
            needs_nesting = true;
    size_t shown = 0;
    each (violation, *violations) {
        if (needs_nesting && violation_follows_nesting(violation))
            continue;
        add_hint(hinter, "%s", blocked(hinter, violation));
        shown++;
        if (shown == VIOLATIONS_SHOWN)
            return;
    }
}

static void hint_failure(const struct hinter *hinter)
{
    const struct result *result = hinter->result;
    if (hint_ping(hinter))
        return;
    hint_violations(hinter);
    hint_processes(hinter);
    if (!hint_nesting(hinter))
        hint_full(hinter);
    bool gave_up = result->outcome == SBX_EXITED || result->outcome == SBX_EXEC_FAILED;
    if (!hinter->seen && !gave_up)
        return;
    if (hint_packages(hinter) || hint_other_worktree(hinter))
        return;
    hint_java_heap(hinter);
    hint_localhost(hinter);
    hint_terminal(hinter);
    hint_read_only(hinter);
    hint_effects_of_mounts(hinter);
    hint_noexec(hinter);
    hint_missing(hinter);
    hint_forgotten(hinter);
    hint_repository(hinter);
    hint_other_repository(hinter);
    hint_stash(hinter);
    hint_keys(hinter);
    hint_network(hinter);
    hint_filter(hinter);
    if (result->exit_code == SBX_STATUS_NOT_FOUND || hinter->seen)
        hint_not_found(hinter);
}

/* An agent's script often ends in a pipe, which hides the status of the program that was blocked.
 */
static void hint_hidden_refusals(const struct hinter *hinter)
{
    const struct evidence *evidence = hinter->evidence;
    size_t shown = 0;
    if (hinter->result->exit_code != 0 || !evidence->live_name || evidence->is_served)
        return;
    each (violation, hinter->result->violations) {
        if (shown == VIOLATIONS_SHOWN || !violation_host_to_allow(hinter->arena, violation))
            continue;
        add_hint(hinter, "%s", blocked(hinter, violation));
        shown++;
    }
    if (shown)
        hint_grant(hinter);
}

static bool needs_explaining(const struct result *result)
{
    switch (result->outcome) {
    case SBX_CANCELLED:
    case SBX_SETUP_FAILED:
    case SBX_VIOLATION:
        return false;
    default:
        return result->exit_code != 0;
    }
}

/* Git even says that it has set up tracking. */
static bool has_lost_settings(const struct hinter *hinter)
{
    if (hinter->result->exit_code != 0 || !hinter->result->read_only.count)
        return false;
    return command_said(hinter, WORDS("error: could not write config file"));
}

/* Every note is quoted once more here, so that none can forge a line or move the cursor. */
static void quote_notes(struct arena *arena, struct result *result)
{
    if (result->message)
        result->message = quote_line(arena, result->message);
    each (note, result->notes)
        *note = quote_line(arena, *note);
    each (shortfall, result->degraded)
        *shortfall = quote_line(arena, *shortfall);
}

/* A model expects the server that it started with `&` to be there for its next call. */
static void hint_idle_leftovers(const struct hinter *hinter)
{
    if (hinter->evidence->is_script && (hinter->result->findings.flags & FOUND_IDLE_LEFTOVERS))
        add_hint(hinter, "what the command left in the background was ended with its sandbox (to "
                         "keep it, use a session: open_session)");
}

void hints_add(struct arena *arena, const struct evidence *evidence, struct result *result)
{
    cleanup_arena struct arena scratch = {0};
    struct screen screen = {
        .arena = &scratch, .resolved = evidence->resolved, .plan = evidence->plan};
    strings hints = {0};
    strings grants = {0};
    struct hinter hinter = {.arena = &scratch,
                            .screen = &screen,
                            .evidence = evidence,
                            .plan = evidence->plan,
                            .result = result,
                            .hints = &hints,
                            .grants = &grants,
                            .text = result->error_tail,
                            .seen = result->error_tail && result->outcome != SBX_EXEC_FAILED};
    result->message = explain_end(&hinter);
    hint_any_end(&hinter);
    hint_idle_leftovers(&hinter);
    if (is_file_job(evidence) && result->exit_code == 0)
        hint_file_losses(&hinter);
    hint_hidden_refusals(&hinter);
    hint_interrupted_git(&hinter);
    if (needs_explaining(result)) {
        if (!hinter.seen)
            hinter.text = command_line(&scratch, evidence->argv);
        if (seems_out_of_processes(&hinter))
            result->limits_hit |= SBX_LIMIT_PIDS;
        hint_failure(&hinter);
        hint_grant(&hinter);
        /* An agent's shell fails all day, and its sandbox cannot start to learn. */
        bool can_learn = !evidence->live_name || evidence->is_served;
        if (can_learn && !is_file_job(evidence))
            hint_learning(&hinter);
    }
    if (has_lost_settings(&hinter))
        result_fail(arena, result, "git could not write its settings, though it exited with 0");
    each (hint, hints)
        strings_add_once(arena, &result->notes, *hint);
    quote_notes(arena, result);
}
