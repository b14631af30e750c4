/*
 * The kernel counts what limits and the filter refuse, but not a refused file. For those, the end
 * of standard error is matched against the plan; on a terminal, the command line has to do.
 */
#include "report/hints.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/path.h"
#include "base/units.h"
#include "plan/tiers.h"
#include "report/report.h"

#include <fnmatch.h>
#include <signal.h>

enum { VIOLATIONS_SHOWN = 3, WORDS_MAX = 400 };

struct hinter {
    struct arena *arena;
    const struct evidence *evidence;
    const struct plan *plan;
    struct result *result;
    const char *text; /* What the command said, or else what it was. */
    bool seen;        /* It is what the command said. */
};

#define add_hint(hinter, ...)                                                                      \
    strings_add_once((hinter)->arena, &(hinter)->result->notes,                                    \
                     arena_printf((hinter)->arena, __VA_ARGS__))

static bool mentions(const char *text, const char *const *phrases)
{
    for (size_t i = 0; phrases[i]; i++)
        if (strcasestr(text, phrases[i]))
            return true;
    return false;
}

/* The words, which may be paths, of the lines that have one of `phrases`. */
static strings words_near(const struct hinter *hinter, const char *const *phrases)
{
    static const char separators[] = " \t\r\"'`:;,()[]<>|&=\xe2\x80\x98\x99";
    strings lines = strings_split(hinter->arena, hinter->text, '\n'), words = {0};
    each (line, lines)
        for (const char *at = !hinter->seen || mentions(*line, phrases) ? *line : "";
             *(at += strspn(at, separators)) && words.count < WORDS_MAX;
             at += strcspn(at, separators))
            *vec_push(hinter->arena, &words) =
                arena_slice(hinter->arena, at, strcspn(at, separators));
    return words;
}

static const char *absolute(const struct hinter *hinter, const char *word)
{
    return path_clean(hinter->arena, hinter->evidence->workdir, word);
}

static bool is_hidden(const struct plan *plan, const char *path)
{
    each (pattern, plan->hidden)
        if (fnmatch(*pattern, path, FNM_LEADING_DIR) == 0)
            return true;
    return false;
}

static bool hint_protected(const struct hinter *hinter)
{
    strings words = words_near(hinter, WORDS("Read-only file system", "resource busy", "EROFS",
                                             "EBUSY", "could not write config", "could not set"));
    const char *workspace = hinter->plan->workspace;
    each (word, words)
        each (file, hinter->result->read_only) {
            if (!path_within(absolute(hinter, *word), *file))
                continue;
            const char *rest = workspace ? path_within(*file, workspace) : NULL;
            const char *shown = rest && *rest ? rest + 1 : *file;
            add_hint(hinter,
                     "%s is protected, because the host runs or obeys it (--unprotect %s makes it "
                     "writable)",
                     shown, shown);
            return true;
        }
    return false;
}

static void hint_read_only(const struct hinter *hinter)
{
    const char *const *phrases = WORDS("Read-only file system", "EROFS");
    strings words = words_near(hinter, phrases);
    const char *workspace = hinter->plan->workspace, *culprit = hinter->evidence->workdir;
    if (hint_protected(hinter) || !hinter->seen || !mentions(hinter->text, phrases))
        return;
    each (word, words)
        if (**word == '/' && !(word == words.items && words.count > 1))
            culprit = *word;
    const struct mount *mount = plan_mount_at(hinter->plan, absolute(hinter, culprit));
    if (is_hidden(hinter->plan, absolute(hinter, culprit)))
        add_hint(hinter, "%s is hidden (see --hide)", culprit);
    else if (mount && equal(mount->option, "--workspace") && !(mount->flags & MOUNT_WRITABLE))
        add_hint(hinter, "the workspace is read-only (use --workspace %s:rw, or :cow)", workspace);
    else
        add_hint(hinter,
                 "%s is read-only (write in $HOME or /tmp, or add --workspace DIR, -v SRC:DST or "
                 "--tmpfs DST)",
                 culprit == hinter->evidence->workdir ? "that path" : culprit);
}

/* A model reads these lines, so they must not tell it which of the host's files exist. */
static void hint_hidden(const struct hinter *hinter)
{
    const char *const *phrases =
        WORDS("No such file", "ENOENT", "not exist", "not found", "cannot open", "can't open");
    strings words = words_near(
        hinter, hinter->plan->shares_host ? WORDS("Permission denied", "EACCES") : phrases);
    each (word, words) {
        const char *path = absolute(hinter, *word);
        const struct mount *mount = plan_mount_at(hinter->plan, path);
        bool leads_to_mount = false;
        each (other, hinter->plan->mounts)
            leads_to_mount |= path_within(other->target, path) != NULL;
        if (strchr(*word, '/') && is_hidden(hinter->plan, path))
            add_hint(hinter,
                     "%s is hidden (by --hide, or as a credential store; -v shows a store by name)",
                     *word);
        else if (**word == '/' && !leads_to_mount && !hinter->evidence->basis->root &&
                 (!mount || (mount->kind == MOUNT_TMPFS && !hinter->evidence->is_script)) &&
                 (hinter->evidence->is_script ? hinter->seen : file_exists(AT_FDCWD, path)))
            add_hint(hinter,
                     "the host's %s is not visible in the sandbox (show it with --workspace DIR or "
                     "-v %s:%s:ro)",
                     path, path, path);
        else
            continue;
        return;
    }
}

