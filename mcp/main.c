/* sbx-mcp: serves sandboxed commands over MCP, or confines another MCP server. */
#include "server.h"
#include "wrap.h"

#include <sys/resource.h>
#include <unistd.h>

enum { CONCURRENT_MAX = 64 };

static const char usage[] =
    "Usage: sbx-mcp [OPTION]...                     serve sandboxed shell commands on stdio\n"
    "       sbx-mcp [OPTION]... -- SERVER [ARG]...  run another stdio MCP server in a sandbox\n"
    "The options are the operator's policy. No tool argument can widen it.\n\n"
    "      --shell PATH                   the shell (bash where there is one, else sh)\n"
    "      --max-timeout DURATION         the longest timeout that a call may ask for (600)\n"
    "      --max-output SIZE              the output kept for each result (32k)\n"
    "      --max-concurrent N             calls at once (as many as fit in memory, up to 64)\n"
    "      --max-sessions N               sessions at once (16)\n"
    "      --pool N                       sandboxes made ahead of time (1)\n"
    "      --session-idle DURATION        when an unused session or job is ended (30m)\n"
    "      --print-policy                 print the options below as a policy file, and exit\n"
    "      --help, --version\n\n";

static int complain(const char *message)
{
    fprintf(stderr, "sbx-mcp: %s\n", message);
    return SBX_STATUS_FAILED;
}

static int print(const char *before, char *text, const char *after)
{
    printf("%s%s%s", before, (char *)must(text), after);
    free(text);
    return fflush(stdout) == 0 ? 0 : complain("cannot write to standard output");
}

/* Returns 1 if the word at *index was one of the server's own options, 0 if not, or -1. */
static int take_own(struct options *options, char **argv, int *index)
{
    const struct {
        const char *name;
        int (*parse)(const char *, uint64_t *, sbx_error **);
        uint64_t *value, least;
        const char *expected;
    } own[] = {
        {"--shell", NULL, NULL, 0, "a path"},
        {"--max-timeout", sbx_parse_duration, &options->max_timeout, 1,
         "a duration such as 90 or 10m"},
        {"--session-idle", sbx_parse_duration, &options->session_idle, 0,
         "a duration such as 90 or 10m"},
        {"--max-output", sbx_parse_size, &options->max_output, 128,
         "a size such as 64k, at least 128"},
        {"--max-concurrent", sbx_parse_size, &options->max_concurrent, 1, "a number above 0"},
        {"--pool", sbx_parse_size, &options->spares, 0, "a number"},
        {"--max-sessions", sbx_parse_size, &options->max_sessions, 0, "a number"},
    };
    const char *word = argv[*index];
    size_t length = strcspn(word, "=");
    for (size_t i = 0; i < COUNT(own); i++) {
        if (strlen(own[i].name) != length || strncmp(word, own[i].name, length) != 0)
            continue;
        const char *value = word[length] ? word + length + 1 : argv[++*index];
        if (!value || !*value ||
            (own[i].parse &&
             (own[i].parse(value, own[i].value, NULL) < 0 || *own[i].value < own[i].least))) {
            fprintf(stderr, "sbx-mcp: bad %s '%s': expected %s\n", own[i].name, value ? value : "",
                    own[i].expected);
            return -1;
        }
        if (!own[i].parse)
            options->shell = value;
        ++*index;
        return 1;
    }
    return 0;
}

/* Streams 0 and 1 carry the protocol. A wrapped server's terminal would mangle it. */
static int check_policy(const sbx_policy *policy, bool wrapping)
{
    cleanup_text char *text = must(sbx_policy_to_json(policy));
    cleanup_json json_object *parsed = must(json_tokener_parse(text));
    json_object *kept = member(parsed, "keep-fd");
    for (size_t i = 0; i < list_length(kept); i++)
        if (json_object_get_int(json_object_array_get_idx(kept, i)) <= STDOUT_FILENO)
            return complain("--keep-fd cannot pass the protocol's streams, 0 and 1");
    if (equal(member_text(parsed, "report"), "/dev/stdout") ||
        equal(member_text(parsed, "audit-log"), "/dev/stdout"))
        return complain("standard output carries the protocol (write the report or log elsewhere)");
    return wrapping && json_object_get_boolean(member(parsed, "tty"))
               ? complain("a wrapped server cannot have --tty")
               : 0;
}

static int serve(const sbx_policy *policy, struct options options, char **wrapped)
{
    cleanup_error sbx_error *error = NULL;
    struct line_writer client = {.fd = STDOUT_FILENO};
    struct rlimit files;
    if (check_policy(policy, wrapped) != 0)
        return SBX_STATUS_FAILED;
    sbx_pool *pool = sbx_pool_new(policy, &error);
    if (!pool)
        return complain(sbx_error_message(error));
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < 4096)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){earlier(files.rlim_max, 4096), files.rlim_max});
    if (sbx_pool_changes(pool))
        fprintf(stderr, "sbx-mcp: changes to the workspace are kept in %s\n",
                sbx_pool_changes(pool));
    if (sbx_policy_get(policy, "timeout"))
        sbx_parse_duration(sbx_policy_get(policy, "timeout"), &options.timeout, NULL);

    struct wrapper wrapper;
    struct server server = {.options = options,
                            .pool = pool,
                            .client = &client,
                            .revision = REV_2025_11_25,
                            .room = options.max_concurrent ? SIZE_MAX : sbx_pool_capacity(pool)};
    if (!options.max_concurrent)
        server.options.max_concurrent = CONCURRENT_MAX;
    if (wrapped)
        wrapper_init(&wrapper, pool, wrapped, &client);
    int status = wrapped ? transport_serve(&wrapper_service, &wrapper, &client)
                         : transport_serve(&server_service, &server, &client);
    sbx_pool_free(pool);
    return status;
}

static int dispatch(sbx_policy *policy, int argc, char **argv)
{
    cleanup_error sbx_error *error = NULL;
    struct options options = {.max_timeout = 600 * SECOND,
                              .max_output = 32768,
                              .max_sessions = 16,
                              .spares = 1,
                              .session_idle = 1800 * SECOND};
    bool print_policy = false, dashes = false;
    int index = 1;
    for (int taken = 1; taken > 0 && index < argc;) {
        const char *word = argv[index];
        dashes = equal(word, "--");
        if (equal(word, "--help") || (argc == 2 && equal(word, "-h")))
            return print(usage, sbx_policy_help(), "");
        if (equal(word, "--version"))
            return print("sbx-mcp ", strdup(sbx_version()), "\n");
        if (strncmp(word, "--http", 6) == 0 || strncmp(word, "--token-file", 12) == 0)
            return complain("this version serves stdio only, and has no --http or --token-file");
        if (equal(word, "--print-policy"))
            print_policy = ++index;
        else if ((taken = take_own(&options, argv, &index)) == 0)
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
    sbx_policy *policy = must(sbx_policy_new());
    int status = dispatch(policy, argc, argv);
    sbx_policy_free(policy);
    return status;
}
