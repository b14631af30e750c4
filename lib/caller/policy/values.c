/* Parses and checks the values of options. */
#include "caller/policy/values.h"

#include "caller/policy/docker_mounts.h"
#include "common/base/buf.h"
#include "common/base/path.h"
#include "common/base/units.h"
#include "tiers/tier_names.h"

#include <sandbox/sandbox.h>
#include <sched.h>
#include <sys/resource.h>

/* Every parser has the same arguments, and few need them all. */
#define FIELD(type) ((type *)(void *)((char *)settings + option->field))

enum { CPUS_MAX = 100000, PIDS_MAX = 4194304, KEEP_FD_MAX = 1023 };

/* Returns the position of `value` among `choices`. */
static int choose(const char *value, const char *const *choices, sbx_error **err)
{
    int choice = index_of(choices, value);
    if (choice >= 0)
        return choice;
    cleanup_buf struct buf list = {0};
    buf_puts(&list, choices[0]);
    for (size_t i = 1; choices[i]; i++) {
        const char *separator = choices[i + 1] ? ", " : " or ";
        buf_printf(&list, "%s%s", separator, choices[i]);
    }
    return fail(err, EINVAL, "expected %s", buf_text(&list));
}

static int choose_flag(const char *value, const char *no, const char *yes, bool *flag,
                       sbx_error **err)
{
    if (choose(value, WORDS(no, yes), err) < 0)
        return -1;
    *flag = equal(value, yes);
    return 0;
}

int sbx_parse_size(const char *text, uint64_t *bytes, sbx_error **err)
{
    if (!parse_size(text, bytes))
        return fail(err, EINVAL, "expected a size such as 512m or 2g");
    return 0;
}

int sbx_parse_duration(const char *text, uint64_t *microseconds, sbx_error **err)
{
    if (!parse_duration(text, microseconds))
        return fail(err, EINVAL, "expected a duration such as 15, 1.5s, 500ms or 2m");
    return 0;
}

PARSER(value_text)
{
    *FIELD(const char *) = value;
    return 0;
}

PARSER(value_list)
{
    strings_add_once(settings->arena, FIELD(strings), value);
    return 0;
}

PARSER(value_switch)
{
    return choose_flag(value, "false", "true", FIELD(bool), err);
}

PARSER(value_always)
{
    if (!option->argument && !equal(value, "true"))
        return fail(err, EINVAL, "this is always in force and cannot be turned off");
    return 0;
}

PARSER(value_duration)
{
    return sbx_parse_duration(value, FIELD(uint64_t), err);
}

PARSER(value_preset)
{
    if (choose(value, WORDS("default", "build", "strict"), err) < 0)
        return -1;
    settings->preset = value;
    return 0;
}

PARSER(value_runtime)
{
    int choice = choose(value, WORDS(TIER_NAMES), err);
    if (choice < 0)
        return -1;
    settings->tier = (unsigned)choice;
    return 0;
}

PARSER(value_memory)
{
    if (sbx_parse_size(value, &settings->limits.memory, err) < 0)
        return -1;
    if (settings->limits.memory && settings->limits.memory < 4 * MIB)
        return fail(err, EINVAL, "the least is 4m (a number without a unit counts bytes)");
    return 0;
}

PARSER(value_disk_limit)
{
    if (equal(value, "auto")) {
        settings->disk_limit = DISK_LIMIT_AUTOMATIC;
        return 0;
    }
    if (sbx_parse_size(value, &settings->disk_limit, err) < 0)
        return -1;
    if (settings->disk_limit && settings->disk_limit < MIB)
        return fail(err, EINVAL, "the least is 1m (a number without a unit counts bytes)");
    return 0;
}

static uint64_t usable_cpus(void)
{
    cpu_set_t usable;
    if (sched_getaffinity(0, sizeof usable, &usable) < 0)
        return CPU_SETSIZE;
    return (uint64_t)CPU_COUNT(&usable);
}

/* Zero lifts the limit. */
static bool parse_cpus(const char *value, uint64_t *cpus)
{
    if (!parse_scaled(value, ONE_CPU, cpus))
        return false;
    if (*cpus == 0)
        return true;
    return *cpus >= ONE_CPU / 100 && *cpus <= CPUS_MAX * ONE_CPU;
}

