/* Registers sbx-mcp with an MCP host, puts it around a server there, or takes either back. */
#include "admin/hosts/handshake.h"
#include "admin/hosts/host_needs.h"
#include "admin/hosts/registration.h"
#include "admin/hosts/scopes.h"
#include "admin/hosts/shell_setup.h"
#include "admin/hosts/wrap_record.h"
#include "caller/images/store.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"

static void registration_free(struct registration *registration)
{
    sbx_policy_free(registration->arguments.policy);
    host_file_free(&registration->file);
    json_release(&registration->unwrapped);
    buf_free(&registration->notes);
    buf_free(&registration->summary);
    arena_free(&registration->arena);
}

#define cleanup_registration __attribute__((cleanup(registration_free)))

static json_object *servers_of(const struct registration *registration, const char *scope)
{
    return scope_servers(registration->host, registration->file.wanted, scope);
}

static const char *find_scope(struct registration *registration, const char *name)
{
    if (registration->project)
        return NULL;
    return scope_find(&registration->arena, registration->host, registration->file.wanted, name);
}

static int check_flags(const struct registration *registration, sbx_error **err)
{
    unsigned flags = registration->flags;
    bool takes_back = flags & (SBX_SETUP_REMOVE | SBX_SETUP_UNWRAP);
    bool has_options = registration->typed && *registration->typed;
    if (takes_back && (has_options || (flags & SBX_SETUP_PRINT)))
        return fail(err, EINVAL, "--remove and --unwrap take neither --print nor options");
    if (registration->wrapped && (flags & (SBX_SETUP_REMOVE | SBX_SETUP_SHELL)))
        return fail(err, EINVAL,
                    "--wrap and --unwrap go with neither --remove nor --shell (run setup twice)");
    if ((flags & SBX_SETUP_UNWRAP) && !registration->wrapped)
        return fail(err, EINVAL, "--unwrap needs a server's name");
    return 0;
}

static int open_file(struct registration *registration, sbx_error **err)
{
    struct arena *arena = &registration->arena;
    struct host_file *file = &registration->file;
    if (registration->flags & SBX_SETUP_PROJECT) {
        registration->project = path_real(arena, ".");
        if (!registration->project)
            return fail(err, ENOENT, "cannot find the current directory");
    }
    file->format = registration->host->format;
    file->path = known_host_file(arena, registration->host, registration->project, err);
    if (!file->path)
        return -1;
    /* Printing a new entry must work even if the file is damaged. */
    bool prints_new = (registration->flags & SBX_SETUP_PRINT) && !registration->wrapped;
    int result = prints_new ? host_file_start_empty(file, err) : host_file_load(file, err);
    if (result < 0)
        return -1;
    registration->name = text_or(registration->wrapped, registration->host->server);
    if (registration->wrapped)
        registration->scope = find_scope(registration, registration->name);
    json_object *servers = servers_of(registration, registration->scope);
    registration->entry =
        (struct server_entry){arena, registration->host, json_member(servers, registration->name)};
    return 0;
}

/* A wrapped server's own variables may be tokens, and are left out. */
static int print_entry(struct registration *registration, sbx_error **err)
{
    cleanup_host_file struct host_file shown = {.path = "the entry",
                                                .format = registration->file.format};
    json_object *values = registration->entry.values;
    if (registration->wrapped)
        json_object_object_del(values, registration->host->variables_key);
    if (host_file_start_empty(&shown, err) < 0)
        return -1;
    json_object *servers = object_member(shown.wanted, registration->host->section);
    json_put(servers, registration->name, json_object_get(values));
    if (host_file_edit(&shown, err) < 0)
        return -1;
    buf_puts(&registration->summary, buf_text(&shown.text));
    if (registration->flags & SBX_SETUP_SHELL)
        return shell_setup_print(&registration->route, &registration->summary, err);
    return 0;
}

/* Docker would have pulled it at the first start. */
static int fetch_image(struct registration *registration, sbx_error **err)
{
    const char *name = sbx_policy_get(registration->arguments.policy, "image");
    struct image image = {0};
    if (!name || image_open(&registration->arena, name, &image, NULL) == 0) {
        image_close(&image);
        return 0;
    }
    if (sbx_image_pull(name, NULL, NULL, err) < 0)
        return fail_advice(err, "for an image that only Docker has, give what `docker save` "
                                "writes to sbx-ctl image import");
    return 0;
}

