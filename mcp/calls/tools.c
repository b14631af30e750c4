/* The tools: their descriptions, and the start of each call. */
#include "calls.h"

#include "common/base/quote.h"
#include "common/base/text.h"

/* The arguments of run_sandboxed_command. */
struct run_arguments {
    const char *script;
    const char *cwd;
    const char *session;
    json_object *input;
    json_object *env;
    uint64_t timeout; /* NEVER if the call gives none. */
    bool background;
    bool has_terminal;
};

static char *read_run_arguments(json_object *arguments, struct run_arguments *run)
{
    *run = (struct run_arguments){.input = json_member(arguments, "stdin"), .timeout = NEVER};
    char *problem = argument_required(arguments, "command", &run->script);
    if (!problem)
        problem = argument_text(arguments, "cwd", &run->cwd);
    if (!problem)
        problem = argument_text(arguments, "session", &run->session);
    if (!problem)
        problem = argument_seconds(arguments, "timeout_seconds", &run->timeout);
    if (!problem)
        problem = argument_flag(arguments, "background", &run->background);
    if (!problem)
        problem = argument_flag(arguments, "tty", &run->has_terminal);
    if (!problem)
        problem = argument_env(arguments, &run->env);
    if (problem)
        return problem;
    if (run->timeout == 0)
        return format("'timeout_seconds' must be above 0.");
    if (run->input && !json_object_is_type(run->input, json_type_string))
        return format("'stdin' must be a string.");
    return NULL;
}

static void set_timeout(const struct mcp_server *server, struct task *task, uint64_t asked)
{
    if (asked == NEVER && task->background)
        return;
    if (asked == NEVER)
        asked = DEFAULT_TIMEOUT;
    task->timeout = smaller(asked, longest_wait(server));
    task->timeout_cut = task->timeout < asked;
}

/* The start of the script, as one line. */
static char *make_label(const char *script)
{
    enum { LABEL_MAX = 80 };
    struct buf label = {0};
    size_t length = utf8_valid_prefix(script, strnlen(script, LABEL_MAX));
    quote_text(&label, script, length);
    if (script[length])
        buf_puts(&label, "...");
    return must(buf_take(&label));
}

static char *run_command(struct mcp_server *server, struct request *request, json_object *arguments,
                         json_object *meta)
{
    struct run_arguments run;
    struct session *session = NULL;
    char *problem = read_run_arguments(arguments, &run);
    if (problem)
        return problem;
    if (!sessions_choose(server, request, run.session, &session))
        return NULL;

    struct task *task = task_new(request);
    json_object *token = json_member(meta, "progressToken");
    task->parts =
        (struct command_parts){.script = json_object_get(json_member(arguments, "command")),
                               .cwd = json_object_get(json_member(arguments, "cwd")),
                               .input = json_object_get(run.input),
                               .env = json_object_get(run.env)};
    task->session = session;
    task->background = run.background;
    task->has_terminal = run.has_terminal;
    if (run.background)
        task->label = make_label(run.script);
    task->weight += command_weight(&task->parts);
    if (rpc_is_id(token) && !run.background) {
        task->progress_token = json_object_get(token);
        task->weight += (size_t)json_object_get_string_len(token);
    }
    set_timeout(server, task, run.timeout);
    schedule_add(server, task);
    return NULL;
}

static char *open_session(struct mcp_server *server, struct request *request,
                          json_object *arguments, json_object *meta)
{
    (void)arguments;
    (void)meta;
    sessions_open(server, request);
    return NULL;
}

static char *close_session(struct mcp_server *server, struct request *request,
                           json_object *arguments, json_object *meta)
{
    (void)meta;
    const char *handle = NULL;
    char *problem = argument_required(arguments, "session", &handle);
    if (problem)
        return problem;
    struct session *session = NULL;
    if (!*handle)
        answer_failure(request, NO_SUCH_SESSION);
    else if (sessions_choose(server, request, handle, &session))
        session_close(session, request);
    return NULL;
}

