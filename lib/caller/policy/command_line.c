/* Sets options by name, and reads them from a command line as Docker does. */
#include "caller/policy/policy.h"

int sbx_policy_set(sbx_policy *policy, const char *name, const char *value, sbx_error **err)
{
    const struct option *option = option_find(name, "", err);
    if (!option)
        return -1;
    if (!value && option->argument)
        return fail(err, EINVAL, "--%s needs a value: %s", option->name, option->argument);
    struct policy_entry entry = {option, text_or(value, "true"), LAYER_FLAG};
    if (policy_check_entry(policy, &entry, NULL, err) < 0)
        return -1;
    if (equal(option->name, "policy") && policy_load(policy, entry.value, err) < 0)
        return -1;
    return policy_add_entry(policy, &entry, err);
}

struct arguments {
    int count;
    char *const *words;
    int *index;
};

/* `attached` is the value that came in the same word, if any. */
static int take(sbx_policy *policy, const struct option *option, const char *attached,
                struct arguments arguments, sbx_error **err)
{
    if (!attached && option->argument && *arguments.index < arguments.count)
        attached = arguments.words[(*arguments.index)++];
    return sbx_policy_set(policy, option->name, attached, err);
}

static int take_long(sbx_policy *policy, const char *word, struct arguments arguments,
                     sbx_error **err)
{
    size_t length = strcspn(word, "=");
    cleanup_free char *name = strndup(word, length);
    if (!name)
        return fail_memory(err);
    const struct option *option = option_find(name, "--", err);
    return option ? take(policy, option, word[length] ? word + length + 1 : NULL, arguments, err)
                  : -1;
}

static int take_letters(sbx_policy *policy, const char *letters, struct arguments arguments,
                        sbx_error **err)
{
    for (; *letters; letters++) {
        const struct option *option = option_by_letter(*letters, err);
        const char *rest = letters + 1;
        if (!option)
            return -1;
        if (option->argument || *rest == '=')
            return take(policy, option, *rest ? rest + (*rest == '=') : NULL, arguments, err);
        if (take(policy, option, NULL, arguments, err) < 0)
            return -1;
    }
    return 0;
}

int sbx_policy_parse_argument(sbx_policy *policy, int argc, char *const argv[], int *index,
                              sbx_error **err)
{
    struct arguments arguments = {argc, argv, index};
    if (*index >= argc || argv[*index][0] != '-' || !argv[*index][1])
        return 0;
    const char *word = argv[(*index)++];
    if (equal(word, "--"))
        return 0;
    int result = word[1] == '-' ? take_long(policy, word + 2, arguments, err)
                                : take_letters(policy, word + 1, arguments, err);
    return result < 0 ? -1 : 1;
}