static int try_entry(struct registration *registration, sbx_error **err)
{
    if (!(registration->flags & SBX_SETUP_CHECK))
        return 0;
    if (fetch_image(registration, err) < 0)
        return -1;
    enum handshake_depth depth = registration->wrapped ? HANDSHAKE_LIST : HANDSHAKE_RUN;
    int tools = handshake_try(&registration->entry, depth, err);
    if (tools < 0)
        return fail_context(err,
                            "'%s' does not start in the sandbox, so %s was left as it is (give it "
                            "what it lacks after --, or add --no-check)",
                            registration->name, registration->file.path);
    buf_printf(&registration->summary, "Tried '%s': it starts, and has %d tool%s.\n",
               registration->name, tools, plural((uint64_t)tools));
    return 0;
}

/* A host that runs may have saved its file while the entry was tried. */
static int reload(struct registration *registration, sbx_error **err)
{
    struct host_file *file = &registration->file;
    if (!(registration->flags & SBX_SETUP_CHECK))
        return 0;
    cleanup_json json_object *values = json_object_get(registration->entry.values);
    host_file_free(file);
    if (host_file_load(file, err) < 0)
        return -1;
    json_object *part = scope_part(registration->host, file->wanted, registration->scope);
    json_object *servers = part ? object_member(part, registration->host->section) : NULL;
    if (!servers || !json_put(servers, registration->name, json_object_get(values)))
        return fail(err, EINVAL, "cannot edit %s: it has changed meanwhile", file->path);
    return 0;
}

/* `what` is a verb in the past tense, and `where` the word that goes with it. */
static int save(struct registration *registration, const char *what, const char *where,
                sbx_error **err)
{
    struct host_file *file = &registration->file;
    if (!host_file_differs(file)) {
        buf_printf(&registration->summary, "'%s' in %s is up to date.\n", registration->name,
                   file->path);
        return 0;
    }
    if (host_file_edit(file, err) < 0)
        return -1;
    if (registration->unwrapped &&
        wrap_record_save(&registration->arena, registration->folder, registration->unwrapped,
                         registration->entry.values, err) < 0)
        return -1;
    buf_printf(&registration->summary, "%s '%s' %s %s. Restart the host to use that.\n", what,
               registration->name, where, file->path);
    if (registration->scope)
        buf_printf(&registration->summary, "That entry is the one for the project %s.\n",
                   registration->scope);
    return host_file_save(&registration->arena, file, &registration->summary, err);
}

/* What would otherwise surprise the person later. */
static void add_advice(struct registration *registration)
{
    const sbx_policy *policy = registration->arguments.policy;
    const char *workspace = text_or(sbx_policy_get(policy, "workspace"), "");
    const char *project = registration->project;
    bool is_in_git =
        project && file_exists(AT_FDCWD, path_join(&registration->arena, project, ".git"));
    if (is_in_git && !registration->file.old_text.length)
        buf_puts(&registration->summary,
                 "Commit that file or have git ignore it. It is protected, so until then git stash "
                 "-u and git clean fail in a sandbox.\n");
    if (is_in_git && registration->file.has_backup)
        buf_puts(&registration->summary,
                 "Remove that backup or have git ignore it. It is hidden, so until then git stash "
                 "-u and git clean fail in a sandbox.\n");
    server_arguments_name_dropped(&registration->arguments, &registration->former_options,
                                  &registration->summary);
    if (ends_with(workspace, ":cow") && !sbx_policy_get(policy, "changes"))
        buf_puts(&registration->summary, "Each start of the server begins a new changes folder "
                                         "(add --changes DIR to go on with pending work).\n");
}

