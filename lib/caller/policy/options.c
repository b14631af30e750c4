/* The table of options, and looking them up. */
#include "caller/policy/options.h"

#include "caller/policy/network_values.h"
#include "caller/policy/values.h"
#include "common/base/text.h"
#include "common/data/data.h"
#include "tiers/tier_names.h"

#include <sandbox/sandbox.h>

#define AT(member) offsetof(struct settings, member)
#define LIST OPTION_REPEATS
#define PATH OPTION_PATH

/* clang-format off */
const struct option options[] = {
    {"preset", 0, "NAME", 0, value_preset, AT(preset),
     "start from default, build or strict"},
    {"policy", 0, "FILE", LIST | PATH, value_list, AT(policy_files),
     "read options from a JSON file; flags outrank it"},
    {"agent", 0, "NAME", 0, value_text, AT(agent),
     "run claude-code, codex, gemini or opencode in this project"},
    {"runtime", 0, "NAME", 0, value_runtime, 0,
     "the tier: " TIER_NAMES_IN_WORDS},

    {"memory", 'm', "SIZE", 0, value_memory, 0,
     "memory limit (512m); 0 lifts it"},
    {"cpus", 0, "N", 0, value_cpus, 0,
     "CPU limit (0.5), or all; 0 lifts it"},
    {"pids-limit", 0, "N", 0, value_pids, 0,
     "limit on processes and threads (64); 0 lifts it"},
    {"ulimit", 0, "NAME=SOFT[:HARD]", LIST, value_ulimit, 0,
     "a limit for each process, such as nofile=1024"},
    {"timeout", 0, "DURATION", 0, value_duration, AT(timeout),
     "limit on wall-clock time: 15, 1.5s, 500ms, 2m"},
    {"cpu-time", 0, "DURATION", 0, value_duration, AT(cpu_time),
     "limit on the whole tree's CPU time"},
    {"disk-limit", 0, "SIZE|auto", 0, value_disk_limit, 0,
     "limit on what a cow workspace and a writable root hold"},
    {"require", 0, "cgroup", 0, value_require, 0,
     "refuse to run where limits are only approximated"},

    {"workspace", 0, "DIR[:rw|ro|cow]", PATH, value_workspace, 0,
     "the project folder, also seen as /workspace"},
    {"changes", 0, "DIR", PATH, value_text, AT(changes),
     "where a cow workspace and a writable root keep changes"},
    {"volume", 'v', "SRC:DST[:ro|rw]", LIST | PATH, value_volume, 0,
     "show a file or folder of the host, or a named volume"},
    {"mount", 0, "type=TYPE,KEY=VALUE...", LIST, NULL, 0,
     "Docker's long form of -v (bind, volume) and --tmpfs"},
    {"tmpfs", 0, "DST[:OPTIONS]", LIST, value_tmpfs, 0,
     "a folder in memory, such as /tmp:exec,size=1g"},
    {"hide", 0, "PATH", LIST, value_list, AT(hide),
     "mask a path or glob"},
    {"protected", 0, "pending|read-only", 0, value_protected, 0,
     "hold back a write to a protected file, or refuse it"},
    {"unprotect", 0, "PATH", LIST, value_list, AT(unprotect),
     "let writes to a protected file reach the host unchecked"},
    {"home", 0, "DIR", PATH, value_text, AT(home),
     "a $HOME that lasts between runs"},
    {"toolchain", 0, "NAME|DIR|auto", LIST, value_list, AT(toolchains),
     "show a toolchain of your home, without credentials"},
    {"device", 0, "PATH", LIST, value_device, 0,
     "show a device, or those that a glob matches"},
    {"rootfs", 0, "DIR", PATH, value_text, AT(rootfs),
     "use this folder as the root"},
    {"image", 0, "REF", 0, value_text, AT(image),
     "use a stored image as the root"},
    {"writable-root", 0, NULL, 0, value_switch, AT(writable_root),
     "let commands write that root, as to install packages"},

    {"workdir", 'w', "DIR", 0, value_text, AT(workdir),
     "where the command starts"},
    {"env", 'e', "NAME[=VALUE]", LIST, value_env, 0,
     "set a variable, or pass one of yours"},
    {"env-file", 0, "FILE", LIST | PATH, value_list, AT(env_files),
     "read variables from a file"},
    {"user", 'u', "UID[:GID]", 0, value_user, 0,
     "the identity that the command sees"},
    {"host-root", 0, NULL, 0, value_switch, AT(host_root),
     "as root, keep uid 0 on the host"},
    {"hostname", 0, "NAME", 0, value_hostname, 0,
     "the host name inside (sandbox)"},
    {"name", 0, "NAME", 0, value_text, AT(name),
     "its name for sbx-ctl, and in the audit log"},
    {"detach", 'd', NULL, 0, value_switch, AT(detaches),
     "start it, print its name, and return"},
    {"keep-fd", 0, "N", LIST, value_keep_fd, 0,
     "pass descriptor N in as it is"},
    {"tty", 't', NULL, 0, value_switch, AT(terminal),
     "give the command a private terminal"},

    {"network", 0, "none|host", 0, value_network, 0,
     "no network (none), or all of the host's"},
    {"allow-host", 0, "HOST[:PORT][:ro]", LIST, value_allow_host, 0,
     "allow TCP to a name, *.suffix, address, range or @set"},
    {"ask", 0, NULL, 0, value_switch, AT(asks),
     "ask you about a host that is not allowed"},
    {"ask-timeout", 0, "DURATION", 0, value_duration, AT(ask_timeout),
     "how long a question waits for its answer (45)"},
    {"allow-http", 0, "'METHODS URL'", LIST, value_allow_http, 0,
     "allow just these requests; * in the path is any text"},
    {"allow-push", 0, "HOST/REPO:REFS", LIST, value_allow_push, 0,
     "allow a git push over HTTPS to just these refs"},
    {"secret", 0, "env=NAME,host=HOST", LIST, value_secret, 0,
     "a token that works for HOST, and is never inside"},
    {"publish", 'p', "[ADDR:]PORT:PORT", LIST, value_publish, 0,
     "lead a port of the host's loopback into the sandbox"},

    {"security-opt", 0, "OPTION", LIST, value_security, 0,
     "seccomp=default|strict|unconfined|FILE; nesting"},
    {"on-violation", 0, "report|error", 0, value_on_violation, 0,
     "let a blocked call fail (report), or end the sandbox"},
    {"learn", 0, "FILE", PATH, value_text, AT(learn),
     "write the policy that the command turns out to need"},
    {"report", 0, "FILE", PATH, value_text, AT(report),
     "write a JSON report"},
    {"audit-log", 0, "FILE", PATH, value_text, AT(audit_log),
     "append a JSON line for each run"},

    {"interactive", 'i', NULL, OPTION_NO_EFFECT, value_always, 0, "always in force"},
    {"rm", 0, NULL, OPTION_NO_EFFECT, value_always, 0, "always in force"},
    {"init", 0, NULL, OPTION_NO_EFFECT, value_always, 0, "always in force"},
    {"read-only", 0, NULL, OPTION_NO_EFFECT, value_always, 0, "always in force"},
    {"cap-drop", 0, "ALL", LIST | OPTION_NO_EFFECT, value_always, 0, "always in force"},
};
/* clang-format on */

