/* The script that stands in for a host's shell, and the settings that lead to it. */
#include "admin/hosts/shell_route.h"

#include "admin/hosts/server_entry.h"
#include "admin/images/tool.h"
#include "caller/plan/host_program.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/quote.h"
#include "common/base/text.h"
#include "common/base/user.h"

/*
 * Claude Code also has CLAUDE_CODE_SHELL_PREFIX, but puts that before its MCP servers and hooks
 * too, which would then lack their programs and tokens.
 */
#define SHELL_VARIABLE "CLAUDE_CODE_SHELL"
/* It has no dollar sign, since Gemini fills those in when it reads its settings. */
#define IS_INSIDE "grep -qsx sbx-init /proc/1/comm"

enum { FORMER_VERSION = 1 };

static const char *claudes_settings(struct arena *arena, const char *host_file, const char *project)
{
    /* The path is this machine's, so it goes into the file that is not committed. */
    if (project)
        return path_join(arena, project, ".claude/settings.local.json");
    const char *moved = secure_getenv("CLAUDE_CONFIG_DIR");
    if (moved && *moved == '/')
        return path_join(arena, moved, "settings.json");
    return path_join(arena, path_parent(arena, host_file), ".claude/settings.json");
}

int shell_route_locate(struct shell_route *route, const char *host_file, sbx_error **err)
{
    struct arena *arena = route->arena;
    const char *data = user_folder(arena, USER_DATA);
    if (route->host->shell == SHELL_NONE)
        return fail(err, ENOTSUP,
                    "%s has no known way to give it another shell (drop --shell; setup then says "
                    "how to turn its own off)",
                    route->host->name);
    if (!data)
        return fail(err, ENOENT, "cannot find the home");
    route->settings_file = host_file;
    if (route->host->shell == SHELL_BY_VARIABLE)
        route->settings_file = claudes_settings(arena, host_file, route->project);
    route->folder = arena_printf(arena, "%s/sbx-sh/%s-%016jx", data, route->host->name,
                                 (uintmax_t)text_hash(route->settings_file));
    route->shell = path_join(arena, route->folder, "bash");
    return 0;
}

static const char *shell_word(struct arena *arena, const char *word)
{
    cleanup_buf struct buf text = {0};
    quote_shell_word(&text, word);
    if (text.failed)
        arena->failed = true;
    return arena_copy(arena, buf_text(&text));
}

/* In a build tree, it lies in a folder of its own. */
static const char *find_sbx_sh(struct arena *arena, const char *server)
{
    const char *folder = path_parent(arena, server);
    const char *built = path_clean(arena, folder, "../cli");
    folder = program_folder(arena, "sbx-sh", arena_printf(arena, "%s:%s", folder, built));
    return folder ? path_join(arena, folder, "sbx-sh") : NULL;
}

static const char *policy_path(const struct shell_route *route)
{
    return text_or(route->users_policy, path_join(route->arena, route->folder, "policy.json"));
}

static int write_file(const char *path, const char *text, mode_t mode, sbx_error **err)
{
    if (file_replace(AT_FDCWD, path, text, strlen(text), mode) < 0)
        return fail_errno(err, "cannot write %s", path);
    return 0;
}

int shell_route_write(const struct shell_route *route, const char *server, const sbx_policy *policy,
                      sbx_error **err)
{
    struct arena *arena = route->arena;
    const char *sbx_sh = find_sbx_sh(arena, server);
    if (!sbx_sh)
        return fail(err, ENOENT, "cannot find sbx-sh (install it beside sbx-mcp)");
    const char *policy_file = policy_path(route);
    cleanup_free char *policy_text = sbx_policy_to_json(policy);
    const char *script = arena_printf(
        arena,
        "#!/bin/sh\n"
        "# Written by `sbx-ctl setup %s --shell`. The host takes this for its shell.\n"
        "# A model may choose the folder of a command, so the workspace is the host's own.\n"
        "export SBX_WORKSPACE=/proc/$PPID/cwd\n"
        "PATH=${PATH#%s:} SBX_POLICY=%s exec %s \"$@\"\n",
        route->host->name, shell_word(arena, route->folder), shell_word(arena, policy_file),
        shell_word(arena, sbx_sh));
    if (!policy_text || arena->failed)
        return fail_memory(err);
    if (make_folders(route->folder, 0700) < 0)
        return fail_errno(err, "cannot make %s", route->folder);
    bool has_policy =
        route->users_policy || (route->keeps_policy && file_exists(AT_FDCWD, policy_file));
    if (!has_policy && write_file(policy_file, policy_text, 0600, err) < 0)
        return -1;
    return write_file(route->shell, script, 0700, err);
}