PARSER(value_cpus)
{
    if (equal(value, "all"))
        settings->limits.cpus = ONE_CPU * usable_cpus();
    else if (!parse_cpus(value, &settings->limits.cpus))
        return fail(err, EINVAL, "expected a number of CPUs such as 0.5 or 2, at least 0.01");
    return 0;
}

PARSER(value_pids)
{
    /* Docker lifts the limit with either. */
    if (equal(value, "-1"))
        value = "0";
    if (!parse_count(value, PIDS_MAX, &settings->limits.pids))
        return fail(err, EINVAL, "expected a whole number up to %d", PIDS_MAX);
    return 0;
}

static bool parse_rlimit(const char *text, uint64_t *out)
{
    if (index_of(WORDS("-1", "unlimited"), text) < 0)
        return parse_count(text, INT64_MAX, out);
    *out = RLIM_INFINITY;
    return true;
}

/* "SOFT:HARD", or one number for both. */
static bool parse_soft_and_hard(struct arena *arena, const char *text, struct ulimit *limit)
{
    strings numbers = strings_split(arena, text, ':');
    if (numbers.count < 1 || numbers.count > 2)
        return false;
    if (!parse_rlimit(numbers.items[0], &limit->soft))
        return false;
    if (!parse_rlimit(numbers.items[numbers.count - 1], &limit->hard))
        return false;
    return limit->soft <= limit->hard;
}

PARSER(value_ulimit)
{
    static const char *const names[] = {
        "core",  "cpu", "data",   "fsize",  "locks",      "memlock", "msgqueue", "nice", "nofile",
        "nproc", "rss", "rtprio", "rttime", "sigpending", "stack",   "as",       NULL};
    static const int resources[] = {
        RLIMIT_CORE,   RLIMIT_CPU,        RLIMIT_DATA,     RLIMIT_FSIZE,
        RLIMIT_LOCKS,  RLIMIT_MEMLOCK,    RLIMIT_MSGQUEUE, RLIMIT_NICE,
        RLIMIT_NOFILE, RLIMIT_NPROC,      RLIMIT_RSS,      RLIMIT_RTPRIO,
        RLIMIT_RTTIME, RLIMIT_SIGPENDING, RLIMIT_STACK,    RLIMIT_AS};
    size_t length = strcspn(value, "=");
    int choice = choose(arena_slice(settings->arena, value, length), names, err);
    if (choice < 0)
        return -1;
    struct ulimit limit = {.resource = resources[choice]};
    const char *numbers = text_or(after(value + length, "="), "");
    if (!parse_soft_and_hard(settings->arena, numbers, &limit))
        return fail(err, EINVAL, "expected NAME=SOFT[:HARD], with SOFT at most HARD");
    each (earlier, settings->ulimits) {
        if (earlier->resource == limit.resource) {
            *earlier = limit;
            return 0;
        }
    }
    *vec_push(settings->arena, &settings->ulimits) = limit;
    return 0;
}

PARSER(value_require)
{
    return choose_flag(value, "none", "cgroup", &settings->require_cgroup, err);
}

enum workspace_mode workspace_mode_of(const char *value, size_t *path_length)
{
    static const char *const endings[] = {
        [WORKSPACE_RW] = ":rw",
        [WORKSPACE_RO] = ":ro",
        [WORKSPACE_COW] = ":cow",
    };
    *path_length = strlen(value);
    for (enum workspace_mode mode = WORKSPACE_RW; mode <= WORKSPACE_COW; mode++) {
        if (ends_with(value, endings[mode])) {
            *path_length -= strlen(endings[mode]);
            return mode;
        }
    }
    return WORKSPACE_UNSAID;
}

PARSER(value_workspace)
{
    size_t length;
    settings->workspace_mode = workspace_mode_of(value, &length);
    settings->workspace = arena_slice(settings->arena, value, length);
    return 0;
}

static int parse_target(struct settings *settings, const char *text, size_t length,
                        const char **target, sbx_error **err)
{
    if (*text != '/')
        return fail(err, EINVAL, "the path inside the sandbox must be absolute");
    *target = path_clean(settings->arena, "/", arena_slice(settings->arena, text, length));
    if (equal(*target, "/") || path_within(*target, "/proc"))
        return fail(err, EINVAL,
                    "nothing can be mounted on / or in /proc (for another root, use --rootfs)");
    return 0;
}