const size_t option_count = COUNT(options);

/* If `flag` is one of Docker's that sbx lacks, stores an error that says what to use instead. */
static bool refuse_docker_flag(const char *flag, sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    each_line (line, &arena, data_docker_flags) {
        const char *advice = after(line, flag);
        if (advice && *advice == ' ') {
            error_set(err, ENOTSUP, "Docker's %s is not supported (%s)", flag, advice + 1);
            return true;
        }
    }
    return false;
}

const struct option *option_find(const char *name, const char *dashes, sbx_error **err)
{
    if (equal(name, "net"))
        name = "network";
    for (size_t i = 0; i < option_count; i++)
        if (equal(options[i].name, name))
            return &options[i];

    char flag[64];
    const char *nearest = NULL;
    snprintf(flag, sizeof flag, "--%s", name);
    for (size_t i = 0; i < option_count; i++)
        text_nearest(name, options[i].name, &nearest);
    if (!refuse_docker_flag(flag, err))
        error_set(err, EINVAL, "unknown option '%s%s' (did you mean '%s%s'?)", dashes, name, dashes,
                  nearest);
    return NULL;
}

const struct option *option_by_letter(char letter, sbx_error **err)
{
    char flag[] = {'-', letter, '\0'};
    for (size_t i = 0; i < option_count; i++)
        if (options[i].letter == letter)
            return &options[i];
    /* Docker has -h for this, but --help does not list it. */
    if (letter == 'h')
        return option_find("hostname", "--", err);
    if (!refuse_docker_flag(flag, err))
        error_set(err, EINVAL, "unknown option '%s' (see --help)", flag);
    return NULL;
}

char *sbx_policy_help(void)
{
    struct buf text = {0};
    for (const struct option *option = options; option < options + option_count; option++) {
        char usage[64];
        snprintf(usage, sizeof usage, "--%s %s", option->name, text_or(option->argument, ""));
        if (option->letter)
            buf_printf(&text, "  -%c, %-31s%s\n", option->letter, usage, option->help);
        else
            buf_printf(&text, "      %-31s%s\n", usage, option->help);
    }
    return buf_take(&text);
}