static char *describe(struct mcp_server *server, struct request *request, json_object *arguments,
                      json_object *meta)
{
    const struct client *client = request->peer->owner;
    cleanup_free char *policy = must(sbx_pool_describe(client->pool, true));
    cleanup_free char *holdings = holdings_describe(server, client);
    cleanup_free char *text = format("%s A call may last %llu s and return %llu bytes.%s", policy,
                                     (unsigned long long)(server->options.max_timeout / SECOND),
                                     (unsigned long long)server->options.max_output, holdings);
    (void)arguments;
    (void)meta;
    answer_text(request, text, NULL);
    return NULL;
}

static char *list_changes(struct mcp_server *server, struct request *request,
                          json_object *arguments, json_object *meta)
{
    (void)arguments;
    (void)meta;
    changes_add(server, task_new(request));
    return NULL;
}

static char *undo_changes(struct mcp_server *server, struct request *request,
                          json_object *arguments, json_object *meta)
{
    uint64_t step = 0;
    cleanup_free char *problem = argument_count(arguments, "step", &step);
    (void)meta;
    bool is_step = !problem && step > 0 && step <= UINT32_MAX;
    if (json_member(arguments, "step") && !is_step)
        return format("'step' must be one that workspace_changes lists, or be left out.");
    struct task *task = task_new(request);
    task->kind = KIND_UNDO;
    task->parts.step = (unsigned)step;
    changes_add(server, task);
    return NULL;
}

/* What a tool can change: nothing, the server's sessions, a file, or whatever a command can. */
enum effect { EFFECT_NONE, EFFECT_OWN_STATE, EFFECT_FILES, EFFECT_COMMANDS };

#define REQUIRED true
#define IN_SESSION                                                                                 \
    {                                                                                              \
        "session", "string", "A handle from open_session; else a fresh sandbox."                   \
    }

static const struct tool {
    const char *name;
    const char *title;
    const char *description;
    tool_function *call;
    enum effect effect;
    struct property {
        const char *name;
        const char *type;
        const char *description;
        bool is_required;
    } properties[9];
} tools[] = {
    {"run_sandboxed_command",
     "Run a command in the sandbox",
     "Run a shell command and return its output. Each call gets a fresh sandbox unless you pass a "
     "session.",
     run_command,
     EFFECT_COMMANDS,
     {{"command", "string", "The shell command.", REQUIRED},
      {"timeout_seconds", "integer",
       "Wall-clock limit; 15 by default. For long work, use background."},
      {"cwd", "string", "The directory to start in."},
      {"stdin", "string", "Standard input; empty by default."},
      {"env", "object", "Variables for this call."},
      {"session", "string", "A handle from open_session."},
      {"background", "boolean", "Return a job at once, for control_job."},
      {"tty", "boolean", "Give it a terminal, for prompts and REPLs."}}},
    {"open_session",
     "Open a session",
     "Open a sandbox that keeps its files, directory, variables, functions and background "
     "processes between calls.",
     open_session,
     EFFECT_OWN_STATE,
     {{0}}},
    {"close_session",
     "Close a session",
     "End a session and everything in it.",
     close_session,
     EFFECT_OWN_STATE,
     {{"session", "string", "A handle from open_session.", REQUIRED}}},
    {"control_job",
     "Read or steer a job",
     "Get the new output and the status of a background job; send it input or a signal.",
     control_job,
     EFFECT_COMMANDS,
     {{"job", "string", "A handle from run_sandboxed_command.", REQUIRED},
      {"wait_seconds", "integer", "How long to wait for the job to end."},
      {"wait_for", "string", "Return as soon as new output holds this text."},
      {"input", "string", "Text for its standard input. End with \\u0004 to close it."},
      {"signal", "string", "Such as TERM, INT or KILL."}}},
    {"read_file",
     "Read a file",
     "Read a file in the sandbox: text as it is, a picture as an image, other bytes as base64.",
     read_file,
     EFFECT_NONE,
     {{"path", "string", "The file.", REQUIRED},
      IN_SESSION,
      {"offset", "integer", "The first line, from 1."},
      {"limit", "integer", "How many lines."}}},
    {"write_file",
     "Write a file",
     "Create or replace a file in the sandbox, with its folders.",
     write_file,
     EFFECT_FILES,
     {{"path", "string", "The file.", REQUIRED},
      {"content", "string", "All of its content.", REQUIRED},
      {"encoding", "string", "utf-8 (the default) or base64."},
      IN_SESSION}},
    {"edit_file",
     "Edit a file",
     "Replace one exact text in a file in the sandbox.",
     edit_file,
     EFFECT_FILES,
     {{"path", "string", "The file.", REQUIRED},
      {"old_text", "string", "Must be in the file exactly once.", REQUIRED},
      {"new_text", "string", "What takes its place.", REQUIRED},
      IN_SESSION}},
    {"read_output",
     "Read output that was cut",
     "Search or page through a command's output that was cut.",
     read_output,
     EFFECT_NONE,
     {{"output_id", "string", "From the result that was cut.", REQUIRED},
      {"search", "string", "Show only the lines with this exact text."},
      {"offset", "integer", "The first line, from 1."},
      {"limit", "integer", "How many lines."}}},
    {"describe_sandbox",
     "Describe the sandbox",
     "What is readable, writable and reachable, the limits, and your sessions and jobs.",
     describe,
     EFFECT_NONE,
     {{0}}},
    {"workspace_changes",
     "List pending changes",
     "List the changes that wait for the operator's review, and the last steps.",
     list_changes,
     EFFECT_NONE,
     {{0}}},
    {"undo_changes",
     "Undo a step",
     "Put the files back as they were before a step. Each call that changed files is a step, and "
     "so is an undo.",
     undo_changes,
     EFFECT_OWN_STATE,
     {{"step", "integer", "From workspace_changes; the last by default."}}},
};

