/* Lists the steps of a changes folder. */
#include "caller/history/layers_access.h"
#include "common/base/quote.h"

#include <sandbox/sandbox.h>
#include <time.h>

static void add_step(struct buf *out, const struct ledger_group *step)
{
    cleanup_arena struct arena arena = {0};
    const char *number = arena_printf(&arena, "%u", step->step);
    const char *label = quote_line(&arena, step->label);
    char when[32] = "";
    time_t seconds = step->time;
    struct tm local;
    if (localtime_r(&seconds, &local))
        strftime(when, sizeof when, "%Y-%m-%d %H:%M:%S", &local);
    if (step->kind == GROUP_MERGED) {
        number = "1";
        label = arena_printf(&arena, "(steps 1 to %u, merged)", step->step);
    }
    buf_printf(out, "%-5s %-19s %7llu  %s\n", number, when, (unsigned long long)step->change_count,
               label);
    if (arena.failed)
        out->failed = true;
}

char *sbx_changes_log(const char *folder, sbx_error **err)
{
    cleanup_layers struct layers layers = LAYERS_NONE;
    struct buf text = {0};
    if (layers_open(&layers, folder, "list", err) < 0)
        return NULL;
    if (layers.ledger.step_count)
        buf_printf(&text, "%-5s %-19s %7s  %s\n", "STEP", "TIME", "CHANGES", "COMMAND");
    else
        buf_puts(&text, "No steps.\n");
    for (const struct ledger_group *group = layers.ledger.oldest; group; group = group->later)
        if (group_is_step(group))
            add_step(&text, group);
    if (text.failed)
        error_set(err, ENOMEM, "out of memory");
    return buf_take(&text);
}