static void hint_noexec(const struct hinter *hinter)
{
    const char *const *phrases = WORDS("Permission denied", "EACCES", "failed to map segment");
    strings words = words_near(hinter, phrases);
    if (hinter->result->exit_code != SBX_STATUS_CANNOT_EXECUTE &&
        !(hinter->seen && mentions(hinter->text, phrases)))
        return;
    each (word, words) {
        const struct mount *mount =
            strchr(*word, '/') ? plan_mount_at(hinter->plan, absolute(hinter, *word)) : NULL;
        if (mount && mount->kind == MOUNT_TMPFS && (mount->flags & MOUNT_NOEXEC)) {
            add_hint(hinter,
                     "%s is noexec (run programs from $HOME or the workspace, or use --tmpfs "
                     "%s:exec or --preset build)",
                     mount->target, mount->target);
            return;
        }
    }
}

static void hint_full(const struct hinter *hinter)
{
    const char *const *phrases = WORDS("No space left", "ENOSPC");
    const char *folder =
        hinter->result->full_folders.count ? hinter->result->full_folders.items[0] : NULL;
    strings words = hinter->seen && !folder ? words_near(hinter, phrases) : (strings){0};
    each (word, words) {
        const struct mount *mount =
            **word == '/' ? plan_mount_at(hinter->plan, absolute(hinter, *word)) : NULL;
        if (mount && mount->kind == MOUNT_TMPFS)
            folder = mount->target;
    }
    const struct mount *mount = folder ? plan_mount_at(hinter->plan, folder) : NULL;
    if (mount)
        add_hint(hinter, "%s is full at %s (raise it with --tmpfs %s:size=SIZE)", folder,
                 format_size(hinter->arena, mount->size), folder);
    else if (words.count)
        add_hint(hinter, "a folder filled up; /tmp and /dev/shm are small (raise one with --tmpfs "
                         "/tmp:size=SIZE)");
}

static const char *toolchain_of(struct arena *arena, const char *path)
{
    recipe_list recipes = {0};
    (void)recipes_load(arena, &recipes, NULL);
    each (recipe, recipes)
        each (shown, recipe->programs)
            if (path_within(path, *shown))
                return recipe->names.items[0];
    return NULL;
}

static bool hint_program(const struct hinter *hinter, const char *name)
{
    const char *search = hinter->evidence->basis->caller_path;
    strings folders = strings_split(hinter->arena, search && !strchr(name, '/') ? search : "", ':');
    each (folder, folders) {
        const char *path = path_join(hinter->arena, *folder, name);
        if (**folder != '/' || access(path, X_OK) < 0 || is_folder(path))
            continue;
        const struct mount *mount = plan_mount_at(hinter->plan, path);
        const char *toolchain = toolchain_of(hinter->arena, path),
                   *real = path_real(hinter->arena, path);
        if (mount && mount->source && equal(real, path))
            add_hint(hinter,
                     "%s is in %s, which is not on the sandbox's PATH (set it with -e PATH=...)",
                     name, *folder);
        else if (mount && mount->kind != MOUNT_TMPFS && (!real || path_within(real, "/usr")))
            return false;
        else if (toolchain || (real && (toolchain = toolchain_of(hinter->arena, real))))
            add_hint(hinter,
                     "%s is on your PATH, outside the sandbox (show it with --toolchain %s)", name,
                     toolchain);
        else
            add_hint(
                hinter,
                "%s is on your PATH, outside the sandbox (show it with -v %s:/usr/local/bin/%s:ro)",
                name, path, name);
        return true;
    }
    return false;
}

static void hint_not_found(const struct hinter *hinter)
{
    const char *name = hinter->evidence->argv->count ? hinter->evidence->argv->items[0] : "";
    bool direct = hinter->result->outcome == SBX_EXEC_FAILED;
    if (hinter->evidence->basis->root || (direct && hint_program(hinter, name)))
        return;
    bool image_like =
        strchr(name, ':') || (strchr(name, '/') && !strchr("/.~", *name)) ||
        index_of(WORDS("alpine", "busybox", "debian", "fedora", "ubuntu", "hello-world"), name) >=
            0;
    if (direct && image_like)
        add_hint(hinter, "if %s is an image, write --image %s (after sbx-ctl image pull %s)", name,
                 name, name);
    strings lines = strings_split(hinter->arena, direct || !hinter->seen ? "" : hinter->text, '\n');
    each (line, lines) {
        /* "bash: line 1: cargo: command not found", "env: 'node': No such file or directory" */
        strings parts = strings_split(hinter->arena, *line, ':');
        if (parts.count < 3 ||
            !mentions(parts.items[parts.count - 1], WORDS("not found", "No such file")))
            continue;
        const char *word = parts.items[parts.count - 2];
        word += strspn(word, " '\xe2\x80\x98");
        if (hint_program(hinter, arena_slice(hinter->arena, word, strcspn(word, "'\xe2"))))
            return;
    }
}

