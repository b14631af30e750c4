/* The table of MCP hosts. No row changes what a host asks its user before it calls a tool. */
#include "admin/hosts/known_hosts.h"

#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/user.h"

static const struct mcp_host hosts[] = {
    {
        .name = "claude-desktop",
        .variable = "XDG_CONFIG_HOME",
        .folder = ".config",
        .file = "Claude/claude_desktop_config.json",
        .format = &jsonc_format,
        .section = "mcpServers",
        .server = "safe-shell",
        .variables_key = "env",
        .inheritance = INHERITS_NONE,
        .own_tools = "its extensions and connectors",
    },
    {
        .name = "claude-code",
        .variable = "CLAUDE_CONFIG_DIR",
        .folder = "",
        .file = ".claude.json",
        .project_file = ".mcp.json",
        .format = &jsonc_format,
        .section = "mcpServers",
        .projects_key = "projects",
        .server = "safe-shell",
        .variables_key = "env",
        .references = REFERENCES_BRACES,
        .shows_json = true,
        /* Without it, the tools hide behind a search, and the model takes Bash. */
        .needs = "{\"alwaysLoad\": true}",
        .shell = SHELL_BY_VARIABLE,
        .own_shell = "Bash (add --shell, or put \"Bash\" under permissions.deny in its settings)",
        .own_tools = "Read, Edit, Write and WebFetch (sbx-run --agent claude-code confines all)",
        .trust = "Claude Code asks once whether to use a project's servers.",
        .headless = "--allowedTools mcp__safe-shell",
    },
    {
        .name = "cursor",
        .folder = ".cursor",
        .file = "mcp.json",
        .project_file = ".cursor/mcp.json",
        .format = &jsonc_format,
        .section = "mcpServers",
        .server = "safe-shell",
        .variables_key = "env",
        .references = REFERENCES_EDITOR,
        .own_shell = "its terminal (in the agent's settings, let no command run unasked)",
        .own_tools = "its file and web tools",
    },
    {
        .name = "codex",
        .variable = "CODEX_HOME",
        .folder = ".codex",
        .file = "config.toml",
        .project_file = ".codex/config.toml",
        .format = &toml_format,
        .section = "mcp_servers",
        .server = "safe_shell",
        .variables_key = "env",
        .inheritance = INHERITS_LISTED,
        .shows_json = true,
        /* Without it, Codex begins without a server that is slow to start, and says nothing. */
        .needs = "{\"required\": true}",
        .timeout_key = "tool_timeout_sec",
        .timeout_units = 1,
        .startup_key = "startup_timeout_sec",
        .own_shell = "its shell (put shell_tool = false under [features])",
        .own_tools = "apply_patch and its web search (sbx-run --agent codex confines all)",
        .trust = "Codex reads this file only once you have told it to trust the project.",
        .headless = "default_tools_approval_mode = \"approve\" in this entry",
    },
    {
        .name = "gemini",
        .variable = "GEMINI_CLI_HOME",
        .folder = "",
        .file = ".gemini/settings.json",
        .project_file = ".gemini/settings.json",
        .format = &jsonc_format,
        .section = "mcpServers",
        .server = "safe-shell",
        .variables_key = "env",
        .references = REFERENCES_SHELL,
        .inheritance = INHERITS_HARMLESS,
        /* Not --results text: it would parse an output such as "42" as JSON, and fail the call. */
        .timeout_key = "timeout",
        .timeout_units = 1000,
        .shell = SHELL_BY_PATH,
        .own_shell = "run_shell_command (add --shell)",
        .own_tools = "its file and web tools (sbx-run --agent gemini confines all)",
        .trust = "Gemini reads this file only once you have told it to trust the folder.",
        .headless = "\"trust\": true in this entry, and a folder that Gemini trusts",
    },
    {
        .name = "opencode",
        .variable = "XDG_CONFIG_HOME",
        .folder = ".config",
        .file = "opencode/opencode.json",
        .project_file = "opencode.json",
        .other_ending = "c",
        .format = &jsonc_format,
        .section = "mcp",
        .server = "safe-shell",
        .command_is_list = true,
        .variables_key = "environment",
        .references = REFERENCES_OPENCODE,
        .needs = "{\"type\": \"local\"}",
        .timeout_key = "timeout",
        .timeout_units = 1000,
        .shell = SHELL_BY_SETTING,
        .own_shell = "bash (add --shell)",
        .own_tools = "its file and web tools (sbx-run --agent opencode confines all)",
    },
    {
        .name = "vscode",
        .variable = "XDG_CONFIG_HOME",
        .folder = ".config",
        .file = "Code/User/mcp.json",
        .project_file = ".vscode/mcp.json",
        .format = &jsonc_format,
        .section = "servers",
        .server = "safe-shell",
        .variables_key = "env",
        .references = REFERENCES_EDITOR,
        .own_shell = "its terminal (clear those tools in the chat's tool picker)",
        .own_tools = "its file and web tools",
    },
};

const struct mcp_host *known_host(const char *name, sbx_error **err)
{
    for (size_t i = 0; i < COUNT(hosts); i++)
        if (equal(hosts[i].name, name))
            return &hosts[i];
    error_set(err, EINVAL,
              "unknown host '%s' (expected claude-desktop, claude-code, cursor, codex, gemini, "
              "opencode or vscode)",
              name);
    return NULL;
}

static const char *user_file(struct arena *arena, const struct mcp_host *host, sbx_error **err)
{
    const char *home = user_home(arena);
    if (!home) {
        error_set(err, ENOENT, "cannot find the home");
        return NULL;
    }
    const char *folder = NULL;
    if (host->variable)
        folder = secure_getenv(host->variable);
    if (!folder || *folder != '/')
        folder = path_join(arena, home, host->folder);
    return path_join(arena, folder, host->file);
}

const char *known_host_file(struct arena *arena, const struct mcp_host *host, const char *folder,
                            sbx_error **err)
{
    if (folder && !host->project_file) {
        error_set(
            err, EINVAL,
            "%s has no configuration for a project (drop --project, and give -- --workspace DIR)",
            host->name);
        return NULL;
    }
    const char *path =
        folder ? path_join(arena, folder, host->project_file) : user_file(arena, host, err);
    if (!path || !host->other_ending)
        return path;
    const char *other = arena_printf(arena, "%s%s", path, host->other_ending);
    return file_exists(AT_FDCWD, other) ? other : path;
}
