/* The doctor: tries each wall in a real sandbox, and says what holds and how to fix the rest. */
#include "caller/report/report.h"
#include "common/base/buf.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/json.h"
#include "common/base/path.h"

#include <sys/utsname.h>

enum { DOCTOR_VERSION = 1 };

#define STATUS_HAS(line)                                                                           \
    "while read -r a b; do [ \"$a $b\" = '" line "' ] && exit; done </proc/self/status; exit 1"
#define OWN_KERNEL "read -r a </proc/version; case $a in *\"$HOST_KERNEL\"*) exit 1; esac"

struct wall_check {
    const char *runtime;
    const char *name;
    /* A line of shell that succeeds if the wall holds, and is harmless if not. */
    const char *probe;
    const char *option;
    const char *value;   /* The option's. "%s" stands for a scratch folder. */
    sbx_outcome outcome; /* With `limit`: how the probe must end, if that matters. */
    unsigned limit;      /* The limit that the probe must hit, instead of succeeding. */
    /* The kinds of the report's "degraded" entries that concern the wall. */
    const char *shortfalls;
    const char *fix; /* For those shortfalls. */
};

#define CGROUP_FIX                                                                                 \
    "run from a systemd login, or in a cgroup that is delegated with memory, pids and cpu "        \
    "(Delegate=yes for a service; Delegate=cpu memory pids for user@.service)"
#define KERNEL_FIX "use a newer kernel, with landlock in its lsm= list"

/* The first check also shows whether a native sandbox starts at all. */
/* clang-format off */
static const struct wall_check checks[] = {
    {"native", "namespaces", "[ \"$PPID\" = 1 ] && ! [ -e /etc/shadow ]"},
    {"native", "read-only root", "while read -r a b c d e; do case $b:$d in /:rw* | /usr:rw*) exit 1; esac; done </proc/mounts"},
    {"native", "no capabilities", STATUS_HAS("CapBnd: 0000000000000000")},
    {"native", "syscall filter", STATUS_HAS("Seccomp: 2"), .shortfalls = "violations",
     .fix = "an outer sandbox holds the only listener, or this is gVisor: run outside it"},
    {"native", "no network", "n=0; while read -r a; do n=$((n + 1)); done </proc/net/dev; [ $n -le 3 ] || ! grep -qv '^Iface' /proc/net/route"},
    {"native", "memory limit", "dd if=/dev/zero of=$HOME/ballast bs=1048576 count=96; sleep 1", "memory", "24m", SBX_OOM,
     SBX_LIMIT_MEMORY, "limits swap", CGROUP_FIX},
    {"native", "process limit", "for i in 1 2 3 4 5 6 7 8 9; do sleep 1 & done; wait", "pids-limit", "6",
     .limit = SBX_LIMIT_PIDS},
    {"native", "CPU limit", "while :; do :; done", "cpu-time", "50ms", SBX_TIMEOUT, SBX_LIMIT_CPU_TIME,
     "limits cpu", CGROUP_FIX},
    {"native", "Landlock, the second wall", ":", "network", "host", .shortfalls = "landlock abstract-sockets",
     .fix = KERNEL_FIX},
    {"native", "writable workspace", ": >file", "workspace", "%s/project", .shortfalls = "mounted-sockets",
     .fix = KERNEL_FIX ", or --hide such sockets"},
    {"native", "copy-on-write workspace", ": >other", "workspace", "%s/project:cow"},
    {"landlock", "files out of reach", "! (: </etc/shells) 2>/dev/null && ! ls / 2>/dev/null",
     .shortfalls = "truncation signals", .fix = KERNEL_FIX},
};
/* clang-format on */

typedef VEC(struct wall_check) check_list;

static check_list list_checks(struct arena *arena)
{
    check_list list = {0};
    for (size_t i = 0; i < COUNT(checks); i++)
        *vec_push(arena, &list) = checks[i];
    for (const struct tier *const *tier = tier_table; *tier; tier++)
        if ((*tier)->has_own_kernel)
            *vec_push(arena, &list) =
                (struct wall_check){(*tier)->runtime, "a kernel of its own", OWN_KERNEL};
    return list;
}

