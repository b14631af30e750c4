/* Checks sbx-mcp's options now, since a host would hide the error of a server that cannot start. */
#include "admin/hosts/server_arguments.h"

#include "admin/hosts/references.h"
#include "common/base/file.h"
#include "common/base/quote.h"

/* sbx-mcp's own options, which are no part of a policy. Those for HTTP are of no use to a host. */
static bool is_server_option(const char *word)
{
    static const char *const names[] = {"--shell",          "--max-timeout",  "--max-output",
                                        "--max-concurrent", "--max-sessions", "--memory-budget",
                                        "--pool",           "--session-idle", "--results",
                                        "--keep-output",    "--caches"};
    for (size_t i = 0; i < COUNT(names); i++) {
        const char *rest = after(word, names[i]);
        if (!rest)
            continue;
        if (*rest == '\0' || *rest == '=')
            return true;
    }
    return false;
}

static void add_words(struct server_arguments *arguments, const char *const words[], int count)
{
    for (int i = 0; i < count; i++)
        strings_add(arguments->arena, &arguments->words, words[i]);
}

static void add_long_option(struct server_arguments *arguments, const char *name, const char *value)
{
    add_words(arguments, WORDS(arena_printf(arguments->arena, "--%s", name), value), 2);
}

/* Each take_ function takes the option at the start of `words`, and returns its number of words. */
static int take_server_option(struct server_arguments *arguments, const char *const words[],
                              int count, sbx_error **err)
{
    int used = strchr(words[0], '=') ? 1 : 2;
    if (used > count)
        return fail(err, EINVAL, "%s needs a value", words[0]);
    add_words(arguments, words, used);
    return used;
}

static int take_policy_option(struct server_arguments *arguments, const char *const words[],
                              int count, sbx_error **err)
{
    /* No option has more than two words. */
    const char *expanded[2] = {0};
    count = (int)smaller((uint64_t)count, COUNT(expanded));
    for (int i = 0; i < count; i++)
        expanded[i] = references_expand(arguments->arena, arguments->host, words[i]);
    int used = 0;
    int found =
        sbx_policy_parse_argument(arguments->policy, count, (char *const *)expanded, &used, err);
    if (found < 0)
        return -1;
    if (found == 0)
        return fail(err, EINVAL,
                    "'%s' is not an option of sbx-mcp (to confine a server, use --wrap)", words[0]);

    /* Hosts start a server in any directory, so each path is written as the policy resolved it. */
    const entry_list *entries = &arguments->policy->entries;
    const struct policy_entry *added = &entries->items[entries->count - 1];
    if (arguments->drops_ports && equal(added->option->name, "publish"))
        return used;
    bool has_reference = !equal(words[used - 1], expanded[used - 1]);
    if (added->option->argument && !has_reference && !ends_with(words[used - 1], added->value))
        add_long_option(arguments, added->option->name, added->value);
    else
        add_words(arguments, words, used);
    return used;
}

static int take_option(struct server_arguments *arguments, const char *const words[], int count,
                       sbx_error **err)
{
    if (after(words[0], "--http"))
        return fail(err, EINVAL, "a host talks to sbx-mcp on its standard streams (drop %s)",
                    words[0]);
    bool names_workspace = strstr(words[0], WORKSPACE_REFERENCE) ||
                           (count > 1 && strstr(words[1], WORKSPACE_REFERENCE));
    if (names_workspace && arguments->host->references != REFERENCES_EDITOR)
        return fail(err, EINVAL, "%s does not fill in %s (use --project, or give the path)",
                    arguments->host->name, WORKSPACE_REFERENCE);
    if (is_server_option(words[0]))
        return take_server_option(arguments, words, count, err);
    return take_policy_option(arguments, words, count, err);
}

int server_arguments_take(struct server_arguments *arguments, const char *const typed[],
                          sbx_error **err)
{
    int count = 0;
    while (typed && typed[count])
        count++;
    for (int index = 0; index < count;) {
        int used = take_option(arguments, typed + index, count - index, err);
        if (used < 0)
            return -1;
        index += used;
    }
    return 0;
}

