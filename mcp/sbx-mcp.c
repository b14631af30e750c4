/* sbx-mcp: serves sandboxed commands over MCP, or confines another MCP server. */
#include "http.h"
#include "incoming.h"
#include "server_clients.h"
#include "wrap.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CONCURRENT_MAX = 64, OPEN_FILES_WANTED = 4096 };

static int complain(const char *message)
{
    fprintf(stderr, "sbx-mcp: %s\n", message);
    return SBX_STATUS_FAILED;
}

/* Prints the three texts, and frees the middle one. */
static int print(const char *prefix, char *text, const char *suffix)
{
    printf("%s%s%s", prefix, (char *)must(text), suffix);
    free(text);
    if (fflush(stdout) != 0)
        return complain("cannot write to standard output");
    return 0;
}

/* How the policy would disturb streams 0 and 1, which carry the protocol, or NULL. */
static const char *policy_conflict(const sbx_policy *policy, bool wrapping)
{
    cleanup_free char *text = must(sbx_policy_to_json(policy));
    cleanup_json json_object *parsed = must(json_tokener_parse(text));
    json_object *kept = json_member(parsed, "keep-fd");
    each_json (fd, kept)
        if (json_object_get_int(fd) <= STDOUT_FILENO)
            return "--keep-fd cannot pass the protocol's streams, 0 and 1";
    const char *report = member_text(parsed, "report");
    const char *audit_log = member_text(parsed, "audit-log");
    if (equal(report, "/dev/stdout") || equal(audit_log, "/dev/stdout"))
        return "standard output carries the protocol (write the report or log elsewhere)";
    /* A terminal would echo the client's messages and change the ends of lines. */
    if (wrapping && json_object_get_boolean(json_member(parsed, "tty")))
        return "a wrapped server cannot have --tty";
    if (!wrapping && member_text(parsed, "learn"))
        return "--learn is for a wrapped server, since a model could steer what is learned (try "
               "the "
               "command with sbx-run --learn)";
    return NULL;
}

static size_t sandboxes_in_budget(uint64_t budget, const sbx_policy *policy)
{
    uint64_t memory = 0;
    if (sbx_parse_size(sbx_policy_get(policy, "memory"), &memory, NULL) < 0)
        return 0;
    /* A sandbox without a limit fits in no budget. */
    if (memory == 0)
        return 0;
    return budget / memory;
}

static size_t sandboxes_that_fit(const struct mcp_options *options, const sbx_policy *policy,
                                 const sbx_pool *pool)
{
    if (options->memory_budget)
        return sandboxes_in_budget(options->memory_budget, policy);
    if (options->max_concurrent)
        return SIZE_MAX;
    return sbx_pool_capacity(pool);
}

/* Why the server cannot start with these options, or NULL. */
static const char *find_conflict(const sbx_policy *policy, const struct mcp_options *options,
                                 bool wrapping)
{
    const char *conflict = policy_conflict(policy, wrapping);
    if (conflict)
        return conflict;
    conflict = options_conflict(options, wrapping);
    if (conflict)
        return conflict;
    if (options->memory_budget && !sandboxes_in_budget(options->memory_budget, policy))
        return "no sandbox fits in --memory-budget (give --memory a limit below it)";
    return NULL;
}

/* Each sandbox and each connection takes descriptors. */
static void raise_open_files_limit(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return;
    if (files.rlim_cur >= OPEN_FILES_WANTED)
        return;
    files.rlim_cur = smaller(files.rlim_max, OPEN_FILES_WANTED);
    setrlimit(RLIMIT_NOFILE, &files);
}

static int serve_wrapped(sbx_live *live, char **argv)
{
    struct line_writer client = {.fd = STDOUT_FILENO};
    struct wrapper wrapper;
    wrapper_init(&wrapper, sbx_live_pool(live), argv, &client);
    wrapper.name.live = live;
    return stdio_serve(&wrapper_service, &wrapper, &client);
}

static int serve_stdio(struct mcp_server *server)
{
    if (server->caches_problem)
        fprintf(stderr, "sbx-mcp: %s; each sandbox has its own\n",
                sbx_error_message(server->caches_problem));
    server->stdio.owner = client_add(server, NULL);
    cleanup_free char *problem = client_admit(server, server->stdio.owner, "");
    if (problem)
        return complain(problem);
    return stdio_serve(&server_service, server, &server->stdio.out);
}

