/* Registers sbx-mcp with an MCP host. */
#include "admin/hosts/document.h"
#include "admin/hosts/replace.h"
#include "caller/policy/policy.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/user.h"

#define BOM "\xef\xbb\xbf"

/* The user's file lies under the folder that `variable` names, or else under ~/`folder`. */
static const struct host {
    const char *name;
    const char *variable, *folder, *file;
    const char *project_file;
    const char *section, *server;
    const struct document_format *format;
} hosts[] = {
    {"claude-desktop", "XDG_CONFIG_HOME", ".config", "Claude/claude_desktop_config.json", NULL,
     "mcpServers", "safe-shell", &jsonc_format},
    {"claude-code", "CLAUDE_CONFIG_DIR", "", ".claude.json", ".mcp.json", "mcpServers",
     "safe-shell", &jsonc_format},
    {"cursor", NULL, ".cursor", "mcp.json", ".cursor/mcp.json", "mcpServers", "safe-shell",
     &jsonc_format},
    {"codex", "CODEX_HOME", ".codex", "config.toml", ".codex/config.toml", "mcp_servers",
     "safe_shell", &toml_format},
    {"vscode", "XDG_CONFIG_HOME", ".config", "Code/User/mcp.json", ".vscode/mcp.json", "servers",
     "safe-shell", &jsonc_format},
};

struct setup {
    struct arena arena;
    const struct host *host;
    const char *path, *name, *cwd;
    sbx_policy *policy;
    struct buf old_text, text, summary;
    bool has_bom;
    sbx_error **err;
};

static void setup_free(struct setup *setup)
{
    sbx_policy_free(setup->policy);
    buf_free(&setup->old_text);
    buf_free(&setup->text);
    buf_free(&setup->summary);
    arena_free(&setup->arena);
}

static int locate(struct setup *setup, const char *name, bool project)
{
    struct arena *arena = &setup->arena;
    for (size_t i = 0; i < COUNT(hosts); i++)
        if (equal(hosts[i].name, name))
            setup->host = &hosts[i];
    const struct host *host = setup->host;
    if (!host)
        return fail(
            setup->err, EINVAL,
            "unknown host '%s' (expected claude-desktop, claude-code, cursor, codex or vscode)",
            name);
    if (project && !host->project_file)
        return fail(
            setup->err, EINVAL,
            "%s has no configuration for a project (drop --project, and give -- --workspace DIR)",
            name);
    const char *base = host->variable ? secure_getenv(host->variable) : NULL,
               *home = user_home(arena);
    if (!(setup->cwd = path_real(arena, ".")) || (!project && !home))
        return fail(setup->err, ENOENT, "cannot find the current directory or the home");
    setup->path =
        project
            ? path_join(arena, setup->cwd, host->project_file)
            : path_join(arena, base && *base == '/' ? base : path_join(arena, home, host->folder),
                        host->file);
    return 0;
}

static int load(struct setup *setup, struct server_entry *entry)
{
    if (file_read(AT_FDCWD, setup->path, &setup->old_text, 64 * MIB) < 0 && errno != ENOENT)
        return fail_errno(setup->err, "cannot read %s", setup->path);
    const char *text = buf_text(&setup->old_text);
    setup->has_bom = after(text, BOM);
    buf_puts(&setup->text, setup->has_bom ? after(text, BOM) : text);
    if ((utf8_valid(text, setup->old_text.length)
             ? setup->host->format->read(&setup->arena, buf_text(&setup->text),
                                         setup->host->section, setup->name, entry, setup->err)
             : fail(setup->err, EILSEQ, "it is not UTF-8")) < 0) {
        error_prefix(setup->err, "cannot parse %s", setup->path);
        return fail_advice(setup->err,
                           "it was left as it is: mend it, or add the entry from --print by hand");
    }
    return 0;
}

/* sbx-mcp's own options, which are no part of a policy. Those for HTTP are of no use to a host. */
static bool is_server_option(const char *word)
{
    for (const char *const *name =
             WORDS("--shell", "--max-timeout", "--max-output", "--max-concurrent", "--max-sessions",
                   "--memory-budget", "--pool", "--session-idle");
         *name; name++) {
        const char *rest = after(word, *name);
        if (rest && (!*rest || *rest == '='))
            return true;
    }
    return false;
}

