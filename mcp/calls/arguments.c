/* Reads tools' arguments. Models send null for what they leave out, and numbers as strings. */
#include "calls.h"

#include "common/base/units.h"

#include <signal.h>
#include <strings.h>

static char *checked_text(json_object *value, const char *name, const char **out)
{
    if (!json_object_is_type(value, json_type_string))
        return format("'%s' must be a string.", name);
    *out = json_object_get_string(value);
    if (strlen(*out) != (size_t)json_object_get_string_len(value))
        return format("'%s' must not hold a NUL character.", name);
    return NULL;
}

char *argument_text(json_object *arguments, const char *name, const char **out)
{
    json_object *value = json_member(arguments, name);
    if (!value)
        return NULL;
    return checked_text(value, name, out);
}

char *argument_required(json_object *arguments, const char *name, const char **out)
{
    if (!json_member(arguments, name))
        return format("'%s' is required.", name);
    return argument_text(arguments, name, out);
}

char *argument_seconds(json_object *arguments, const char *name, uint64_t *out)
{
    json_object *value = json_member(arguments, name);
    if (!value)
        return NULL;
    if (sbx_parse_duration(json_object_get_string(value), out, NULL) < 0)
        return format("'%s' must be a number of seconds, such as 30.", name);
    return NULL;
}

char *argument_count(json_object *arguments, const char *name, uint64_t *out)
{
    json_object *value = json_member(arguments, name);
    if (!value)
        return NULL;
    const char *text = json_object_get_string(value);
    const char *fraction = strchrnul(text, '.');
    bool is_whole = !fraction[strspn(fraction, ".0")];
    if (!is_whole || !parse_scaled(text, 1, out))
        return format("'%s' must be a whole number that is not negative.", name);
    return NULL;
}

char *argument_flag(json_object *arguments, const char *name, bool *out)
{
    json_object *value = json_member(arguments, name);
    if (!value)
        return NULL;
    const char *text = json_object_get_string(value);
    if (strcasecmp(text, "true") == 0)
        *out = true;
    else if (strcasecmp(text, "false") == 0)
        *out = false;
    else
        return format("'%s' must be true or false.", name);
    return NULL;
}

/* Whether `text` is the signal's number, or its name without "SIG". */
static bool names_signal(const char *text, int number)
{
    cleanup_free char *digits = format("%d", number);
    if (equal(text, digits))
        return true;
    const char *name = sigabbrev_np(number);
    return name && strcasecmp(text, name) == 0;
}

char *argument_signal(json_object *arguments, int *out)
{
    json_object *value = json_member(arguments, "signal");
    if (!value)
        return NULL;
    const char *text = json_object_get_string(value);
    if (strncasecmp(text, "SIG", strlen("SIG")) == 0)
        text += strlen("SIG");
    if (!*text)
        return NULL;
    for (int number = 1; number < SIGRTMIN; number++) {
        if (names_signal(text, number)) {
            *out = number;
            return NULL;
        }
    }
    return format("'signal' must name a signal, such as TERM, INT or KILL.");
}

static bool is_scalar(json_object *value)
{
    switch (json_object_get_type(value)) {
    case json_type_int:
    case json_type_double:
    case json_type_boolean:
        return true;
    default:
        return false;
    }
}

/* The library decides which names are valid, so each is set on a command that never runs. */
static char *check_variable(sbx_command *trial, const char *name, json_object *value)
{
    cleanup_api_error sbx_error *error = NULL;
    const char *text;
    if (!value)
        return NULL;
    if (sbx_command_set_env(trial, name, "", &error) < 0)
        return format("'env': %s.", sbx_error_message(error));
    if (is_scalar(value))
        return NULL;
    return checked_text(value, "env", &text);
}

char *argument_env(json_object *arguments, json_object **out)
{
    /* Bash itself takes time that grows with the square of the number of variables. */
    enum { NAMES_MAX = 4096 };
    json_object *variables = json_member(arguments, "env");
    char *problem = NULL;
    if (!variables)
        return NULL;
    if (!json_object_is_type(variables, json_type_object))
        return format("'env' must be an object of names and strings.");
    if (json_object_object_length(variables) > NAMES_MAX)
        return format("'env' may hold at most %d names.", NAMES_MAX);
    sbx_command *trial = must(sbx_command_new(NULL));
    json_object_object_foreach (variables, name, value)
        if (!problem)
            problem = check_variable(trial, name, value);
    sbx_command_free(trial);
    *out = variables;
    return problem;
}