int server_arguments_add(struct server_arguments *arguments, const char *name, const char *value,
                         sbx_error **err)
{
    add_long_option(arguments, name, value);
    return sbx_policy_set(arguments->policy, name,
                          references_expand(arguments->arena, arguments->host, value), err);
}

const char *words_flag_value(const strings *words, const char *flag)
{
    const char *value = NULL;
    for (size_t i = 0; i < words->count; i++) {
        const char *rest = after(words->items[i], flag);
        if (rest && *rest == '=')
            value = rest + 1;
        else if (equal(rest, "") && i + 1 < words->count)
            value = words->items[i + 1];
    }
    return value;
}

/* Each option as one text, with its value. */
static strings options_in(struct arena *arena, const strings *words)
{
    strings joined = {0};
    each (word, *words) {
        if (**word == '-' || !joined.count) {
            strings_add(arena, &joined, *word);
            continue;
        }
        const char **last = &joined.items[joined.count - 1];
        *last = arena_printf(arena, "%s=%s", *last, *word);
    }
    return joined;
}

/* A value may be a secret, so only the names are printed. */
void server_arguments_name_dropped(const struct server_arguments *arguments, const strings *former,
                                   struct buf *out)
{
    struct arena *arena = arguments->arena;
    strings kept = options_in(arena, &arguments->words);
    strings earlier = options_in(arena, former);
    strings names = {0};
    each (option, earlier)
        if (!strings_have(&kept, *option))
            strings_add_once(arena, &names, arena_slice(arena, *option, strcspn(*option, "=")));
    each (name, names)
        buf_printf(out,
                   "The entry no longer has its earlier %s (to keep that, give it after --).\n",
                   quote_line(arena, *name));
}

static int describe_workspace(const struct settings *settings, struct buf *out, sbx_error **err)
{
    static const char *const modes[] = {
        [WORKSPACE_UNSAID] = "",
        [WORKSPACE_RW] = "writable",
        [WORKSPACE_RO] = "read-only",
        [WORKSPACE_COW] = "copy-on-write",
    };
    if (!settings->workspace && settings->volumes.count) {
        buf_puts(out, "Workspace: none\n");
        return 0;
    }
    if (!settings->workspace) {
        buf_puts(out,
                 "Workspace: none, so none of your files are visible (add: -- --workspace DIR)\n");
        return 0;
    }
    if (!is_folder(settings->workspace))
        return fail(err, ENOENT, "%s is not a folder (check --workspace)", settings->workspace);
    buf_printf(out, "Workspace: %s (%s)\n", settings->workspace, modes[settings->workspace_mode]);
    return 0;
}

static void warn_of_visible_values(const sbx_policy *policy, struct buf *out)
{
    each (entry, policy->entries) {
        if (entry->layer != LAYER_FLAG || !equal(entry->option->name, "env"))
            continue;
        int length = (int)strcspn(entry->value, "=");
        if (entry->value[length])
            buf_printf(
                out,
                "Warning: every user of this machine can read the value of %.*s in sbx-mcp's "
                "arguments (for a secret, use --env-file FILE)\n",
                length, entry->value);
    }
}

int server_arguments_describe(const struct server_arguments *arguments, struct buf *out,
                              sbx_error **err)
{
    cleanup_arena struct arena arena = {0};
    struct settings settings;
    if (policy_resolve(arguments->policy, &arena, &settings, err) < 0)
        return -1;
    if (describe_workspace(&settings, out, err) < 0)
        return -1;
    warn_of_visible_values(arguments->policy, out);
    cleanup_json json_object *policy = policy_as_json(arguments->policy, false);
    cleanup_free char *text = json_print(policy, false);
    buf_printf(out, "Policy: %s\n", text_or(text, ""));
    return 0;
}
