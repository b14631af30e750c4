/* Variables from flags and env files. */
#include "common/plan/environment.h"

#include "common/base/text.h"

static const char **find(const strings *environment, const char *name, size_t length)
{
    each (variable, *environment)
        if (strncmp(*variable, name, length) == 0 && (*variable)[length] == '=')
            return variable;
    return NULL;
}

static int compare_names(const char *a, const char *b)
{
    return strncmp(a, b, smaller(strcspn(a, "="), strcspn(b, "=")) + 1);
}

/* Orders places in one list of variables by the name there, then by the place itself. */
static int compare_places(const void *first, const void *second)
{
    const char **a = *(const char **const *)first;
    const char **b = *(const char **const *)second;
    int order = compare_names(*a, *b);
    if (order != 0)
        return order;
    return a < b ? -1 : 1;
}

/* Sorting, and not a search for each name, keeps thousands of variables cheap. */
static void blank_repeated_names(struct arena *arena, strings *variables)
{
    const char ***places = arena_alloc(arena, variables->count * sizeof *places);
    if (!places)
        return;
    for (size_t i = 0; i < variables->count; i++)
        places[i] = &variables->items[i];
    qsort(places, variables->count, sizeof *places, compare_places);
    const char **first = places[0];
    for (size_t i = 1; i < variables->count; i++) {
        if (compare_names(*first, *places[i]) == 0) {
            *first = *places[i];
            *places[i] = NULL;
        } else {
            first = places[i];
        }
    }
}

void environment_drop_repeats(struct arena *arena, strings *environment)
{
    size_t kept = 0;
    if (environment->count < 2 || arena->failed)
        return;
    blank_repeated_names(arena, environment);
    each (variable, *environment)
        if (*variable)
            environment->items[kept++] = *variable;
    environment->count = kept;
}

void environment_set(struct arena *arena, strings *environment, const char *assignment)
{
    const char *variable = arena_copy(arena, assignment);
    const char **slot = find(environment, assignment, strcspn(assignment, "="));
    if (!slot)
        slot = vec_push(arena, environment);
    *slot = variable;
}

void environment_add(struct arena *arena, strings *environment, const char *assignment)
{
    if (strchr(assignment, '=')) {
        strings_add(arena, environment, assignment);
        return;
    }
    const char *inherited = getenv(assignment);
    if (inherited)
        strings_add(arena, environment, arena_printf(arena, "%s=%s", assignment, inherited));
}

const char *environment_get(const strings *environment, const char *name)
{
    const char **variable = find(environment, name, strlen(name));
    if (!variable)
        return NULL;
    return *variable + strlen(name) + 1;
}

static bool starts_with_name(const char *line)
{
    size_t length = strcspn(line, "=");
    for (size_t i = 0; i < length; i++)
        if (line[i] <= ' ' || line[i] >= 0x7f)
            return false;
    return length > 0;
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
        /* The line may hold a secret, so it is not quoted. */
        if (!starts_with_name(line))
            return fail(err, EINVAL,
                        "line %zu: expected NAME or NAME=VALUE, with no \"export\" "
                        "and no space in or after the name",
                        i + 1);
        environment_add(arena, environment, line);
    }
    environment_drop_repeats(arena, environment);
    return 0;
}

int environment_given(struct arena *arena, const strings *files, const strings *assignments,
                      strings *environment, sbx_error **err)
{
    each (path, *files) {
        cleanup_buf struct buf text = {0};
        if (text_load(*path, &text, err) < 0)
            return fail_advice(err, "check --env-file");
        if (environment_parse(arena, environment, buf_text(&text), err) < 0)
            return fail_context(err, "%s", *path);
    }
    each (assignment, *assignments)
        environment_add(arena, environment, *assignment);
    environment_drop_repeats(arena, environment);
    return 0;
}