struct check_result {
    const char *status; /* "ok", "weaker", "failed" or "unavailable". */
    const char *detail;
    const char *fix;
};

static int fill_policy(struct arena *arena, sbx_policy *policy, const struct wall_check *check,
                       const char *scratch, sbx_error **err)
{
    if (sbx_policy_set(policy, "runtime", check->runtime, err) < 0)
        return -1;
    if (!check->option)
        return 0;
    if (sbx_policy_set(policy, check->option, arena_printf(arena, check->value, scratch), err) < 0)
        return -1;
    if (!ends_with(check->value, ":cow"))
        return 0;
    return sbx_policy_set(policy, "changes", path_join(arena, scratch, "changes"), err);
}

static int prepare_command(sbx_command *command, sbx_error **err)
{
    struct utsname host = {0};
    uname(&host);
    sbx_command_capture(command, 1024, SBX_CAPTURE_MERGED | SBX_CAPTURE_TEXT);
    sbx_command_set_timeout(command, 20 * SECOND);
    return sbx_command_set_env(command, "HOST_KERNEL", host.version, err);
}

static void policy_cleanup(sbx_policy **policy)
{
    sbx_policy_free(*policy);
}

static void command_cleanup(sbx_command **command)
{
    sbx_command_free(*command);
}

static sbx_process *run_probe(struct arena *arena, const struct wall_check *check,
                              const char *scratch, sbx_error **err)
{
    __attribute__((cleanup(policy_cleanup))) sbx_policy *policy = sbx_policy_new();
    __attribute__((cleanup(command_cleanup))) sbx_command *command =
        sbx_command_new_script("/bin/sh", check->probe);
    if (!policy || !command) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    if (fill_policy(arena, policy, check, scratch, err) < 0)
        return NULL;
    if (prepare_command(command, err) < 0)
        return NULL;
    return sbx_run(policy, command, err);
}

/* An error's message ends with what to do, in brackets. That part becomes the fix. */
static struct check_result failed_with(struct arena *arena, const char *message)
{
    const char *bracket = strstr(message, " (");
    if (!bracket || !ends_with(message, ")"))
        return (struct check_result){"failed", arena_copy(arena, message)};
    const char *advice = bracket + strlen(" (");
    return (struct check_result){"failed", arena_slice(arena, message, (size_t)(bracket - message)),
                                 arena_slice(arena, advice, strlen(advice) - strlen(")"))};
}

static bool wall_held(const struct wall_check *check, const struct result *result)
{
    if (!check->limit)
        return result->exit_code == 0;
    if (!(result->limits_hit & check->limit))
        return false;
    return !check->outcome || result->outcome == check->outcome;
}

/* The last of the report's "degraded" entries that concerns this wall, or NULL. */
static const char *find_shortfall(struct arena *arena, const struct wall_check *check,
                                  const struct result *result)
{
    strings kinds = strings_split(arena, text_or(check->shortfalls, ""), ' ');
    const char *found = NULL;
    each (text, result->degraded)
        if (strings_have(&kinds, arena_slice(arena, *text, strcspn(*text, ":"))))
            found = *text;
    return found;
}

static struct check_result judge(struct arena *arena, const struct wall_check *check,
                                 const struct result *result)
{
    if (result->outcome == SBX_SETUP_FAILED || result->outcome == SBX_EXEC_FAILED)
        return failed_with(arena, text_or(result->message, "the probe did not start"));
    if (!wall_held(check, result))
        return (struct check_result){"failed", "the probe got past this wall",
                                     "report it as SECURITY.md says"};
    const char *shortfall = find_shortfall(arena, check, result);
    if (shortfall)
        return (struct check_result){"weaker", arena_copy(arena, shortfall), check->fix};
    return (struct check_result){"ok"};
}

