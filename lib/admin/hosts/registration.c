/* Makes the entry that a host starts sbx-mcp from: its own, or one around another server. */
#include "admin/hosts/registration.h"

#include "admin/hosts/host_needs.h"
#include "admin/hosts/wrap_record.h"
#include "admin/hosts/wrapping.h"
#include "common/base/file.h"

bool registration_has_route(const struct registration *registration)
{
    return registration->route.shell && file_exists(AT_FDCWD, registration->route.shell);
}

bool registration_routes_shell(const struct registration *registration)
{
    if (registration->flags & SBX_SETUP_SHELL)
        return true;
    return !registration->wrapped && registration_has_route(registration);
}

static int set_command(struct registration *registration, sbx_error **err)
{
    strings words = {0};
    strings_add(&registration->arena, &words, registration->program);
    each (word, registration->arguments.words)
        strings_add(&registration->arena, &words, *word);
    entry_set_command(&registration->entry, &words);
    if (host_needs_add(&registration->entry, &registration->arguments, registration->wrapped, err) <
        0)
        return -1;
    return server_arguments_describe(&registration->arguments, &registration->notes, err);
}

/* Keys that name no server, such as a timeout, may have been written ahead of setup. */
static bool is_another_server(const struct registration *registration)
{
    const struct server_entry *entry = &registration->entry;
    strings words = entry_command(entry);
    bool is_this_program = words.count && equal(words.items[0], registration->program);
    if (is_this_program || entry_runs_sbx(entry))
        return strings_have(&words, "--");
    for (const char *const *key = WORDS("command", "url", "httpUrl"); *key; key++)
        if (json_member(entry->values, *key))
            return true;
    return false;
}

static int take_options(struct registration *registration, sbx_error **err)
{
    struct arena *arena = &registration->arena;
    strings words = entry_command(&registration->entry);
    for (size_t i = 1; i < words.count; i++)
        strings_add(arena, &registration->former_options, words.items[i]);
    bool has_options = registration->typed && *registration->typed;
    if (has_options || !(registration->flags & SBX_SETUP_SHELL))
        return server_arguments_take(&registration->arguments, registration->typed, err);
    /* "Add --shell", as setup advises, must not cost the server its options. */
    registration->route.keeps_policy = true;
    char **former = strings_array(arena, &registration->former_options);
    return server_arguments_take(&registration->arguments, (const char *const *)former, err);
}

static int make_own_entry(struct registration *registration, sbx_error **err)
{
    struct server_arguments *arguments = &registration->arguments;
    const struct mcp_host *host = registration->host;
    json_object *servers = object_member(registration->file.wanted, host->section);
    registration->entry.values = object_member(servers, registration->name);
    if (!registration->entry.values)
        return fail(err, EINVAL, "cannot edit %s: \"%s\" and its entries must be objects",
                    registration->file.path, host->section);
    if (is_another_server(registration))
        return fail(err, EEXIST,
                    "'%s' in %s is another server, so it was left as it is (rename or remove that "
                    "entry, and run setup again)",
                    registration->name, registration->file.path);
    arguments->drops_ports = registration_routes_shell(registration);
    if (take_options(registration, err) < 0)
        return -1;
    if (registration->project && !sbx_policy_get(arguments->policy, "workspace") &&
        server_arguments_add(arguments, "workspace", registration->project, err) < 0)
        return -1;
    if (host->shows_json && !words_flag_value(&arguments->words, "--results") &&
        server_arguments_take(arguments, WORDS("--results", "text"), err) < 0)
        return -1;
    return set_command(registration, err);
}

static int fail_for_missing_server(const struct registration *registration, sbx_error **err)
{
    error_set(err, ENOENT, "there is no server '%s' in %s", registration->name,
              registration->file.path);
    if (registration->project)
        return fail_advice(err, "for one in your own file, drop --project");
    if (registration->host->project_file)
        return fail_advice(err, "for a project's server, run this in its folder, with --project if "
                                "it is in the project's file");
    return -1;
}

int registration_find_server(struct registration *registration, sbx_error **err)
{
    const char *path = registration->file.path;
    if (!json_object_is_type(registration->entry.values, json_type_object))
        return fail_for_missing_server(registration, err);
    const char *place = path;
    if (registration->scope)
        place = arena_printf(&registration->arena, "%s\n%s", path, registration->scope);
    registration->folder = wrap_record_folder(&registration->arena, place, registration->name);
    if (!registration->folder)
        return fail(err, ENOENT, "cannot find the home");
    if (!entry_runs_sbx(&registration->entry))
        return 0;
    if (wrap_record_restore(&registration->entry, registration->folder, err) < 0)
        return fail_context(err, "'%s' in %s", registration->name, path);
    return 0;
}

static int make_wrapped_entry(struct registration *registration, sbx_error **err)
{
    if (registration_find_server(registration, err) < 0)
        return -1;
    if (json_object_deep_copy(registration->entry.values, &registration->unwrapped, NULL) < 0)
        return fail_memory(err);
    if (server_arguments_take(&registration->arguments, registration->typed, err) < 0)
        return -1;
    struct wrapping wrapping = {.arena = &registration->arena,
                                .entry = &registration->entry,
                                .arguments = &registration->arguments,
                                .file = registration->file.path,
                                .home = registration->folder,
                                .is_checked = registration->flags & SBX_SETUP_CHECK,
                                .notes = &registration->notes,
                                .err = err};
    if (wrapping_add(&wrapping) < 0)
        return fail_context(err, "cannot wrap '%s' in %s", registration->name,
                            registration->file.path);
    return set_command(registration, err);
}

int registration_make_entry(struct registration *registration, sbx_error **err)
{
    if (registration->wrapped)
        return make_wrapped_entry(registration, err);
    return make_own_entry(registration, err);
}
