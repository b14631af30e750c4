/* Each setting gets a header of its own and quotes, so that no text of its can start another. */
#include "caller/plan/git_writer.h"

static void put_quoted(struct buf *config, const char *text)
{
    buf_puts(config, "\"");
    for (; *text; text++) {
        if (*text == '\n') {
            buf_puts(config, "\\n");
            continue;
        }
        if (*text == '"' || *text == '\\')
            buf_puts(config, "\\");
        buf_add(config, text, 1);
    }
    buf_puts(config, "\"");
}

void git_put_setting(struct buf *config, struct git_setting setting)
{
    int section_length = (int)strcspn(setting.key, ".");
    buf_printf(config, "[%.*s", section_length, setting.key);
    if (setting.subsection) {
        buf_puts(config, " ");
        put_quoted(config, setting.subsection);
    }
    buf_printf(config, "]\n\t%s = ", setting.key + section_length + 1);
    put_quoted(config, setting.value);
    buf_puts(config, "\n");
}

void git_put_identity(struct buf *config, const git_settings *settings)
{
    for (const char *const *key = WORDS("user.name", "user.email"); *key; key++) {
        const char *value = git_config_get(settings, *key);
        if (value)
            git_put_setting(config, (struct git_setting){.key = *key, .value = value});
    }
}

int git_add_config(struct planner *planner, const char *target, const struct buf *config)
{
    if (config->failed)
        return fail_memory(planner->err);
    const char *text = arena_copy(planner->arena, buf_text(config));
    add_mount(planner, (struct mount){.kind = MOUNT_FILE, .target = target, .text = text});
    return 0;
}