/* Hosts start a server in any directory, so each path is written as the policy resolved it. */
static int take_options(struct setup *setup, const char *const words[], strings *arguments)
{
    int count = 0;
    while (words && words[count])
        count++;
    for (int index = 0; index < count;) {
        int first = index, taken = 1;
        if (after(words[index], "--http"))
            return fail(setup->err, EINVAL,
                        "a host talks to sbx-mcp on its standard streams (drop %s)", words[index]);
        if (is_server_option(words[index]))
            index += strchr(words[index], '=') ? 1 : 2;
        else if ((taken = sbx_policy_parse_argument(setup->policy, count, (char *const *)words,
                                                    &index, setup->err)) == 0)
            return fail(setup->err, EINVAL,
                        "'%s' is not an option of sbx-mcp (to confine a server, use --wrap)",
                        words[first]);
        if (taken < 0)
            return -1;
        if (index > count)
            return fail(setup->err, EINVAL, "%s needs a value", words[first]);
        const struct policy_entry *last =
            is_server_option(words[first])
                ? NULL
                : &setup->policy->entries.items[setup->policy->entries.count - 1];
        if (last && last->option->argument && !ends_with(words[index - 1], last->value)) {
            strings_add(&setup->arena, arguments,
                        arena_printf(&setup->arena, "--%s", last->option->name));
            strings_add(&setup->arena, arguments, last->value);
            first = index;
        }
        for (; first < index; first++)
            strings_add(&setup->arena, arguments, words[first]);
    }
    return 0;
}

static int add_option(struct setup *setup, strings *arguments, const char *name, const char *value)
{
    strings_add(&setup->arena, arguments, arena_printf(&setup->arena, "--%s", name));
    strings_add(&setup->arena, arguments, value);
    return sbx_policy_set(setup->policy, name, value, setup->err);
}

/* The host goes on setting the entry's variables, for sbx-mcp, which passes them on by name. */
static int wrap(struct setup *setup, const struct server_entry *old, strings *arguments)
{
    size_t from = 0;
    if (!old->command)
        return fail(setup->err, ENOENT,
                    old->exists ? "'%s' in %s is not a stdio server, so it cannot be wrapped"
                                : "there is no server '%s' in %s",
                    setup->name, setup->path);
    if (old->env_file)
        return fail(setup->err, ENOTSUP, "'%s' has an envFile (move its variables into \"env\")",
                    setup->name);
    bool wrapped = equal(path_name(old->command), "sbx-mcp");
    while (wrapped && from < old->arguments.count && !equal(old->arguments.items[from++], "--"))
        continue;
    if (wrapped && from == old->arguments.count)
        return fail(setup->err, EINVAL, "'%s' is sbx-mcp itself", setup->name);
    each (variable, old->variables)
        if (add_option(setup, arguments, "env", *variable) < 0)
            return -1;
    strings_add(&setup->arena, arguments, "--");
    if (!wrapped)
        strings_add(&setup->arena, arguments, old->command);
    for (; from < old->arguments.count; from++)
        strings_add(&setup->arena, arguments, old->arguments.items[from]);
    return 0;
}

static int save(struct setup *setup)
{
    const char *path = path_real_so_far(&setup->arena, setup->path);
    const char *backup = arena_printf(&setup->arena, "%s.bak", path);
    struct permissions old = {0};
    for (int number = 2; file_exists(AT_FDCWD, backup); number++)
        backup = arena_printf(&setup->arena, "%s.bak.%d", path, number);
    if (setup->has_bom)
        document_splice(&setup->text, buf_text(&setup->text), buf_text(&setup->text), BOM);
    bool exists = permissions_read(&setup->arena, path, &old) == 0;
    if (!exists && errno != ENOENT)
        return fail_errno(setup->err, "cannot look at %s", path);
    if (setup->text.failed || setup->arena.failed)
        return fail_memory(setup->err);
    /* The old text may hold tokens, and nobody but its owner needs a backup. */
    struct permissions owner_only = {.mode = 0600, .uid = old.uid, .gid = old.gid};
    if (exists && replace_as(backup, &setup->old_text, &owner_only) < 0)
        return fail_errno(setup->err, "cannot write the backup %s", backup);
    if (make_folders(path_parent(&setup->arena, path), 0755) < 0)
        return fail_errno(setup->err, "cannot make the folder of %s", path);
    if (replace_as(path, &setup->text, exists ? &old : NULL) < 0)
        return fail_errno(setup->err, "cannot write %s", path);
    buf_printf(&setup->summary, "Wrote '%s' to %s. Restart the host to use it.\n", setup->name,
               setup->path);
    if (exists)
        buf_printf(&setup->summary, "The old file is kept as %s.\n", backup);
    return 0;
}

