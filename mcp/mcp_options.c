/* The table of sbx-mcp's own options. */
#include "mcp_options.h"

const struct mcp_options options_default = {.max_timeout = 600 * SECOND,
                                            .max_output = 32768,
                                            .keep_output = 512 * MIB,
                                            .max_sessions = 16,
                                            .spares = 1,
                                            .session_idle = 1800 * SECOND,
                                            .max_queue = 256,
                                            .drain_timeout = 30 * SECOND};

/* clang-format off */
const char options_usage[] =
    "Usage: sbx-mcp [OPTION]...                     serve sandboxed shell commands\n"
    "       sbx-mcp [OPTION]... -- SERVER [ARG]...  run another stdio MCP server in a sandbox\n"
    "The options are the operator's policy. No tool argument can widen it.\n\n"
    "      --shell PATH                   the shell (bash where there is one, else sh)\n"
    "      --max-timeout DURATION         the longest timeout that a call may ask for (600)\n"
    "      --max-output SIZE              the output kept for each result (32k)\n"
    "      --keep-output SIZE             the disk that a client's cut output may take (512m)\n"
    "      --caches kept|fresh            whether package caches last from call to call (kept)\n"
    "      --results structured|text      text leaves structuredContent out of results\n"
    "      --max-concurrent N             calls at once (as many as fit in memory, up to 64)\n"
    "      --max-sessions N               sessions at once (16)\n"
    "      --memory-budget SIZE           what the --memory of all sandboxes may add up to\n"
    "      --pool N                       sandboxes made ahead of time (1)\n"
    "      --session-idle DURATION        when an unused session or job is ended (30m)\n"
    "      --http ADDR:PORT               serve Streamable HTTP at /mcp, not stdio\n"
    "      --token-file FILE              the bearer tokens, one a line; SIGHUP reads it again\n"
    "      --tls-cert FILE                serve HTTPS with this certificate chain\n"
    "      --tls-key FILE                 and this key\n"
    "      --http-hosts NAME,...          names that clients use, besides localhost and addresses\n"
    "      --http-origins ORIGIN,...      other web origins that may send requests\n"
    "      --max-queue N                  calls that may wait before HTTP answers 429 (256)\n"
    "      --drain-delay DURATION         after SIGTERM, how long new calls are still taken (0)\n"
    "      --drain-timeout DURATION       and how long calls in flight then get (30)\n"
    "      --print-policy                 print the options below as a policy file, and exit\n"
    "      --help, --version\n\n";
/* clang-format on */

/* An option stores its value either in `text`, or through `parse` in `number`. */
struct option_target {
    const char *name;
    const char *expected;
    const char **text;
    int (*parse)(const char *value, uint64_t *number, sbx_error **error);
    uint64_t *number;
    uint64_t least;
};

static int parse_choice(const char *const *choices, const char *value, uint64_t *choice)
{
    int index = index_of(choices, value);
    if (index < 0)
        return -1;
    *choice = (uint64_t)index;
    return 0;
}

static int parse_results(const char *value, uint64_t *form, sbx_error **error)
{
    (void)error;
    return parse_choice(WORDS([RESULTS_STRUCTURED] = "structured", [RESULTS_TEXT] = "text"), value,
                        form);
}

static int parse_caches(const char *value, uint64_t *life, sbx_error **error)
{
    (void)error;
    return parse_choice(WORDS([CACHES_KEPT] = "kept", [CACHES_FRESH] = "fresh"), value, life);
}

/* Returns whether the option accepts the value. */
static bool store(const struct option_target *option, const char *value)
{
    if (!*value)
        return false;
    if (!option->parse) {
        *option->text = value;
        return true;
    }
    if (option->parse(value, option->number, NULL) < 0)
        return false;
    return *option->number >= option->least;
}

/* The value follows an "=" in the same word, or else is the next word. */
static int take_value(const struct option_target *option, char **argv, int *index)
{
    const char *value = strchr(argv[*index], '=');
    if (value) {
        value++;
    } else {
        *index += 1;
        value = text_or(argv[*index], "");
    }
    if (!store(option, value)) {
        fprintf(stderr, "sbx-mcp: bad %s '%s': expected %s\n", option->name, value,
                option->expected);
        return -1;
    }
    *index += 1;
    return 1;
}

static bool names_option(const char *word, const char *name)
{
    const char *rest = after(word, name);
    if (!rest)
        return false;
    return *rest == '\0' || *rest == '=';
}

int options_take(struct mcp_options *options, char **argv, int *index)
{
    static const char duration[] = "a duration such as 90 or 10m";
    const struct option_target targets[] = {
        {"--shell", "a path", &options->shell},
        {"--max-timeout", duration, NULL, sbx_parse_duration, &options->max_timeout, 1},
        {"--max-output", "a size such as 64k, at least 128", NULL, sbx_parse_size,
         &options->max_output, 128},
        {"--keep-output", "a size such as 1g, or 0", NULL, sbx_parse_size, &options->keep_output},
        {"--caches", "kept or fresh", NULL, parse_caches, &options->caches},
        {"--results", "structured or text", NULL, parse_results, &options->results},
        {"--max-concurrent", "a number above 0", NULL, sbx_parse_size, &options->max_concurrent, 1},
        {"--max-sessions", "a number", NULL, sbx_parse_size, &options->max_sessions},
        {"--memory-budget", "a size such as 4g", NULL, sbx_parse_size, &options->memory_budget, 1},
        {"--pool", "a number", NULL, sbx_parse_size, &options->spares},
        {"--session-idle", duration, NULL, sbx_parse_duration, &options->session_idle},
        {"--http", "ADDR:PORT, such as 127.0.0.1:8080", &options->http},
        {"--token-file", "a path", &options->token_file},
        {"--tls-cert", "a path", &options->tls_certificate},
        {"--tls-key", "a path", &options->tls_key},
        {"--http-hosts", "names, with commas", &options->hosts},
        {"--http-origins", "origins such as https://example.org, with commas", &options->origins},
        {"--max-queue", "a number above 0", NULL, sbx_parse_size, &options->max_queue, 1},
        {"--drain-delay", duration, NULL, sbx_parse_duration, &options->drain_delay},
        {"--drain-timeout", duration, NULL, sbx_parse_duration, &options->drain_timeout},
    };
    for (size_t i = 0; i < COUNT(targets); i++)
        if (names_option(argv[*index], targets[i].name))
            return take_value(&targets[i], argv, index);
    return 0;
}

static const char *stdio_conflict(const struct mcp_options *options)
{
    const char *const only_for_http[] = {options->token_file, options->tls_certificate,
                                         options->tls_key, options->hosts, options->origins};
    for (size_t i = 0; i < COUNT(only_for_http); i++)
        if (only_for_http[i])
            return "tokens, TLS, hosts and origins are for HTTP (add --http ADDR:PORT)";
    return NULL;
}

const char *options_conflict(const struct mcp_options *options, bool wrapping)
{
    if (wrapping && options->results == RESULTS_TEXT)
        return "--results text is for sbx's own tools; a wrapped server's results pass unchanged";
    if (!options->http)
        return stdio_conflict(options);
    if (wrapping)
        return "--http cannot serve a wrapped server (use stdio)";
    if (!options->token_file)
        return "--http runs commands for whoever connects, so it needs --token-file (make one "
               "with: openssl rand -hex 32)";
    bool has_certificate = options->tls_certificate != NULL;
    bool has_key = options->tls_key != NULL;
    if (has_certificate != has_key)
        return "--tls-cert and --tls-key go together";
    return NULL;
}
