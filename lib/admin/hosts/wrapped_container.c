/* sbx takes Docker's flags, so `docker run FLAGS IMAGE` becomes `FLAGS --image IMAGE`. */
#include "admin/hosts/wrapping.h"

#include "common/base/path.h"
#include "common/plan/environment.h"

/* sbx has more options, but an entry that Docker would refuse must not get at them. */
static const char *const carried_over[] = {
    "volume", "tmpfs",   "workdir",  "user",     "memory",  "cpus",         "pids-limit", "ulimit",
    "device", "publish", "hostname", "env-file", "network", "security-opt", NULL};

/* The number of words of a flag that makes no difference to a server in a sandbox, or 0. */
static int needless_words(const char *const words[], size_t count)
{
    const char *const *flags = WORDS("--pull", "--name", "--label", "--log-driver");
    for (; *flags; flags++) {
        const char *rest = after(words[0], *flags);
        if (rest && *rest == '=')
            return 1;
        if (equal(rest, "") && count > 1)
            return 2;
    }
    return 0;
}

/* A value among the arguments is open to every user of the machine, so it moves into the entry. */
static void take_variable(struct wrapping *wrapping, const char *assignment)
{
    const char *name = arena_slice(wrapping->arena, assignment, strcspn(assignment, "="));
    const char *value = after(assignment + strlen(name), "=");
    if (value)
        entry_set_variable(wrapping->entry, name, value);
    strings_add_once(wrapping->arena, &wrapping->variables, name);
}

/* The host sets the entry's variables for sbx-mcp too, which must not obey the container's. */
static bool would_act_on_sbx(const char *assignment)
{
    const char *const *starts = WORDS("LD_", "XDG_", "GCONV_PATH=", "HOME=", "PATH=", "SSL_CERT_");
    for (; *starts; starts++)
        if (after(assignment, *starts))
            return true;
    return false;
}

static int check_volume(struct wrapping *wrapping, const char *value)
{
    const char *source = arena_slice(wrapping->arena, value, strcspn(value, ":"));
    struct stat status;
    bool is_socket = stat(source, &status) == 0 && S_ISSOCK(status.st_mode);
    if (is_socket || ends_with(source, "/docker.sock"))
        return fail(wrapping->err, EPERM,
                    "it mounts the socket %s, through which it could leave any sandbox", source);
    return 0;
}

/* `written` is the flag's last word, with the host's references still in it. */
static int take_entry(struct wrapping *wrapping, const struct policy_entry *flag,
                      const char *written)
{
    const char *name = flag->option->name;
    if ((flag->option->traits & OPTION_NO_EFFECT) || equal(name, "tty"))
        return 0;
    if (equal(name, "env")) {
        const char *variable = arena_slice(wrapping->arena, flag->value, strcspn(flag->value, "="));
        const char *assignment = strstr(written, arena_printf(wrapping->arena, "%s=", variable));
        if (would_act_on_sbx(flag->value))
            return wrapping_option(wrapping, name, text_or(assignment, flag->value));
        take_variable(wrapping, text_or(assignment, flag->value));
        return 0;
    }
    if (index_of(carried_over, name) < 0)
        return fail(wrapping->err, EINVAL, "--%s is no flag of docker run", name);
    if (equal(name, "volume") && check_volume(wrapping, flag->value) < 0)
        return -1;
    if (equal(name, "volume") && after(written, "${"))
        return wrapping_option(wrapping, name, written);
    return wrapping_option(wrapping, name, flag->value);
}

/* Moves *index to the image's name. */
static int take_flags(struct wrapping *wrapping, sbx_policy *flags, int *index)
{
    const strings *words = &wrapping->expanded;
    while ((size_t)*index < words->count) {
        int needless = needless_words(words->items + *index, words->count - (size_t)*index);
        *index += needless;
        if (needless)
            continue;
        size_t known = flags->entries.count;
        int found = sbx_policy_parse_argument(flags, (int)words->count, (char *const *)words->items,
                                              index, wrapping->err);
        if (found <= 0)
            return found;
        const char *written = wrapping->command.items[*index - 1];
        for (; known < flags->entries.count; known++)
            if (take_entry(wrapping, &flags->entries.items[known], written) < 0)
                return -1;
    }
    return 0;
}

int wrapping_add_container(struct wrapping *wrapping)
{
    strings *command = &wrapping->command;
    int index = 1;
    if (command->count > 1 && equal(command->items[index], "container"))
        index++;
    if ((size_t)index >= command->count || !equal(command->items[index], "run"))
        return fail(wrapping->err, ENOTSUP,
                    "it would run in Docker's daemon, outside any sandbox (only `%s run` can be "
                    "turned into one)",
                    path_name(command->items[0]));
    index++;
    sbx_policy *flags = sbx_policy_new();
    if (!flags)
        return fail_memory(wrapping->err);
    int result = take_flags(wrapping, flags, &index);
    sbx_policy_free(flags);
    if (result < 0)
        return -1;
    if ((size_t)index >= command->count)
        return fail(wrapping->err, EINVAL, "its command names no image");
    if (wrapping_option(wrapping, "image", command->items[index]) < 0)
        return -1;
    *command = (strings){command->items + index + 1, command->count - (size_t)index - 1};
    wrapping->environment = entry_environment(wrapping->entry);
    return 0;
}
