/* Finds, reads and replaces each MCP host's configuration file. */
#include "admin/hosts/host_file.h"

#include "admin/hosts/replace.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/text.h"
#include "common/base/user.h"

#define BOM "\xef\xbb\xbf"
#define HOST_FILE_MAX (64 * MIB)

struct mcp_host {
    const char *name;
    /* The user's `file` lies under the folder that `variable` names, or else under ~/`folder`. */
    const char *variable;
    const char *folder;
    const char *file;
    const char *project_file;
    const char *section;
    const char *server;
    const struct document_format *format;
};

static const struct mcp_host hosts[] = {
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

static const struct mcp_host *find_host(const char *name)
{
    for (size_t i = 0; i < COUNT(hosts); i++)
        if (equal(hosts[i].name, name))
            return &hosts[i];
    return NULL;
}

/* NULL if the user has no home. */
static const char *user_file(struct arena *arena, const struct mcp_host *host)
{
    const char *home = user_home(arena);
    if (!home)
        return NULL;
    const char *folder = NULL;
    if (host->variable)
        folder = secure_getenv(host->variable);
    if (!folder || *folder != '/')
        folder = path_join(arena, home, host->folder);
    return path_join(arena, folder, host->file);
}

int host_file_locate(struct arena *arena, const char *name, bool project, struct host_file *file,
                     sbx_error **err)
{
    static const char lost[] = "cannot find the current directory or the home";
    const struct mcp_host *host = find_host(name);
    if (!host)
        return fail(
            err, EINVAL,
            "unknown host '%s' (expected claude-desktop, claude-code, cursor, codex or vscode)",
            name);
    if (project && !host->project_file)
        return fail(
            err, EINVAL,
            "%s has no configuration for a project (drop --project, and give -- --workspace DIR)",
            name);
    file->format = host->format;
    file->section = host->section;
    file->default_server = host->server;
    file->current_folder = path_real(arena, ".");
    if (!file->current_folder)
        return fail(err, ENOENT, "%s", lost);
    if (project)
        file->path = path_join(arena, file->current_folder, host->project_file);
    else
        file->path = user_file(arena, host);
    if (!file->path)
        return fail(err, ENOENT, "%s", lost);
    return 0;
}

static int parse(struct arena *arena, struct host_file *file, const char *name,
                 struct server_entry *entry, sbx_error **err)
{
    const char *text = buf_text(&file->old_text);
    const char *after_bom = after(text, BOM);
    file->has_bom = after_bom != NULL;
    buf_puts(&file->text, text_or(after_bom, text));
    if (!utf8_valid(text, file->old_text.length))
        return fail(err, EILSEQ, "it is not UTF-8");
    return file->format->read(arena, buf_text(&file->text), file->section, name, entry, err);
}

int host_file_load(struct arena *arena, struct host_file *file, const char *name,
                   struct server_entry *entry, sbx_error **err)
{
    if (file_read(AT_FDCWD, file->path, &file->old_text, HOST_FILE_MAX) < 0 && errno != ENOENT)
        return fail_errno(err, "cannot read %s", file->path);
    if (parse(arena, file, name, entry, err) == 0)
        return 0;
    error_prefix(err, "cannot parse %s", file->path);
    return fail_advice(err, "it was left as it is: mend it, or add the entry from --print by hand");
}

static const char *unused_backup_name(struct arena *arena, const char *path)
{
    const char *backup = arena_printf(arena, "%s.bak", path);
    for (int number = 2; file_exists(AT_FDCWD, backup); number++)
        backup = arena_printf(arena, "%s.bak.%d", path, number);
    return backup;
}

/* The old text may hold tokens, and nobody but its owner needs a backup. */
static int write_backup(const struct host_file *file, const char *backup,
                        const struct permissions *old)
{
    struct permissions owner_only = {.mode = 0600, .uid = old->uid, .gid = old->gid};
    return replace_as(backup, &file->old_text, &owner_only);
}

int host_file_save(struct arena *arena, struct host_file *file, const char **backup,
                   sbx_error **err)
{
    /* If the file is a link, as dotfile managers make them, the link stays. */
    const char *path = path_real_so_far(arena, file->path);
    const char *backup_name = unused_backup_name(arena, path);
    struct permissions found = {0};
    const struct permissions *old = NULL;
    if (file->has_bom)
        document_splice(&file->text, buf_text(&file->text), buf_text(&file->text), BOM);
    if (permissions_read(arena, path, &found) == 0)
        old = &found;
    else if (errno != ENOENT)
        return fail_errno(err, "cannot look at %s", path);
    if (file->text.failed || arena->failed)
        return fail_memory(err);

    *backup = NULL;
    if (old) {
        if (write_backup(file, backup_name, old) < 0)
            return fail_errno(err, "cannot write the backup %s", backup_name);
        *backup = backup_name;
    }
    if (make_folders(path_parent(arena, path), 0755) < 0)
        return fail_errno(err, "cannot make the folder of %s", path);
    if (replace_as(path, &file->text, old) < 0)
        return fail_errno(err, "cannot write %s", path);
    return 0;
}

void host_file_free(struct host_file *file)
{
    buf_free(&file->old_text);
    buf_free(&file->text);
}