static void hint_habits(const struct hinter *hinter)
{
    strings words =
        hinter->seen ? words_near(hinter, WORDS("No such file", "ENOENT")) : (strings){0};
    each (word, words)
        if (hinter->evidence->is_script && !hinter->plan->lasting &&
            (path_below(*word, "/tmp") || path_below(*word, hinter->plan->home)) &&
            plan_mount_at(hinter->plan, *word) &&
            plan_mount_at(hinter->plan, *word)->kind == MOUNT_TMPFS)
            add_hint(hinter, "each call starts with an empty /tmp and $HOME (to keep files between "
                             "calls, use a session: open_session)");
    if (hinter->seen &&
        mentions(hinter->text, WORDS("failed to sign", "gpg failed", "Permission denied (publickey",
                                     "authentication agent", "get agent socket", "No private key",
                                     "load public key", "signingkey")))
        add_hint(hinter,
                 "keys stay outside the sandbox (give it your agent: -v "
                 "\"$SSH_AUTH_SOCK:/agent\" -e SSH_AUTH_SOCK=/agent%s)",
                 hinter->plan->identity.foreign ? " --host-root" : "");
    if (hinter->seen && !hinter->result->violations.count && !hinter->plan->host_network &&
        !hinter->plan->allowed.count &&
        mentions(hinter->text, WORDS("Network is unreachable", "Could not resolve",
                                     "name resolution", "ENETUNREACH")))
        add_hint(hinter, "the sandbox has no network (allow a host with --allow-host HOST)");
    if (hinter->result->signal == SIGSYS && hinter->result->outcome == SBX_SIGNALED)
        add_hint(hinter, "the seccomp profile killed the command (see --security-opt seccomp)");
}

static void hint_limits(const struct hinter *hinter)
{
    struct result *result = hinter->result;
    const struct limits *limits = &hinter->plan->limits;
    /* RLIMIT_NPROC keeps no count of its refusals. */
    if (limits->pids && hinter->seen && hinter->plan->placement.enforcement == ENFORCE_FALLBACK &&
        mentions(hinter->text, WORDS("Cannot fork", "fork: ", "Resource temporarily unavailable",
                                     "start new thread", "create native thread", "spawn EAGAIN")))
        result->limits_hit |= SBX_LIMIT_PIDS;
    if (result->limits_hit & SBX_LIMIT_PIDS)
        add_hint(hinter,
                 "the limit of %llu processes and threads was reached (raise it with --pids-limit)",
                 (unsigned long long)limits->pids);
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
    return arena_printf(
        hinter->arena, "blocked %s (%s)", violation_describe(hinter->arena, violation),
        violation_remedy(hinter->arena, violation, tier_traits[hinter->plan->tier].name));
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
            format_scaled(hinter->arena, hinter->evidence->basis->settings.cpu_time, SECOND));
    return arena_printf(hinter->arena, "timed out after %s s (raise it with --timeout)",
                        format_scaled(hinter->arena, hinter->evidence->timeout, SECOND));
}

static const char *command_line(struct arena *arena, const strings *argv)
{
    const char *text = "";
    for (size_t i = 0; i < smaller(argv->count, 64); i++)
        text = arena_printf(arena, "%s %.1000s", text, argv->items[i]);
    return text;
}

void hints_add(struct arena *arena, const struct evidence *evidence, struct result *result)
{
    bool seen = result->error_tail && result->outcome != SBX_EXEC_FAILED;
    struct hinter hinter = {arena, evidence, evidence->plan, result, result->error_tail, seen};
    result->message = explain_end(&hinter);
    each (shortfall, result->degraded)
        if (after(*shortfall, "cpu: ") || after(*shortfall, "swap: "))
            add_hint(&hinter, "%s", *shortfall);
    if ((result->limits_hit & SBX_LIMIT_MEMORY) && result->outcome != SBX_OOM)
        add_hint(&hinter, "a process was killed: %s", out_of_memory(&hinter));
    /* Git reports a file that it could not replace, and succeeds all the same. */
    if (result->exit_code == 0 && seen && result->read_only.count)
        hint_protected(&hinter);
    if (result->exit_code == 0 || result->outcome == SBX_SETUP_FAILED ||
        result->outcome == SBX_VIOLATION || result->outcome == SBX_CANCELLED)
        return;

    if (!seen)
        hinter.text = command_line(arena, evidence->argv);
    for (size_t i = 0; i < smaller(result->violations.count, VIOLATIONS_SHOWN); i++)
        add_hint(&hinter, "%s", blocked(&hinter, &result->violations.items[i]));
    hint_limits(&hinter);
    hint_full(&hinter);
    if (!seen && result->outcome != SBX_EXITED && result->outcome != SBX_EXEC_FAILED)
        return;
    hint_read_only(&hinter);
    hint_noexec(&hinter);
    hint_hidden(&hinter);
    hint_habits(&hinter);
    if (result->exit_code == SBX_STATUS_NOT_FOUND || seen)
        hint_not_found(&hinter);
}
