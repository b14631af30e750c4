/* The steps of wrapping a server, in their order. */
#include "admin/hosts/wrapping.h"

#include "common/base/path.h"
#include "common/protect/glob.h"

/* The host would set these for sbx-mcp itself, outside the sandbox. */
static int check_variables(const struct wrapping *wrapping)
{
    strings names = entry_variable_names(wrapping->entry);
    each (name, names) {
        bool steers_loader = after(*name, "LD_") || equal(*name, "GCONV_PATH");
        bool moves_files = equal(*name, "HOME") || after(*name, "XDG_");
        if (steers_loader || (moves_files && entry_variable(wrapping->entry, *name)))
            return fail(wrapping->err, EPERM,
                        "its variable %s would act on sbx-mcp itself (take it out of the entry, "
                        "and add: -- -e %s=VALUE)",
                        *name, *name);
    }
    return 0;
}

static int add_program(struct wrapping *wrapping)
{
    const char *name = path_name(wrapping->expanded.items[0]);
    if (equal(name, "docker") || equal(name, "podman"))
        return wrapping_add_container(wrapping);
    wrapping->variables = entry_variable_names(wrapping->entry);
    if (wrapping_add_registry(wrapping) < 0)
        return -1;
    return wrapping_add_files(wrapping);
}

/*
 * A project's file holds the tokens of this server and of the others. In a workspace it is hidden
 * only for a secret's sake, since git does not see the user's own changes to a hidden file.
 */
static int hide_hosts_file(struct wrapping *wrapping)
{
    struct arena *arena = wrapping->arena;
    struct settings settings;
    if (policy_resolve(wrapping->arguments->policy, arena, &settings, wrapping->err) < 0)
        return -1;
    strings shown = {0};
    each (volume, settings.volumes)
        strings_add(arena, &shown, volume->source);
    if (settings.workspace && settings.interception.secrets.count)
        strings_add(arena, &shown, settings.workspace);
    const char *file = path_real_so_far(arena, wrapping->file);
    each (folder, shown)
        if (path_below(file, path_real_so_far(arena, *folder)))
            return wrapping_option(wrapping, "hide", glob_escape(arena, file));
    return 0;
}

static void add_note_on_network(struct wrapping *wrapping)
{
    const sbx_policy *policy = wrapping->arguments->policy;
    if (equal(sbx_policy_get(policy, "network"), "host"))
        buf_puts(wrapping->notes, "It can reach the whole network.\n");
    else
        buf_puts(wrapping->notes, "It can reach no host that the policy below does not name "
                                  "(add: -- --allow-host HOST).\n");
}

int wrapping_add(struct wrapping *wrapping)
{
    wrapping->command = entry_command(wrapping->entry);
    wrapping->expanded = entry_expanded_command(wrapping->entry);
    wrapping->environment = entry_environment(wrapping->entry);
    if (wrapping->arena->failed)
        return fail_memory(wrapping->err);
    if (!wrapping->command.count)
        return fail(wrapping->err, ENOENT, "it is not a stdio server");
    if (json_member(wrapping->entry->values, "envFile"))
        return fail(wrapping->err, ENOTSUP, "it has an envFile (move its variables into \"env\")");
    if (check_variables(wrapping) < 0)
        return -1;
    if (add_program(wrapping) < 0)
        return -1;
    if (wrapping_add_variables(wrapping) < 0)
        return -1;
    if (hide_hosts_file(wrapping) < 0)
        return -1;
    add_note_on_network(wrapping);
    strings_add(wrapping->arena, &wrapping->arguments->words, "--");
    each (word, wrapping->command)
        strings_add(wrapping->arena, &wrapping->arguments->words, *word);
    return 0;
}
