/* Reads the arguments of tools. Models send null for what they leave out, and numbers as strings.
 */
#include "calls.h"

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
    return value ? checked_text(value, name, out) : NULL;
}

char *argument_seconds(json_object *arguments, const char *name, uint64_t *out)
{
    json_object *value = json_member(arguments, name);
    if (value && sbx_parse_duration(json_object_get_string(value), out, NULL) < 0)
        return format("'%s' must be a number of seconds, such as 30.", name);
    return NULL;
}

char *argument_flag(json_object *arguments, const char *name, bool *out)
{
    json_object *value = json_member(arguments, name);
    const char *text = value ? json_object_get_string(value) : "false";
    *out = strcasecmp(text, "true") == 0;
    return *out || strcasecmp(text, "false") == 0 ? NULL
                                                  : format("'%s' must be true or false.", name);
}

char *argument_signal(json_object *arguments, int *out)
{
    json_object *value = json_member(arguments, "signal");
    const char *text = value ? json_object_get_string(value) : "";
    text += strncasecmp(text, "SIG", 3) == 0 ? 3 : 0;
    for (int number = 1; *text && number < SIGRTMIN; number++) {
        cleanup_free char *digits = format("%d", number);
        if (equal(text, digits) ||
            (sigabbrev_np(number) && strcasecmp(text, sigabbrev_np(number)) == 0))
            *out = number;
    }
    return *out || !*text ? NULL
                          : format("'signal' must name a signal, such as TERM, INT or KILL.");
}

static bool is_scalar(json_object *value)
{
    return json_object_is_type(value, json_type_int) ||
           json_object_is_type(value, json_type_double) ||
           json_object_is_type(value, json_type_boolean);
}

/* The library is the judge of a name, so it is tried on a command that never runs. */
static char *check_variable(sbx_command *trial, const char *name, json_object *value)
{
    cleanup_api_error sbx_error *error = NULL;
    const char *text;
    if (!value)
        return NULL;
    if (sbx_command_set_env(trial, name, "", &error) < 0)
        return format("'env': %s.", sbx_error_message(error));
    return is_scalar(value) ? NULL : checked_text(value, "env", &text);
}

char *argument_env(json_object *arguments, json_object **out)
{
    /* Bash itself takes time that grows with the square of their number. */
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
