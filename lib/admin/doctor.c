/* Tries the walls. Each probe is a line of shell that succeeds if its wall holds, and is harmless
 * if not. */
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

struct check {
    const char *runtime, *name, *probe;
    const char *option, *value;
    sbx_outcome outcome;
    unsigned limit;         /* That the probe must hit, instead of succeeding. */
    const char *shortfalls; /* The kinds of "degraded" entries that concern it. */
    const char *fix;        /* For those. */
};

#define CGROUP_FIX                                                                                 \
    "run from a systemd login, or in a cgroup that is delegated with memory, pids and cpu "        \
    "(Delegate=yes for a service; Delegate=cpu memory pids for user@.service)"
#define KERNEL_FIX "use a newer kernel, with landlock in its lsm= list"

/* clang-format off */
static const struct check checks[] = {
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
    {"runsc", "a kernel of its own", OWN_KERNEL},
    {"qemu", "a kernel of its own", OWN_KERNEL},
    {"firecracker", "a kernel of its own", OWN_KERNEL},
};
/* clang-format on */

struct finding {
    const char *status, *detail, *fix;
};

static sbx_process *run(struct arena *arena, const struct check *check, const char *scratch,
                        sbx_error **err)
{
    struct utsname host = {0};
    sbx_policy *policy = sbx_policy_new();
    sbx_command *command = sbx_command_new_script("/bin/sh", check->probe);
    sbx_process *process = NULL;
    uname(&host);
    if (!policy || !command) {
        error_set(err, ENOMEM, "out of memory");
    } else if (sbx_policy_set(policy, "runtime", check->runtime, err) == 0 &&
               sbx_command_set_env(command, "HOST_KERNEL", host.version, err) == 0 &&
               (!check->option ||
                sbx_policy_set(policy, check->option, arena_printf(arena, check->value, scratch),
                               err) == 0) &&
               (!check->option || !ends_with(check->value, ":cow") ||
                sbx_policy_set(policy, "changes", path_join(arena, scratch, "changes"), err) ==
                    0)) {
        sbx_command_capture(command, 1024, SBX_CAPTURE_MERGED | SBX_CAPTURE_TEXT);
        sbx_command_set_timeout(command, 20 * SECOND);
        process = sbx_run(policy, command, err);
    }
    sbx_command_free(command);
    sbx_policy_free(policy);
    return process;
}

/* Every message ends with what to do, in brackets. */
static struct finding from_message(struct arena *arena, const char *message)
{
    const char *advice = ends_with(message, ")") ? strstr(message, " (") : NULL;
    if (!advice)
        return (struct finding){"failed", arena_copy(arena, message)};
    return (struct finding){"failed", arena_slice(arena, message, (size_t)(advice - message)),
                            arena_slice(arena, advice + 2, strlen(advice) - 3)};
}

static struct finding examine(struct arena *arena, const struct check *check, const char *scratch)
{
    cleanup_error sbx_error *error = NULL;
    sbx_process *process = run(arena, check, scratch, &error);
    if (!process)
        return from_message(arena, error_message(error));
    const struct result *result = &sbx_process_wait(process)->result;
    strings kinds = strings_split(arena, check->shortfalls ? check->shortfalls : "", ' ');
    struct finding finding = {"ok"};
    each (text, result->degraded)
        if (strings_have(&kinds, arena_slice(arena, *text, strcspn(*text, ":"))))
            finding = (struct finding){"weaker", arena_copy(arena, *text), check->fix};
    if (result->outcome == SBX_SETUP_FAILED || result->outcome == SBX_EXEC_FAILED)
        finding =
            from_message(arena, result->message ? result->message : "the probe did not start");
    else if (check->limit ? !(result->limits_hit & check->limit) ||
                                (check->outcome && result->outcome != check->outcome)
                          : result->exit_code != 0)
        finding = (struct finding){"failed", "the probe got past this wall",
                                   "report it as SECURITY.md says"};
    sbx_process_free(process);
    return finding;
}

static void record(json_object *list, struct buf *text, const struct check *check,
                   struct finding finding)
{
    json_object *item = json_put(list, NULL, json_object_new_object());
    const char *fields[][2] = {{"runtime", check->runtime},
                               {"check", check->name},
                               {"status", finding.status},
                               {"detail", finding.detail},
                               {"fix", finding.fix}};
    for (size_t i = 0; i < COUNT(fields); i++)
        json_put(item, fields[i][0], json_new_text(fields[i][1]));
    if (check == checks || !equal(check[-1].runtime, check->runtime))
        buf_printf(text, "--runtime %s\n", check->runtime);
    buf_printf(text, "  %-12s%s\n", finding.status, check->name);
    if (finding.detail)
        buf_printf(text, "%14s%s\n", "", finding.detail);
    if (finding.fix)
        buf_printf(text, "%14sfix: %s\n", "", finding.fix);
}

char *sbx_doctor(unsigned flags, bool *usable)
{
    static const char untried[] = "The firecracker back end has not been run on real hardware.";
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf text = {0};
    cleanup_json json_object *root = json_object_new_object();
    char scratch[] = "/var/tmp/sbx-doctor-XXXXXX";
    /* Where that cannot be written, /tmp may. */
    const char *folder =
        mkdtemp(scratch) ? scratch : mkdtemp(strcpy(scratch, "/tmp/sbx-doctor-XXXXXX"));
    bool starts = true, holds = true;
    if (folder)
        (void)mkdir(path_join(&arena, folder, "project"), 0700);
    json_put(root, "version", json_object_new_int(DOCTOR_VERSION));
    json_object *list = json_put(root, "checks", json_object_new_array());
    for (const struct check *check = checks; check < checks + COUNT(checks); check++) {
        bool native = equal(check->runtime, "native");
        if (native && !starts)
            continue;
        struct finding finding = examine(&arena, check, scratch);
        bool failed = equal(finding.status, "failed");
        starts &= !failed || check != checks;
        holds &= !failed || !native || equal(check->option, "workspace");
        if (failed && !native)
            finding.status = "unavailable";
        record(list, &text, check, finding);
    }
    if (folder)
        (void)remove_tree(AT_FDCWD, folder);
    if (usable)
        *usable = holds;
    json_put(root, "usable", json_object_new_boolean(holds));
    json_put(json_put(root, "notes", json_object_new_array()), NULL, json_new_text(untried));
    buf_printf(&text, "%s\n\nThe default sandbox %s.\n", untried,
               holds ? "works" : "does not work here");
    if (flags & SBX_DOCTOR_JSON) {
        cleanup_free char *json = json_print(root, true);
        buf_truncate(&text, 0);
        buf_printf(&text, "%s\n", json ? json : "");
        text.failed |= !json;
    }
    return arena.failed ? NULL : buf_take(&text);
}