/* It is the last ":/", so that the source may hold colons. */
const char *volume_source_end(const char *value)
{
    const char *last = NULL;
    for (const char *at = strstr(value, ":/"); at; at = strstr(at + 1, ":/"))
        last = at;
    return last;
}

/* A policy holds a named volume as its folder, which means the same wherever it is read. */
static bool is_named_volume(struct arena *arena, const char *source)
{
    const char *name = path_name(source);
    return is_volume_name(name) && equal(source, volume_folder(arena, name));
}

PARSER(value_volume)
{
    const char *source_end = volume_source_end(value);
    if (!source_end)
        return fail(err, EINVAL, "expected SRC:DST[:ro|rw], with an absolute DST");
    const char *target = source_end + 1;
    size_t target_length = strcspn(target, ":");
    const char *labels = text_or(after(target + target_length, ":"), "rw");
    struct volume volume = {.source =
                                arena_slice(settings->arena, value, (size_t)(source_end - value))};
    if (parse_target(settings, target, target_length, &volume.target, err) < 0)
        return -1;
    if (volume_read_labels(settings->arena, labels, &volume, err) < 0)
        return -1;
    volume.is_named = is_named_volume(settings->arena, volume.source);
    *vec_push(settings->arena, &settings->volumes) = volume;
    return 0;
}

static bool is_octal_mode(const char *text)
{
    size_t length = strlen(text);
    if (length == 0 || length > 4)
        return false;
    return strspn(text, "01234567") == length;
}

static int parse_tmpfs_option(struct tmpfs *tmpfs, const char *word, sbx_error **err)
{
    const char *size = after(word, "size=");
    const char *inodes = after(word, "nr_inodes=");
    const char *mode = after(word, "mode=");
    if (size)
        return sbx_parse_size(size, &tmpfs->size, err);
    if (inodes)
        return sbx_parse_size(inodes, &tmpfs->inodes, err);
    if (mode && is_octal_mode(mode))
        tmpfs->mode = (unsigned)strtoul(mode, NULL, 8);
    else if (equal(word, "exec") || equal(word, "noexec"))
        tmpfs->executable = equal(word, "exec");
    else if (equal(word, "ro") || equal(word, "rw"))
        tmpfs->read_only = equal(word, "ro");
    else if (index_of(WORDS("nosuid", "nodev", "relatime", "noatime"), word) < 0)
        return fail(err, EINVAL,
                    "unknown option '%s' (expected rw, ro, exec, noexec, nosuid, "
                    "nodev, size=, nr_inodes= or mode=)",
                    word);
    return 0;
}

PARSER(value_tmpfs)
{
    struct tmpfs tmpfs = {.mode = 01777};
    strings words = {0};
    size_t length = strcspn(value, ":");
    if (parse_target(settings, value, length, &tmpfs.target, err) < 0)
        return -1;
    if (value[length])
        words = strings_split(settings->arena, value + length + 1, ',');
    each (word, words)
        if (parse_tmpfs_option(&tmpfs, *word, err) < 0)
            return -1;
    *vec_push(settings->arena, &settings->tmpfs) = tmpfs;
    return 0;
}

/* Docker's "SRC:DST:rwm" is taken where it asks for no more than SRC alone does. */
PARSER(value_device)
{
    const char *path = arena_slice(settings->arena, value, strcspn(value, ":"));
    const char *rest = value + strlen(path);
    if (*rest && after(rest + 1, path))
        rest += 1 + strlen(path);
    if (index_of(WORDS("", ":rw", ":rwm"), rest) < 0)
        return fail(err, EINVAL,
                    "a device keeps its path, and can be read and written (give only "
                    "the path)");
    if (*path != '/' || !path_below(path_clean(settings->arena, "/", path), "/dev"))
        return fail(err, EINVAL, "expected a path or a glob in /dev, such as '/dev/nvidia*'");
    strings_add_once(settings->arena, &settings->devices, path_clean(settings->arena, "/", path));
    return 0;
}