int shell_route_try(const struct shell_route *route, const char *folder, sbx_error **err)
{
    cleanup_buf struct buf last = {0};
    /* The sandbox ends with the program that called sbx-sh, which is this shell. */
    const char *caller = "unset SBX_SESSION; cd \"$1\" && \"$2\" -c true </dev/null; exit $?";
    int status = tool_run(WORDS("/bin/sh", "-c", caller, "sh", folder, route->shell),
                          text_or(getenv("PATH"), SYSTEM_PATH), NULL, NULL, &last);
    if (status < 0)
        return fail_errno(err, "cannot start /bin/sh");
    if (status != 0)
        return fail(err, EIO, "%s cannot run a script: %s", route->shell,
                    quote_line(route->arena, buf_text(&last)));
    return 0;
}

void shell_route_remove_files(const struct shell_route *route)
{
    /* Nothing names the folder any more, so one that stays is harmless. */
    (void)remove_tree(AT_FDCWD, route->folder);
}

/*
 * A host that does not find this shell takes the usual one, and says nothing. So a hook refuses the
 * tool in that case, unless the whole host runs in a sandbox. Status 2 means a refusal to both.
 */
struct guard {
    const char *event;
    const char *tool;
    const char *command;
};

static struct guard guard_of(const struct shell_route *route)
{
    struct arena *arena = route->arena;
    if (route->host->shell == SHELL_BY_PATH) {
        const char *advice = arena_printf(
            arena, "The shell is not sandboxed. Start Gemini with %s first on the PATH.",
            route->folder);
        return (struct guard){"BeforeTool", "run_shell_command",
                              arena_printf(arena, IS_INSIDE " || { echo %s >&2; exit 2; }",
                                           shell_word(arena, advice))};
    }
    const char *shell = shell_word(arena, route->shell);
    return (struct guard){
        "PreToolUse", "Bash",
        arena_printf(arena,
                     IS_INSIDE " || { [ \"$" SHELL_VARIABLE "\" = %s ] && [ -x %s ]; } || { echo "
                               "'The shell is not sandboxed. Run sbx-ctl setup claude-code --shell "
                               "again.' >&2; exit 2; }",
                     shell, shell)};
}

static json_object *guard_as_json(const struct guard *guard)
{
    json_object *group = json_object_new_object();
    json_put(group, "matcher", json_new_text(guard->tool));
    json_object *hooks = json_put(group, "hooks", json_object_new_array());
    json_object *hook = json_put(hooks, NULL, json_object_new_object());
    json_put(hook, "type", json_new_text("command"));
    json_put(hook, "command", json_new_text(guard->command));
    return group;
}

static int add_guard(const struct shell_route *route, json_object *settings, sbx_error **err)
{
    struct guard guard = guard_of(route);
    cleanup_json json_object *wanted = guard_as_json(&guard);
    json_object *hooks = object_member(settings, "hooks");
    json_object *list = json_member(hooks, guard.event);
    if (hooks && !list)
        list = json_put(hooks, guard.event, json_object_new_array());
    if (!json_object_is_type(list, json_type_array))
        return fail(err, EINVAL, "cannot edit %s: hooks.%s must be a list", route->settings_file,
                    guard.event);
    each_json (group, list)
        if (json_object_equal(group, wanted))
            return 0;
    json_put(list, NULL, json_object_get(wanted));
    return 0;
}

static void remove_if_empty(json_object *parent, const char *key)
{
    json_object *value = json_member(parent, key);
    bool is_empty_list = json_object_is_type(value, json_type_array) && !json_length(value);
    if (value && (is_empty_list || document_same(value, NULL)))
        json_object_object_del(parent, key);
}