static int serve_commands(sbx_live *live, const sbx_policy *policy,
                          const struct mcp_options *options)
{
    sbx_pool *pool = sbx_live_pool(live);
    struct mcp_server server = {
        .options = *options,
        .pool = pool,
        .name.live = live,
        .stdio = {.out.fd = STDOUT_FILENO, .revision = NEWEST_HANDSHAKE},
        .sandboxes_max = sandboxes_that_fit(options, policy, pool),
    };
    const char *timeout = sbx_policy_get(policy, "timeout");
    if (timeout)
        sbx_parse_duration(timeout, &server.options.timeout, NULL);
    if (!options->max_concurrent)
        server.options.max_concurrent = CONCURRENT_MAX;
    if (options->caches == CACHES_KEPT)
        server.keeps_caches = sbx_pool_keep_caches(pool, &server.caches_problem) > 0;
    int status = options->http ? http_serve(&server) : serve_stdio(&server);
    clients_free(&server);
    sbx_error_free(server.caches_problem);
    return status;
}

/* `wrapped` is the command of another server, or NULL. */
static int serve(const sbx_policy *policy, const struct mcp_options *options, char **wrapped)
{
    const char *conflict = find_conflict(policy, options, wrapped != NULL);
    if (conflict)
        return complain(conflict);
    /* A tool call has no terminal. Told so, git asks for -m where it would wait in an editor. */
    if (!wrapped && setenv("TERM", "dumb", 1) < 0)
        return complain("out of memory");
    cleanup_api_error sbx_error *error = NULL;
    sbx_live *live = sbx_live_serve(policy, wrapped ? SBX_SERVE_LASTING : 0, &error);
    if (!live)
        return complain(sbx_error_message(error));
    const sbx_pool *pool = sbx_live_pool(live);
    raise_open_files_limit();
    if (sbx_pool_changes(pool) && !options->http)
        fprintf(stderr, "sbx-mcp: changes to the workspace are kept in %s\n",
                sbx_pool_changes(pool));
    int status = wrapped ? serve_wrapped(live, wrapped) : serve_commands(live, policy, options);
    sbx_live_close(live);
    return status;
}

/* Beside other arguments, -h is Docker's short form of --hostname. */
static bool asks_for_help(const char *word, int argc)
{
    if (equal(word, "-h"))
        return argc == 2;
    return equal(word, "--help");
}

/* Returns 1 after an option, 0 at the end of the options, or -1 after saying what is wrong. */
static int take_option(struct mcp_options *options, sbx_policy *policy, int argc, char **argv,
                       int *index)
{
    int taken = options_take(options, argv, index);
    if (taken != 0)
        return taken;
    cleanup_api_error sbx_error *error = NULL;
    taken = sbx_policy_parse_argument(policy, argc, argv, index, &error);
    if (taken < 0)
        complain(sbx_error_message(error));
    return taken;
}

/* Nobody watches a server, so its commands must not be able to fill the disk. */
static void bound_layers(sbx_policy *policy)
{
    bool is_cow = ends_with(text_or(sbx_policy_get(policy, "workspace"), ""), ":cow");
    bool has_layers = is_cow || equal(sbx_policy_get(policy, "writable-root"), "true");
    if (!has_layers || sbx_policy_get(policy, "disk-limit"))
        return;
    if (sbx_policy_set(policy, "disk-limit", "auto", NULL) < 0)
        out_of_memory();
}

static int dispatch(sbx_policy *policy, int argc, char **argv)
{
    struct mcp_options options = options_default;
    bool print_policy = false;
    const char *word = NULL;
    int index = 1;
    while (index < argc) {
        word = argv[index];
        if (asks_for_help(word, argc))
            return print(options_usage, sbx_policy_help(), "");
        if (equal(word, "--version"))
            return print("sbx-mcp ", strdup(sbx_version()), "\n");
        if (equal(word, "--print-policy")) {
            print_policy = true;
            index++;
            continue;
        }
        int taken = take_option(&options, policy, argc, argv, &index);
        if (taken < 0)
            return SBX_STATUS_FAILED;
        if (taken == 0)
            break;
    }
    bound_layers(policy);
    if (print_policy)
        return print("", sbx_policy_to_json(policy), "\n");
    /* A bare "--" wraps the image's own command. */
    bool wraps_image = equal(word, "--") && sbx_policy_get(policy, "image");
    if (index < argc || wraps_image)
        return serve(policy, &options, argv + index);
    return serve(policy, &options, NULL);
}

int main(int argc, char **argv)
{
    /* A file past RLIMIT_FSIZE is then an error to report, and not the end of the server. */
    signal(SIGXFSZ, SIG_IGN);
    incoming_limit_heap();
    sbx_policy *policy = must(sbx_policy_new());
    int status = dispatch(policy, argc, argv);
    sbx_policy_free(policy);
    return status;
}
