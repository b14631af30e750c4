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
    if (policy_attach_agent(policy, &entry, err) < 0)
        return -1;
    return policy_add_entry(policy, &entry, err);
}

struct command_line {
    int count;
    char *const *words;
    int *index; /* Of the next word. */
};

/* Takes the next word, or gives NULL at the end. */
static const char *next_word(const struct command_line *line)
{
    if (*line->index >= line->count)
        return NULL;
    const char *word = line->words[*line->index];
    (*line->index)++;
    return word;
}

/* `attached` is what follows the option's name in the same word: "", "=VALUE" or "VALUE". */
static int take_option(sbx_policy *policy, const struct option *option, const char *attached,
                       const struct command_line *line, sbx_error **err)
{
    const char *value = NULL;
    if (*attached)
        value = text_or(after(attached, "="), attached);
    else if (option->argument)
        value = next_word(line);
    return sbx_policy_set(policy, option->name, value, err);
}

static int take_long(sbx_policy *policy, const char *word, const struct command_line *line,
                     sbx_error **err)
{
    size_t length = strcspn(word, "=");
    cleanup_free char *name = strndup(word, length);
    if (!name)
        return fail_memory(err);
    const struct option *option = option_find(name, "--", err);
    if (!option)
        return -1;
    return take_option(policy, option, word + length, line, err);
}

/* Switches may share a word, as in "-it". The first option with a value takes the rest of it. */
static int take_letters(sbx_policy *policy, const char *letters, const struct command_line *line,
                        sbx_error **err)
{
    for (; *letters; letters++) {
        const struct option *option = option_by_letter(*letters, err);
        const char *rest = letters + 1;
        if (!option)
            return -1;
        if (option->argument || *rest == '=')
            return take_option(policy, option, rest, line, err);
        if (take_option(policy, option, "", line, err) < 0)
            return -1;
    }
    return 0;
}

static int take_word(sbx_policy *policy, const char *word, const struct command_line *line,
                     sbx_error **err)
{
    const char *long_name = after(word, "--");
    if (long_name)
        return take_long(policy, long_name, line, err);
    return take_letters(policy, word + 1, line, err);
}

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0';
}

int sbx_policy_parse_argument(sbx_policy *policy, int argc, char *const argv[], int *index,
                              sbx_error **err)
{
    const struct command_line line = {argc, argv, index};
    if (*index >= argc || !is_option(argv[*index]))
        return 0;
    const char *word = next_word(&line);
    if (equal(word, "--"))
        return 0;
    if (take_word(policy, word, &line, err) == 0)
        return 1;
    if (sbx_policy_get(policy, "agent"))
        return fail_advice(err, "the agent's own options go after --");
    return -1;
}

static int copy_entries(const sbx_policy *policy, sbx_policy *copy, sbx_error **err)
{
    each (original, policy->entries) {
        struct policy_entry entry = {.option = original->option,
                                     .value = arena_copy(&copy->arena, original->value),
                                     .layer = original->layer};
        if (policy_attach_agent(copy, &entry, err) < 0)
            return -1;
        if (policy_add_entry(copy, &entry, err) < 0)
            return -1;
    }
    return 0;
}

sbx_policy *policy_copy(const sbx_policy *policy, sbx_error **err)
{
    sbx_policy *copy = sbx_policy_new();
    if (!copy) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    if (copy_entries(policy, copy, err) == 0)
        return copy;
    sbx_policy_free(copy);
    return NULL;
}
