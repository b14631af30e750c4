/* Loads and saves the settings that lead a host to sbx-sh. */
#include "admin/hosts/shell_setup.h"

#include "admin/hosts/host_file.h"

/* The file, if that is all that the user gave. `setup` itself may have added a workspace. */
static const char *only_policy_file(const sbx_policy *policy, const char *project)
{
    const char *file = NULL;
    each (entry, policy->entries) {
        bool is_project = equal(entry->option->name, "workspace") && equal(entry->value, project);
        if (entry->layer != LAYER_FLAG || is_project)
            continue;
        if (file || !equal(entry->option->name, "policy"))
            return NULL;
        file = entry->value;
    }
    return file;
}

int shell_setup_prepare(struct shell_route *route, const char *server,
                        const struct server_arguments *arguments, bool tries, sbx_error **err)
{
    sbx_policy *policy = arguments->policy;
    cleanup_host_file struct host_file file = {.path = route->settings_file,
                                               .format = &jsonc_format};
    /* Nothing is written anywhere if this file cannot be edited afterwards. */
    if (host_file_load(&file, err) < 0)
        return -1;
    each (entry, policy->entries)
        if (entry->layer == LAYER_FILE && equal(entry->option->name, "publish"))
            return fail(err, EINVAL,
                        "the shell and sbx-mcp cannot both listen on %s (take \"publish\" out of "
                        "the policy file, and give -p after --)",
                        entry->value);
    route->users_policy = only_policy_file(policy, route->project);
    /* As for sbx-sh by itself: a shell without the user's tools is of little use. */
    if (!sbx_policy_get(policy, "preset") && sbx_policy_set(policy, "preset", "build", err) < 0)
        return -1;
    struct settings settings;
    if (policy_resolve(policy, route->arena, &settings, err) < 0)
        return -1;
    if (shell_route_write(route, server, policy, err) < 0)
        return -1;
    /* Without a workspace, that is wherever the host will be started. */
    if (tries && settings.workspace)
        return shell_route_try(route, settings.workspace, err);
    return 0;
}

static int save(const struct shell_route *route, struct host_file *file, const char *what,
                struct buf *out, sbx_error **err)
{
    if (!host_file_differs(file))
        return 0;
    if (host_file_edit(file, err) < 0)
        return -1;
    buf_printf(out, "%s %s.\n", what, file->path);
    return host_file_save(route->arena, file, out, err);
}

int shell_setup_add(const struct shell_route *route, struct buf *out, sbx_error **err)
{
    cleanup_host_file struct host_file file = {.path = route->settings_file,
                                               .format = &jsonc_format};
    cleanup_buf struct buf notes = {0};
    if (host_file_load(&file, err) < 0)
        return -1;
    if (shell_route_keep_former(route, file.wanted, err) < 0)
        return -1;
    if (shell_route_add(route, file.wanted, &notes, err) < 0)
        return -1;
    if (save(route, &file, "Wrote the route through sbx-sh to", out, err) < 0)
        return -1;
    buf_puts(out, buf_text(&notes));
    return 0;
}

int shell_setup_remove(const struct shell_route *route, struct buf *out, sbx_error **err)
{
    cleanup_host_file struct host_file file = {.path = route->settings_file,
                                               .format = &jsonc_format};
    if (host_file_load(&file, err) < 0)
        return -1;
    if (shell_route_remove(route, file.wanted, err) < 0)
        return -1;
    if (save(route, &file, "Removed the route through sbx-sh from", out, err) < 0)
        return -1;
    shell_route_remove_files(route);
    return 0;
}

int shell_setup_print(const struct shell_route *route, struct buf *out, sbx_error **err)
{
    cleanup_host_file struct host_file file = {.path = route->settings_file,
                                               .format = &jsonc_format};
    cleanup_buf struct buf notes = {0};
    if (host_file_start_empty(&file, err) < 0)
        return -1;
    if (shell_route_add(route, file.wanted, &notes, err) < 0)
        return -1;
    if (host_file_edit(&file, err) < 0)
        return -1;
    buf_printf(out, "// For the shell, in %s:\n%s", file.path, buf_text(&file.text));
    return 0;
}