static void warn_of_values(const struct setup *setup, struct buf *out)
{
    each (entry, setup->policy->entries) {
        if (entry->layer != LAYER_FLAG || !equal(entry->option->name, "env"))
            continue;
        int length = (int)strcspn(entry->value, "=");
        if (entry->value[length])
            buf_printf(
                out,
                "Warning: every user of this machine can read the value of %.*s in sbx-mcp's "
                "arguments (for a secret, use --env-file FILE)\n",
                length, entry->value);
    }
}

static int describe(struct setup *setup, struct buf *out)
{
    cleanup_arena struct arena arena = {0};
    struct settings settings;
    static const char *const modes[] = {"", "writable", "read-only", "copy-on-write"};
    if (policy_resolve(setup->policy, &arena, &settings, setup->err) < 0)
        return -1;
    /* A host's own variables, such as ${workspaceFolder}, cannot be checked here. */
    if (settings.workspace && !strstr(settings.workspace, "${") && !is_folder(settings.workspace))
        return fail(setup->err, ENOENT, "%s is not a folder (check --workspace)",
                    settings.workspace);
    if (settings.workspace)
        buf_printf(out, "Workspace: %s (%s)\n", settings.workspace, modes[settings.workspace_mode]);
    else
        buf_puts(out,
                 "Workspace: none, so none of your files are visible (add: -- --workspace DIR)\n");
    warn_of_values(setup, out);
    cleanup_json json_object *policy = policy_as_json(setup->policy, false);
    cleanup_free char *text = json_print(policy, false);
    buf_printf(out, "Policy: %s\n", text ? text : "");
    return 0;
}

static bool same_entry(struct arena *arena, const struct server_entry *a,
                       const struct server_entry *b)
{
    return equal(a->command, b->command) &&
           equal(document_list(arena, &a->arguments), document_list(arena, &b->arguments));
}

/* Nothing is written that does not read back as it was meant. */
static int check_edit(struct setup *setup, const struct server_entry *meant)
{
    struct server_entry found = {0};
    if (setup->host->format->read(&setup->arena, buf_text(&setup->text), setup->host->section,
                                  setup->name, &found, NULL) < 0 ||
        !same_entry(&setup->arena, &found, meant))
        return fail(setup->err, EINVAL,
                    "cannot edit %s safely (add the entry that --print shows by hand)",
                    setup->path);
    return sticky_error_check("look at the host's configuration", setup->err);
}

static int perform(struct setup *setup, const char *server, const char *const words[],
                   const char *wrapped, unsigned flags)
{
    const struct host *host = setup->host;
    struct server_entry old = {0}, entry = {.command = server};
    cleanup_buf struct buf description = {0};
    sticky_error_reset();
    setup->name = wrapped ? wrapped : host->server;
    if (((wrapped || !(flags & SBX_SETUP_PRINT)) && load(setup, &old) < 0) ||
        take_options(setup, words, &entry.arguments) < 0 ||
        (wrapped && wrap(setup, &old, &entry.arguments) < 0))
        return -1;
    if (!wrapped && (flags & SBX_SETUP_PROJECT) && !sbx_policy_get(setup->policy, "workspace") &&
        add_option(setup, &entry.arguments, "workspace", setup->cwd) < 0)
        return -1;
    if (describe(setup, &description) < 0)
        return -1;
    if (flags & SBX_SETUP_PRINT)
        return host->format->write(&setup->summary, host->section, setup->name, &entry, setup->err);
    if (same_entry(&setup->arena, &old, &entry))
        buf_printf(&setup->summary, "'%s' in %s is up to date.\n", setup->name, setup->path);
    else if (host->format->write(&setup->text, host->section, setup->name, &entry, setup->err) < 0)
        return fail_context(setup->err, "cannot edit %s", setup->path);
    else if (check_edit(setup, &entry) < 0 || save(setup) < 0)
        return -1;
    buf_puts(&setup->summary, buf_text(&description));
    return 0;
}

char *sbx_setup_host(const char *host, const char *server, const char *const words[],
                     const char *wrapped, unsigned flags, sbx_error **err)
{
    __attribute__((cleanup(setup_free))) struct setup setup = {.policy = sbx_policy_new(),
                                                               .err = err};
    if (setup.policy && (locate(&setup, host, flags & SBX_SETUP_PROJECT) < 0 ||
                         perform(&setup, server, words, wrapped, flags) < 0))
        return NULL;
    char *summary = setup.policy ? buf_take(&setup.summary) : NULL;
    if (!summary)
        error_set(err, ENOMEM, "out of memory");
    return summary;
}