static int add_entry(struct registration *registration, sbx_error **err)
{
    if (registration_make_entry(registration, err) < 0)
        return -1;
    if (registration->arena.failed)
        return fail_memory(err);
    if (registration->flags & SBX_SETUP_PRINT)
        return print_entry(registration, err);
    if (try_entry(registration, err) < 0)
        return -1;
    if (registration_routes_shell(registration) &&
        shell_setup_prepare(&registration->route, registration->program, &registration->arguments,
                            registration->flags & SBX_SETUP_CHECK, err) < 0)
        return -1;
    if (reload(registration, err) < 0)
        return -1;
    if (save(registration, "Wrote", "to", err) < 0)
        return -1;
    add_advice(registration);
    buf_puts(&registration->summary, buf_text(&registration->notes));
    if (registration_routes_shell(registration) &&
        shell_setup_add(&registration->route, &registration->summary, err) < 0)
        return -1;
    if (registration->wrapped && !registration->scope)
        scope_warn_of_rival(&registration->arena, registration->host, registration->name,
                            registration->project != NULL, &registration->summary);
    host_needs_list_outside(&registration->entry, servers_of(registration, NULL),
                            registration_has_route(registration), &registration->summary);
    const char *scope = find_scope(registration, NULL);
    if (scope)
        host_needs_list_servers(&registration->entry, servers_of(registration, scope),
                                &registration->summary);
    if (!registration->wrapped)
        host_needs_name_approvals(registration->host, registration->project,
                                  &registration->summary);
    return 0;
}

static int unwrap_entry(struct registration *registration, sbx_error **err)
{
    bool was_wrapped = entry_runs_sbx(&registration->entry);
    if (registration_find_server(registration, err) < 0)
        return -1;
    if (!was_wrapped) {
        buf_printf(&registration->summary, "'%s' in %s is not wrapped.\n", registration->name,
                   registration->file.path);
        return 0;
    }
    if (save(registration, "Unwrapped", "in", err) < 0)
        return -1;
    wrap_record_remove(&registration->arena, registration->folder);
    if (is_folder(registration->folder))
        buf_printf(&registration->summary, "What it kept in its home is still in %s.\n",
                   registration->folder);
    return 0;
}

static int remove_entry(struct registration *registration, sbx_error **err)
{
    const char *path = registration->file.path;
    if (!registration->entry.values) {
        buf_printf(&registration->summary, "There is no '%s' in %s.\n", registration->name, path);
        return 0;
    }
    if (!entry_runs_sbx(&registration->entry))
        return fail(err, EINVAL, "'%s' in %s is not sbx-mcp, so it was left as it is",
                    registration->name, path);
    json_object_object_del(servers_of(registration, NULL), registration->name);
    return save(registration, "Removed", "from", err);
}

static int remove_all(struct registration *registration, sbx_error **err)
{
    bool keeps_entry = registration->flags & SBX_SETUP_SHELL;
    if (!keeps_entry && remove_entry(registration, err) < 0)
        return -1;
    if (registration->route.shell &&
        shell_setup_remove(&registration->route, &registration->summary, err) < 0)
        return -1;
    if (!registration->summary.length)
        buf_printf(&registration->summary, "There is no route through sbx-sh in %s.\n",
                   registration->route.settings_file);
    return 0;
}

static int locate_route(struct registration *registration, sbx_error **err)
{
    registration->route = (struct shell_route){.arena = &registration->arena,
                                               .host = registration->host,
                                               .project = registration->project};
    if (registration->host->shell == SHELL_NONE && !(registration->flags & SBX_SETUP_SHELL))
        return 0;
    return shell_route_locate(&registration->route, registration->file.path, err);
}

static int perform(struct registration *registration, const char *host, sbx_error **err)
{
    sticky_error_reset();
    if (!registration->arguments.policy)
        return fail_memory(err);
    registration->host = known_host(host, err);
    if (!registration->host)
        return -1;
    registration->arguments.host = registration->host;
    if (check_flags(registration, err) < 0)
        return -1;
    if (open_file(registration, err) < 0)
        return -1;
    if (locate_route(registration, err) < 0)
        return -1;
    if (registration->flags & SBX_SETUP_UNWRAP)
        return unwrap_entry(registration, err);
    if (registration->flags & SBX_SETUP_REMOVE)
        return remove_all(registration, err);
    return add_entry(registration, err);
}

char *sbx_setup_host(const char *host, const char *server, const char *const words[],
                     const char *wrapped, unsigned flags, sbx_error **err)
{
    cleanup_registration struct registration registration = {
        .program = server,
        .typed = words,
        .wrapped = wrapped,
        .flags = flags,
        .arguments = {.arena = &registration.arena, .policy = sbx_policy_new()},
    };
    if (perform(&registration, host, err) < 0)
        return NULL;
    char *summary = buf_take(&registration.summary);
    if (!summary)
        error_set(err, ENOMEM, "out of memory");
    return summary;
}