static bool is_offered(const struct mcp_server *server, const struct tool *tool)
{
    bool needs_changes = tool->call == list_changes || tool->call == undo_changes;
    return !needs_changes || sbx_pool_changes(server->pool);
}

static void put_schema(json_object *entry, const struct tool *tool)
{
    json_object *schema = put_object(entry, "inputSchema");
    put_text(schema, "type", "object");
    json_object *properties = put_object(schema, "properties");
    for (const struct property *property = tool->properties; property->name; property++) {
        json_object *one = put_object(properties, property->name);
        put_text(one, "type", property->type);
        put_text(one, "description", property->description);
        if (equal(property->name, "timeout_seconds"))
            put_number(one, "default", DEFAULT_TIMEOUT / SECOND);
        if (equal(property->type, "object"))
            put_text(put_object(one, "additionalProperties"), "type", "string");
    }
    /* The required ones come first. */
    if (!tool->properties[0].is_required)
        return;
    json_object *required = put_list(schema, "required");
    for (const struct property *property = tool->properties; property->is_required; property++)
        put_text(required, NULL, property->name);
}

static void put_annotations(json_object *entry, const struct tool *tool, unsigned traits)
{
    json_object *hints = put_object(entry, "annotations");
    bool only_reads = tool->effect == EFFECT_NONE || (tool->effect == EFFECT_COMMANDS && !traits);
    /* Only a command can reach the network, and only that or a file tool the host. */
    if (tool->effect == EFFECT_FILES)
        traits &= ~(unsigned)SBX_REACHES_NETWORK;
    else if (tool->effect != EFFECT_COMMANDS)
        traits = 0;
    put_text(hints, "title", tool->title);
    put_flag(hints, "readOnlyHint", only_reads);
    put_flag(hints, "destructiveHint", traits & (SBX_WRITES_HOST | SBX_REACHES_NETWORK));
    put_flag(hints, "openWorldHint", traits & SBX_REACHES_NETWORK);
}

/* A model reads what the sandbox allows where it needs that: at the tool that runs commands. */
static void put_description(json_object *entry, const struct tool *tool, const char *policy)
{
    if (tool->call != run_command) {
        put_text(entry, "description", tool->description);
        return;
    }
    cleanup_free char *description = format("%s %s", tool->description, policy);
    put_text(entry, "description", description);
}