static void remove_guard(const struct shell_route *route, json_object *settings)
{
    struct guard guard = guard_of(route);
    cleanup_json json_object *written = guard_as_json(&guard);
    json_object *hooks = json_member(settings, "hooks");
    json_object *list = json_member(hooks, guard.event);
    for (size_t i = 0; i < json_length(list); i++) {
        if (!json_object_equal(json_object_array_get_idx(list, i), written))
            continue;
        json_object_array_del_idx(list, i, 1);
        remove_if_empty(hooks, guard.event);
        remove_if_empty(settings, "hooks");
        return;
    }
}

static int name_shell(const struct shell_route *route, json_object *parent, const char *key,
                      struct buf *notes, sbx_error **err)
{
    if (!parent)
        return fail(err, EINVAL, "cannot edit %s: \"env\" must be an object", route->settings_file);
    const char *old = json_text(json_member(parent, key));
    if (old && !equal(old, route->shell))
        buf_printf(notes, "sbx-sh takes the place of %s, which --shell --remove puts back.\n",
                   quote_word(route->arena, old));
    json_put(parent, key, json_new_text(route->shell));
    return 0;
}

int shell_route_add(const struct shell_route *route, json_object *settings, struct buf *notes,
                    sbx_error **err)
{
    struct arena *arena = route->arena;
    buf_printf(notes, "Its shell runs in sbx-sh, under the policy in %s.\n", policy_path(route));
    if (route->host->shell == SHELL_BY_SETTING)
        return name_shell(route, settings, "shell", notes, err);
    if (route->host->shell == SHELL_BY_PATH)
        buf_printf(notes,
                   "Gemini has no setting for its shell, and now refuses to use it unless you "
                   "start it like this:\n  PATH=%s:$PATH gemini\n",
                   quote_is_word(route->folder) ? route->folder : shell_word(arena, route->folder));
    else if (name_shell(route, object_member(settings, "env"), SHELL_VARIABLE, notes, err) < 0)
        return -1;
    return add_guard(route, settings, err);
}

static const char *former_path(const struct shell_route *route)
{
    return path_join(route->arena, route->folder, "former.json");
}

static const char *named_shell(const struct shell_route *route, json_object *settings)
{
    if (route->host->shell == SHELL_BY_SETTING)
        return json_text(json_member(settings, "shell"));
    if (route->host->shell == SHELL_BY_VARIABLE)
        return json_text(json_member(json_member(settings, "env"), SHELL_VARIABLE));
    return NULL;
}

int shell_route_keep_former(const struct shell_route *route, json_object *settings, sbx_error **err)
{
    const char *shell = named_shell(route, settings);
    if (equal(shell, route->shell))
        return 0;
    cleanup_json json_object *record = json_object_new_object();
    json_put(record, "version", json_object_new_int(FORMER_VERSION));
    json_put(record, "shell", json_new_text(shell));
    cleanup_free char *text = json_print(record, true);
    if (!text)
        return fail_memory(err);
    return write_file(former_path(route), text, 0600, err);
}

static int put_former_back(const struct shell_route *route, json_object *parent, const char *key,
                           sbx_error **err)
{
    const char *path = former_path(route);
    cleanup_json json_object *record = NULL;
    if (file_exists(AT_FDCWD, path)) {
        record = json_load(path, err);
        if (!record)
            return -1;
        if (json_check_version(record, FORMER_VERSION, err) < 0)
            return fail_context(err, "%s", path);
    }
    json_object *former = json_member(record, "shell");
    if (former)
        json_put(parent, key, json_object_get(former));
    else
        json_object_object_del(parent, key);
    return 0;
}

int shell_route_remove(const struct shell_route *route, json_object *settings, sbx_error **err)
{
    remove_guard(route, settings);
    if (!equal(named_shell(route, settings), route->shell))
        return 0;
    if (route->host->shell == SHELL_BY_SETTING)
        return put_former_back(route, settings, "shell", err);
    if (put_former_back(route, json_member(settings, "env"), SHELL_VARIABLE, err) < 0)
        return -1;
    remove_if_empty(settings, "env");
    return 0;
}
