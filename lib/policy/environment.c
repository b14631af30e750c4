/* Variables from flags and env files. */
#include "policy/environment.h"

#include "base/text.h"

static const char **find(const strings *environment, const char *name, size_t length)
{
    each (variable, *environment)
        if (strncmp(*variable, name, length) == 0 && (*variable)[length] == '=')
            return variable;
    return NULL;
}

void environment_set(struct arena *arena, strings *environment, const char *assignment)
{
    size_t length = strcspn(assignment, "=");
    const char *inherited = assignment[length] ? NULL : getenv(assignment);
    if (!assignment[length] && !inherited)
        return;
    const char *variable = inherited ? arena_printf(arena, "%s=%s", assignment, inherited)
                                     : arena_copy(arena, assignment);
    const char **slot = find(environment, assignment, length);
    *(slot ? slot : vec_push(arena, environment)) = variable;
}

const char *environment_get(const strings *environment, const char *name)
{
    const char **variable = find(environment, name, strlen(name));
    return variable ? *variable + strlen(name) + 1 : NULL;
}

/* As in Docker, a value is the rest of its line: quotes and spaces are part of it. */
int environment_parse(struct arena *arena, strings *environment, const char *text, sbx_error **err)
{
    strings lines = strings_split(arena, text, '\n');
    for (size_t i = 0; i < lines.count; i++) {
        const char *line = lines.items[i] + strspn(lines.items[i], " \t");
        if (!strchr(line, '='))
            line = text_trim(arena, line);
        if (!*line || *line == '#')
            continue;
        size_t length = strcspn(line, "="), plain = 0;
        while (plain < length && line[plain] > ' ' && line[plain] < 0x7f)
            plain++;
        /* The line may hold a secret, so it is not quoted. */
        if (length == 0 || plain < length)
            return fail(err, EINVAL,
                        "line %zu: expected NAME or NAME=VALUE, with no \"export\" "
                        "and no space in or after the name",
                        i + 1);
        environment_set(arena, environment, line);
    }
    return 0;
}

int environment_given(const struct settings *settings, strings *environment, sbx_error **err)
{
    each (path, settings->env_files) {
        cleanup_buf struct buf text = {0};
        if (text_load(*path, &text, err) < 0)
            return fail_advice(err, "check --env-file");
        if (environment_parse(settings->arena, environment, buf_text(&text), err) < 0)
            return fail_context(err, "%s", *path);
    }
    each (assignment, settings->env)
        environment_set(settings->arena, environment, *assignment);
    return 0;
}
