/* sbx-mcp: serves sandboxed commands over MCP, or confines another MCP server. */
#include "http.h"
#include "incoming.h"
#include "wrap.h"

#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

enum { CONCURRENT_MAX = 64 };

static int complain(const char *message)
{
    fprintf(stderr, "sbx-mcp: %s\n", message);
    return SBX_STATUS_FAILED;
}

static int print(const char *prefix, char *text, const char *suffix)
{
    printf("%s%s%s", prefix, (char *)must(text), suffix);
    free(text);
    return fflush(stdout) == 0 ? 0 : complain("cannot write to standard output");
}

/* Streams 0 and 1 carry the protocol. A wrapped server's terminal would mangle it. */
static int check_policy(const sbx_policy *policy, bool wrapping)
{
    cleanup_free char *text = must(sbx_policy_to_json(policy));
    cleanup_json json_object *parsed = must(json_tokener_parse(text));
    json_object *kept = json_member(parsed, "keep-fd");
    for (size_t i = 0; i < json_length(kept); i++)
        if (json_object_get_int(json_object_array_get_idx(kept, i)) <= STDOUT_FILENO)
            return complain("--keep-fd cannot pass the protocol's streams, 0 and 1");
    if (equal(member_text(parsed, "report"), "/dev/stdout") ||
        equal(member_text(parsed, "audit-log"), "/dev/stdout"))
        return complain("standard output carries the protocol (write the report or log elsewhere)");
    return wrapping && json_object_get_boolean(json_member(parsed, "tty"))
               ? complain("a wrapped server cannot have --tty")
               : 0;
}

static size_t sandboxes_that_fit(const struct mcp_options *options, const sbx_policy *policy,
                                 const sbx_pool *pool)
{
    uint64_t memory = 0;
    if (options->memory_budget &&
        sbx_parse_size(sbx_policy_get(policy, "memory"), &memory, NULL) == 0)
        return memory ? options->memory_budget / memory : 0;
    return options->max_concurrent ? SIZE_MAX : sbx_pool_capacity(pool);
}

static int serve(const sbx_policy *policy, struct mcp_options options, char **wrapped)
{
    cleanup_api_error sbx_error *error = NULL;

    struct rlimit files;
    if (check_policy(policy, wrapped) != 0)
        return SBX_STATUS_FAILED;
    if (options_conflict(&options, wrapped))
        return complain(options_conflict(&options, wrapped));
    if (options.memory_budget && !sandboxes_that_fit(&options, policy, NULL))
        return complain("no sandbox fits in --memory-budget (give --memory a limit below it)");
    sbx_pool *pool = sbx_pool_new(policy, &error);
    if (!pool)
        return complain(sbx_error_message(error));
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < 4096)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){smaller(files.rlim_max, 4096), files.rlim_max});
    if (sbx_pool_changes(pool))
        fprintf(stderr, "sbx-mcp: changes to the workspace are kept in %s\n",
                sbx_pool_changes(pool));
    if (sbx_policy_get(policy, "timeout"))
        sbx_parse_duration(sbx_policy_get(policy, "timeout"), &options.timeout, NULL);

    struct wrapper wrapper;
    struct mcp_server server = {.options = options,
                                .pool = pool,
                                .stdio = {.out.fd = STDOUT_FILENO, .revision = REV_2025_11_25},
                                .sandboxes_max = sandboxes_that_fit(&options, policy, pool)};
    if (!options.max_concurrent)
        server.options.max_concurrent = CONCURRENT_MAX;
    struct line_writer *client = &server.stdio.out;
    if (wrapped)
        wrapper_init(&wrapper, pool, wrapped, client);
    int status = wrapped        ? stdio_serve(&wrapper_service, &wrapper, client)
                 : options.http ? http_serve(&server)
                                : stdio_serve(&server_service, &server, client);
    sbx_pool_free(pool);
    return status;
}

static int dispatch(sbx_policy *policy, int argc, char **argv)
{
    cleanup_api_error sbx_error *error = NULL;
    struct mcp_options options = options_default;
    bool print_policy = false, dashes = false;
    int index = 1;
    for (int taken = 1; taken > 0 && index < argc;) {
        const char *word = argv[index];
        dashes = equal(word, "--");
        if (equal(word, "--help") || (argc == 2 && equal(word, "-h")))
            return print(options_usage, sbx_policy_help(), "");
        if (equal(word, "--version"))
            return print("sbx-mcp ", strdup(sbx_version()), "\n");

        if (equal(word, "--print-policy"))
            print_policy = ++index;
        else if ((taken = options_take(&options, argv, &index)) == 0)
            taken = sbx_policy_parse_argument(policy, argc, argv, &index, &error);
        if (taken < 0)
            return error ? complain(sbx_error_message(error)) : SBX_STATUS_FAILED;
    }
    if (print_policy)
        return print("", sbx_policy_to_json(policy), "\n");
    /* A bare "--" wraps the image's own command. */
    bool wraps = index < argc || (dashes && sbx_policy_get(policy, "image"));
    return serve(policy, options, wraps ? argv + index : NULL);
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