json_object *tools_list(const struct mcp_server *server, enum revision revision)
{
    json_object *result = must(json_object_new_object());
    json_object *list = put_list(result, "tools");
    cleanup_free char *policy = must(sbx_pool_describe(server->pool, false));
    for (const struct tool *tool = tools; tool < tools + COUNT(tools); tool++) {
        if (!is_offered(server, tool))
            continue;
        json_object *entry = put_object(list, NULL);
        put_text(entry, "name", tool->name);
        put_description(entry, tool, policy);
        put_schema(entry, tool);
        if (revision >= REV_2025_03_26)
            put_annotations(entry, tool, sbx_pool_traits(server->pool));
        if (revision >= REV_2025_06_18)
            put_text(entry, "title", tool->title);
    }
    return result;
}

/* Lists as many names as fit. Only plain characters are kept, so none can pose as sbx's words. */
static void name_ignored(struct request *request, const char *name)
{
    static const char plain[] = "-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz";
    char *list = request->ignored;
    size_t used = strlen(list);
    snprintf(list + used, sizeof request->ignored - used, "%s'%.*s'", used ? ", " : "",
             (int)smaller(strspn(name, plain), 30), name);
}

static bool has_property(const struct tool *tool, const char *name)
{
    for (const struct property *property = tool->properties; property->name; property++)
        if (equal(property->name, name))
            return true;
    return false;
}

static char *refuse_name(const struct tool *tool, const char *name)
{
    struct buf text = {0};
    buf_printf(&text, "%s has no argument '%.60s'. It has: ", tool->name, name);
    for (const struct property *property = tool->properties; property->name; property++)
        buf_printf(&text, "%s%s", property->name, property[1].name ? ", " : ".");
    return must(buf_take(&text));
}

/*
 * A misspelt argument must not be dropped: the command would run in the wrong place or way. But
 * some hosts cannot call a tool without any argument and make one up, so there the result has a
 * note.
 */
static char *check_names(const struct tool *tool, json_object *arguments, struct request *request)
{
    if (!arguments)
        return NULL;
    if (!json_object_is_type(arguments, json_type_object))
        return format("'arguments' must be an object.");
    json_object_object_foreach (arguments, name, value) {
        if (!value || has_property(tool, name))
            continue;
        if (tool->properties[0].name)
            return refuse_name(tool, name);
        name_ignored(request, name);
    }
    return NULL;
}

static const struct tool *find_tool(const struct mcp_server *server, const char *name)
{
    for (const struct tool *tool = tools; tool < tools + COUNT(tools); tool++)
        if (equal(tool->name, name) && is_offered(server, tool))
            return tool;
    return NULL;
}

bool tool_may_queue(const char *name)
{
    return index_of(WORDS("run_sandboxed_command", "read_file", "write_file", "edit_file",
                          "read_output", "workspace_changes", "undo_changes"),
                    name) >= 0;
}

static void answer_invalid(struct request *request, const char *problem)
{
    answer_with(request, rpc_error(request->id, RPC_INVALID_PARAMS, problem, NULL));
}

void tools_call(struct mcp_server *server, struct request *request, json_object *params)
{
    const char *name = member_text(params, "name");
    const struct tool *tool = find_tool(server, name);
    if (!tool) {
        cleanup_free char *text = format("Unknown tool: %.100s", text_or(name, "(no name)"));
        answer_invalid(request, text);
        return;
    }
    request->text_only = server->options.results == RESULTS_TEXT;
    json_object *arguments = json_member(params, "arguments");
    cleanup_free char *problem = check_names(tool, arguments, request);
    if (!problem)
        problem = tool->call(server, request, arguments, json_member(params, "_meta"));
    if (!problem)
        return;
    /* From 2025-11-25 on, bad arguments are a result, which the model sees and can correct. */
    if (request->revision >= REV_2025_11_25)
        answer_failure(request, problem);
    else
        answer_invalid(request, problem);
}