static struct check_result try_wall(struct arena *arena, const struct wall_check *check,
                                    const char *scratch)
{
    cleanup_error sbx_error *error = NULL;
    sbx_process *process = run_probe(arena, check, scratch, &error);
    if (!process)
        return failed_with(arena, error_message(error));
    struct check_result result = judge(arena, check, &sbx_process_wait(process)->result);
    sbx_process_free(process);
    return result;
}

static void add_as_json(json_object *list, const struct wall_check *check,
                        const struct check_result *result)
{
    json_object *item = json_put(list, NULL, json_object_new_object());
    json_put(item, "runtime", json_new_text(check->runtime));
    json_put(item, "check", json_new_text(check->name));
    json_put(item, "status", json_new_text(result->status));
    json_put(item, "detail", json_new_text(result->detail));
    json_put(item, "fix", json_new_text(result->fix));
}

static void add_as_text(struct buf *text, const struct wall_check *check,
                        const struct check_result *result)
{
    buf_printf(text, "  %-12s%s\n", result->status, check->name);
    if (result->detail)
        buf_printf(text, "%14s%s\n", "", result->detail);
    if (result->fix)
        buf_printf(text, "%14sfix: %s\n", "", result->fix);
}

/* Adds each result to `list` and to `text`. Returns whether the default sandbox works. */
static bool try_all_walls(struct arena *arena, const char *scratch, json_object *list,
                          struct buf *text)
{
    bool native_starts = true;
    bool default_works = true;
    const char *heading = NULL;
    check_list all = list_checks(arena);
    each (check, all) {
        bool native = equal(check->runtime, "native");
        if (native && !native_starts)
            continue;
        struct check_result result = try_wall(arena, check, scratch);
        if (equal(result.status, "failed")) {
            if (check == all.items)
                native_starts = false;
            /* The other tiers are optional, and the default sandbox has no workspace. */
            if (!native)
                result.status = "unavailable";
            else if (!equal(check->option, "workspace"))
                default_works = false;
        }
        if (!equal(heading, check->runtime))
            buf_printf(text, "--runtime %s\n", check->runtime);
        heading = check->runtime;
        add_as_json(list, check, &result);
        add_as_text(text, check, &result);
    }
    return default_works;
}

/* Makes a folder with a project in it. If that fails, the checks of workspaces say so. */
static bool make_scratch(struct arena *arena, char *scratch, size_t size)
{
    for (const char *const *parent = WORDS("/var/tmp", "/tmp"); *parent; parent++) {
        snprintf(scratch, size, "%s/sbx-doctor-XXXXXX", *parent);
        if (!mkdtemp(scratch))
            continue;
        (void)mkdir(path_join(arena, scratch, "project"), 0700);
        return true;
    }
    return false;
}

static void replace_with_json(struct buf *text, json_object *root)
{
    cleanup_free char *json = json_print(root, true);
    buf_truncate(text, 0);
    if (json)
        buf_printf(text, "%s\n", json);
    else
        text->failed = true;
}

char *sbx_doctor(unsigned flags, bool *usable)
{
    static const char untried[] = "The firecracker back end has not been run on real hardware.";
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf text = {0};
    cleanup_json json_object *root = json_object_new_object();
    json_put(root, "version", json_object_new_int(DOCTOR_VERSION));
    json_object *list = json_put(root, "checks", json_object_new_array());

    char scratch[32];
    bool has_scratch = make_scratch(&arena, scratch, sizeof scratch);
    bool works = try_all_walls(&arena, scratch, list, &text);
    if (has_scratch)
        (void)remove_tree(AT_FDCWD, scratch);
    if (usable)
        *usable = works;

    json_put(root, "usable", json_object_new_boolean(works));
    json_object *notes = json_put(root, "notes", json_object_new_array());
    json_put(notes, NULL, json_new_text(untried));
    const char *verdict = works ? "works" : "does not work here";
    buf_printf(&text, "%s\n\nThe default sandbox %s.\n", untried, verdict);
    if (flags & SBX_DOCTOR_JSON)
        replace_with_json(&text, root);
    if (arena.failed)
        return NULL;
    return buf_take(&text);
}
