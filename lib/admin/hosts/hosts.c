/* Registers sbx-mcp with an MCP host, or puts it around a server that is registered there. */
#include "admin/hosts/host_file.h"
#include "admin/hosts/server_arguments.h"
#include "common/base/path.h"

struct registration {
    /* What was asked for. */
    const char *program;
    const char *const *typed;
    bool wraps;
    bool for_project;
    bool only_prints;
    const char *name; /* Of the server's entry. */

    struct arena arena;
    struct host_file file;
    struct server_entry old;
    struct server_arguments arguments;
    struct buf summary;
};

static void registration_free(struct registration *registration)
{
    sbx_policy_free(registration->arguments.policy);
    host_file_free(&registration->file);
    buf_free(&registration->summary);
    arena_free(&registration->arena);
}

#define cleanup_registration __attribute__((cleanup(registration_free)))

static int check_wrappable(const struct registration *registration, sbx_error **err)
{
    const struct server_entry *old = &registration->old;
    const char *name = registration->name;
    const char *path = registration->file.path;
    if (!old->exists)
        return fail(err, ENOENT, "there is no server '%s' in %s", name, path);
    if (!old->command)
        return fail(err, ENOENT, "'%s' in %s is not a stdio server, so it cannot be wrapped", name,
                    path);
    if (old->env_file)
        return fail(err, ENOTSUP, "'%s' has an envFile (move its variables into \"env\")", name);
    return 0;
}

/* The server's own command line, also if it is wrapped already. Empty if there is only sbx-mcp. */
static strings unwrapped_command(struct arena *arena, const struct server_entry *server)
{
    strings words = {0};
    bool in_command = !equal(path_name(server->command), "sbx-mcp");
    if (in_command)
        strings_add(arena, &words, server->command);
    each (word, server->arguments) {
        if (in_command)
            strings_add(arena, &words, *word);
        else if (equal(*word, "--"))
            in_command = true;
    }
    return words;
}

static int add_wrapped_server(struct registration *registration, sbx_error **err)
{
    struct arena *arena = &registration->arena;
    struct server_arguments *arguments = &registration->arguments;
    if (check_wrappable(registration, err) < 0)
        return -1;
    strings command = unwrapped_command(arena, &registration->old);
    if (arena->failed)
        return fail_memory(err);
    if (command.count == 0)
        return fail(err, EINVAL, "'%s' is sbx-mcp itself", registration->name);

    /* The host now sets the entry's variables for sbx-mcp, which passes them on by name. */
    each (variable, registration->old.variables)
        if (server_arguments_add(arguments, "env", *variable, err) < 0)
            return -1;
    strings_add(arena, &arguments->words, "--");
    each (word, command)
        strings_add(arena, &arguments->words, *word);
    return 0;
}

static int build_arguments(struct registration *registration, sbx_error **err)
{
    struct server_arguments *arguments = &registration->arguments;
    if (server_arguments_take(arguments, registration->typed, err) < 0)
        return -1;
    if (registration->wraps)
        return add_wrapped_server(registration, err);
    if (registration->for_project && !sbx_policy_get(arguments->policy, "workspace"))
        return server_arguments_add(arguments, "workspace", registration->file.current_folder, err);
    return 0;
}

static bool same_entry(struct arena *arena, const struct server_entry *a,
                       const struct server_entry *b)
{
    return equal(a->command, b->command) &&
           equal(document_list(arena, &a->arguments), document_list(arena, &b->arguments));
}

static bool reads_back_as(struct registration *registration, const struct server_entry *meant)
{
    const struct host_file *file = &registration->file;
    struct server_entry found = {0};
    if (file->format->read(&registration->arena, buf_text(&file->text), file->section,
                           registration->name, &found, NULL) < 0)
        return false;
    return same_entry(&registration->arena, &found, meant);
}

static int update_file(struct registration *registration, const struct server_entry *entry,
                       sbx_error **err)
{
    struct host_file *file = &registration->file;
    struct buf *summary = &registration->summary;
    const char *name = registration->name;
    const char *backup = NULL;
    if (same_entry(&registration->arena, &registration->old, entry)) {
        buf_printf(summary, "'%s' in %s is up to date.\n", name, file->path);
        return 0;
    }
    if (file->format->write(&file->text, file->section, name, entry, err) < 0)
        return fail_context(err, "cannot edit %s", file->path);
    if (!reads_back_as(registration, entry))
        return fail(err, EINVAL, "cannot edit %s safely (add the entry that --print shows by hand)",
                    file->path);
    if (sticky_error_check("look at the host's configuration", err) < 0)
        return -1;
    if (host_file_save(&registration->arena, file, &backup, err) < 0)
        return -1;
    buf_printf(summary, "Wrote '%s' to %s. Restart the host to use it.\n", name, file->path);
    if (backup)
        buf_printf(summary, "The old file is kept as %s.\n", backup);
    return 0;
}

static int register_server(struct registration *registration, sbx_error **err)
{
    struct host_file *file = &registration->file;
    cleanup_buf struct buf description = {0};
    sticky_error_reset();
    /* Printing a new entry must work even if the file is damaged. */
    if (registration->wraps || !registration->only_prints) {
        if (host_file_load(&registration->arena, file, registration->name, &registration->old,
                           err) < 0)
            return -1;
    }
    if (build_arguments(registration, err) < 0)
        return -1;
    if (server_arguments_describe(&registration->arguments, &description, err) < 0)
        return -1;

    struct server_entry entry = {.command = registration->program,
                                 .arguments = registration->arguments.words};
    if (registration->only_prints)
        return file->format->write(&registration->summary, file->section, registration->name,
                                   &entry, err);
    if (update_file(registration, &entry, err) < 0)
        return -1;
    buf_puts(&registration->summary, buf_text(&description));
    return 0;
}

char *sbx_setup_host(const char *host, const char *server, const char *const words[],
                     const char *wrapped, unsigned flags, sbx_error **err)
{
    cleanup_registration struct registration registration = {
        .program = server,
        .typed = words,
        .wraps = wrapped != NULL,
        .for_project = flags & SBX_SETUP_PROJECT,
        .only_prints = flags & SBX_SETUP_PRINT,
        .arguments = {.arena = &registration.arena, .policy = sbx_policy_new()},
    };
    if (!registration.arguments.policy) {
        error_set(err, ENOMEM, "out of memory");
        return NULL;
    }
    if (host_file_locate(&registration.arena, host, registration.for_project, &registration.file,
                         err) < 0)
        return NULL;
    registration.name = text_or(wrapped, registration.file.default_server);
    if (register_server(&registration, err) < 0)
        return NULL;
    char *summary = buf_take(&registration.summary);
    if (!summary)
        error_set(err, ENOMEM, "out of memory");
    return summary;
}