PARSER(value_env)
{
    size_t length = strcspn(value, "=");
    if (length == 0 || strcspn(value, " \t\n") < length)
        return fail(err, EINVAL, "expected NAME or NAME=VALUE, with no space in the name");
    strings_add(settings->arena, &settings->env, value);
    return 0;
}

/* Each part is a number or a name. Names are looked up later, in the sandbox's own root. */
static bool is_identity(const strings *parts)
{
    each (part, *parts)
        if (**part == '\0' || **part == '-')
            return false;
    return parts->count <= 2;
}

PARSER(value_user)
{
    strings parts = strings_split(settings->arena, value, ':');
    if (!is_identity(&parts))
        return fail(err, EINVAL, "expected UID or UID:GID");
    settings->user = value;
    return 0;
}

PARSER(value_hostname)
{
    char name[HOST_NAME_SIZE];
    if (strlen(value) > HOST_NAME_MAX || !name_normalize(value, strlen(value), name))
        return fail(err, EINVAL, "expected at most 64 letters, digits, dots and hyphens");
    settings->hostname = value;
    return 0;
}

PARSER(value_keep_fd)
{
    uint64_t fd;
    if (!parse_count(value, KEEP_FD_MAX, &fd))
        return fail(err, EINVAL, "expected a descriptor's number, at most %d", KEEP_FD_MAX);
    each (earlier, settings->keep_fds)
        if (*earlier == (int)fd)
            return 0;
    *vec_push(settings->arena, &settings->keep_fds) = (int)fd;
    return 0;
}

PARSER(value_network)
{
    if (choose_flag(value, "none", "host", &settings->host_network, err) < 0)
        return fail_advice(err, "for some hosts only, use --allow-host");
    return 0;
}

/* Takes ":PORT" or a whole "PORT" off the end of `text`. */
static bool cut_port(char *text, uint16_t *port)
{
    char *start = strrchr(text, ':');
    const char *digits = text;
    uint64_t number = 0;
    if (start)
        digits = start + 1;
    else
        start = text;
    if (!parse_count(digits, UINT16_MAX, &number))
        return false;
    *start = '\0';
    *port = (uint16_t)number;
    return number > 0;
}

/* What is left before the ports: nothing, an address, or an address in brackets. */
static const char *listening_address(char *text)
{
    if (*text == '\0')
        return "127.0.0.1";
    if (*text != '[' || !ends_with(text, "]"))
        return text;
    text[strlen(text) - 1] = '\0';
    return text + 1;
}

static bool parse_published_port(const char *value, struct published_port *port)
{
    char text[96];
    size_t length = strlen(value);
    if (ends_with(value, "/tcp"))
        length -= strlen("/tcp");
    if (length >= sizeof text)
        return false;
    snprintf(text, sizeof text, "%.*s", (int)length, value);
    if (!cut_port(text, &port->port))
        return false;
    if (!cut_port(text, &port->host.port))
        return false;
    return address_parse(listening_address(text), &port->host.address);
}

PARSER(value_publish)
{
    struct published_port port = {0};
    if (!parse_published_port(value, &port))
        return fail(err, EINVAL, "expected [ADDR:]HOST-PORT:PORT, for TCP, such as 8080:3000");
    each (earlier, settings->published)
        if (memcmp(earlier, &port, sizeof port) == 0)
            return 0;
    *vec_push(settings->arena, &settings->published) = port;
    return 0;
}

PARSER(value_security)
{
    const char *profile = after(value, "seccomp=");
    if (profile && *profile)
        settings->seccomp = profile;
    else if (equal(value, "nesting"))
        settings->allows_nesting = true;
    else if (index_of(WORDS("", ":true", "=true"), after(value, "no-new-privileges")) < 0)
        return fail(err, EINVAL,
                    "expected seccomp=default|strict|unconfined|FILE, nesting, or "
                    "no-new-privileges, which is always in force");
    return 0;
}

PARSER(value_on_violation)
{
    return choose_flag(value, "report", "error", &settings->stop_on_violation, err);
}

PARSER(value_protected)
{
    bool is_read_only;
    if (choose_flag(value, "pending", "read-only", &is_read_only, err) < 0)
        return -1;
    settings->protection = is_read_only ? PROTECTION_READ_ONLY : PROTECTION_PENDING;
    return 0;
}
