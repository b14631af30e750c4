/* sbx-ctl ps, exec, stop, ask, allow and deny. */
#include "live_verbs.h"

#include "ask_terminal.h"
#include "common/base/base.h"
#include "signals.h"
#include "supervise.h"

enum { FAILED = 1, MISUSED = 2 };

static int expected(const char *what)
{
    fprintf(stderr, "sbx-ctl: expected %s (see sbx-ctl --help)\n", what);
    return MISUSED;
}

static int complain_of(sbx_error *error, int status)
{
    fprintf(stderr, "sbx-ctl: %s\n", error ? sbx_error_message(error) : "out of memory");
    sbx_error_free(error);
    return status;
}

/* Prints and frees the text of a call, or else its error. */
static int show(char *text, sbx_error *error)
{
    if (!text)
        return complain_of(error, FAILED);
    int printed = fputs(text, stdout);
    free(text);
    if (printed >= 0 && fflush(stdout) == 0)
        return 0;
    fputs("sbx-ctl: cannot write to standard output\n", stderr);
    return FAILED;
}

static int list(char **words)
{
    sbx_error *error = NULL;
    unsigned flags = 0;
    if (equal(*words, "--json")) {
        flags |= SBX_LIST_JSON;
        words++;
    }
    if (*words)
        return expected("nothing after ps but --json");
    char *text = sbx_live_list(flags, &error);
    return show(text, error);
}

struct execution {
    const char *name, *workdir;
    char **options; /* Up to `command`. */
    char **command;
    unsigned flags;
};

static bool is_any(const char *word, const char *const *choices)
{
    return index_of(choices, word) >= 0;
}

/* The options may stand before the name, as in Docker, or after it. */
static bool parse_execution(char **words, struct execution *execution)
{
    execution->options = words;
    for (; *words && !equal(*words, "--"); words++) {
        if (**words != '-' && execution->name)
            break;
        if (**words != '-') {
            execution->name = *words;
        } else if (is_any(*words, WORDS("-t", "--tty", "-it", "-ti"))) {
            execution->flags |= SBX_ATTACH_TERMINAL;
        } else if (is_any(*words, WORDS("-w", "--workdir")) && words[1]) {
            words++;
            execution->workdir = *words;
        } else if (is_any(*words, WORDS("-e", "--env")) && words[1]) {
            words++;
        } else if (!is_any(*words, WORDS("-i", "--interactive"))) {
            return false;
        }
    }
    if (equal(*words, "--"))
        words++;
    execution->command = words;
    return execution->name && *words;
}

/* A name alone passes the caller's value, if there is one. */
static int set_variable(sbx_command *command, const char *given, sbx_error **error)
{
    size_t length = strcspn(given, "=");
    cleanup_free char *name = strndup(given, length);
    if (!name)
        return -1;
    const char *value = given[length] ? given + length + 1 : getenv(name);
    if (!value)
        return 0;
    return sbx_command_set_env(command, name, value, error);
}

static sbx_process *start(const struct execution *execution, sbx_command *command,
                          sbx_error **error)
{
    for (char **word = execution->options; word < execution->command; word++)
        if (is_any(*word, WORDS("-e", "--env")) && set_variable(command, word[1], error) < 0)
            return NULL;
    if (execution->workdir)
        sbx_command_set_workdir(command, execution->workdir);
    return sbx_attach(execution->name, command, execution->flags, error);
}

static int execute(char **words)
{
    struct execution execution = {0};
    sbx_error *error = NULL;
    if (!parse_execution(words, &execution))
        return expected("exec NAME [-t] [-w DIR] [-e NAME[=VALUE]]... COMMAND");
    sbx_command *command = sbx_command_new((const char *const *)execution.command);
    if (!command)
        return complain_of(NULL, SBX_STATUS_FAILED);
    /* The sandbox is up, so the command may be running before sbx_attach has returned. */
    hold_signals();
    sbx_process *process = start(&execution, command, &error);
    sbx_command_free(command);
    if (!process)
        return complain_of(error, SBX_STATUS_FAILED);
    int status = supervise("sbx-ctl", process, NULL);
    sbx_process_free(process);
    return status;
}

static int stop(char **names)
{
    int status = 0;
    if (!*names)
        return expected("NAME");
    for (; *names; names++) {
        sbx_error *error = NULL;
        if (sbx_stop(*names, &error) < 0)
            status = complain_of(error, FAILED);
    }
    return status;
}

static int ask(char **words)
{
    if (*words)
        return expected("nothing after ask");
    return ask_in_terminal() < 0 ? FAILED : 0;
}

static int allow_into(sbx_policy *options, char **words)
{
    sbx_error *error = NULL;
    const char *name = NULL;
    unsigned flags = 0;
    int count = 0;
    while (words[count])
        count++;
    for (int index = 0; index < count;) {
        if (equal(words[index], "--save")) {
            flags |= SBX_ALLOW_SAVE;
            index++;
        } else if (*words[index] != '-' && !name) {
            name = words[index++];
        } else {
            int taken = sbx_policy_parse_argument(options, count, words, &index, &error);
            if (taken < 0)
                return complain_of(error, MISUSED);
            if (taken == 0)
                return expected("options after the NAME, such as --allow-host HOST");
        }
    }
    if (!name)
        return expected("NAME [--save] OPTION...");
    char *said = sbx_allow(name, options, flags, &error);
    return show(said, error);
}

static int allow(char **words)
{
    sbx_policy *options = sbx_policy_new();
    if (!options)
        return complain_of(NULL, FAILED);
    int status = allow_into(options, words);
    sbx_policy_free(options);
    return status;
}

static int deny(char **words)
{
    sbx_error *error = NULL;
    if (!words[0] || !words[1] || words[2])
        return expected("NAME HOST");
    if (sbx_deny(words[0], words[1], &error) < 0)
        return complain_of(error, FAILED);
    return 0;
}

static const struct live_verb {
    const char *name;
    int (*perform)(char **words);
} live_verbs[] = {
    {"ps", list}, {"exec", execute}, {"stop", stop}, {"ask", ask}, {"allow", allow}, {"deny", deny},
};

static const struct live_verb *find_live_verb(const char *word)
{
    for (size_t i = 0; i < COUNT(live_verbs); i++)
        if (equal(live_verbs[i].name, word))
            return &live_verbs[i];
    return NULL;
}

bool is_live_verb(char **words)
{
    return find_live_verb(words[0]) && !is_any(words[1], WORDS("--help", "-h"));
}

int perform_live_verb(char **words)
{
    return find_live_verb(words[0])->perform(words + 1);
}
