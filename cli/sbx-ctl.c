/* sbx-ctl: the doctor, pending changes, images, VMs, and registration with MCP hosts. */
#include "live_verbs.h"
#include "verbs.h"

#include <libgen.h>
#include <signal.h>

enum { FAILED = 1, MISUSED = 2, ANY_NUMBER = INT_MAX };

static const char usage[] =
    "Usage: sbx-ctl VERB [ARG]...\n\n"
    "  doctor [--json]             try what this machine can enforce, and say how to fix each gap\n"
    "  setup HOST [--project] [--print] [--no-check] [--shell] [--wrap NAME] [-- OPTION...]\n"
    "                              register sbx-mcp, with those options, with claude-desktop,\n"
    "                              claude-code, cursor, codex, gemini, opencode or vscode;\n"
    "                              --shell also confines the host's own shell tool, and --wrap\n"
    "                              confines a registered server instead\n"
    "  setup HOST [--project] [--shell] --remove | --unwrap NAME\n"
    "                              take that back\n"
    "  diff DIR [--summary|--patch] [PATH]...\n"
    "                              show what is pending in a workspace or a changes folder: a\n"
    "                              review on a terminal, and otherwise a patch\n"
    "  apply DIR [--yes] [--force] [PATH]...\n"
    "                              take it; --yes asks nothing, not even for protected files,\n"
    "                              and --force overwrites what changed on the host, except "
    "commits\n"
    "  discard DIR [PATH]...       drop it\n"
    "  log DIR                     list the steps: the commands that changed something\n"
    "  undo DIR [STEP]             go back to before that step, or the last\n"
    "  fork DIR NEW-DIR            make a second changes folder with the same state\n"
    "  ps [--json]                 list your live sandboxes that have a name\n"
    "  exec NAME [-t] [-w DIR] [-e NAME[=VALUE]]... COMMAND [ARG]...\n"
    "                              run a command in one; -t gives it a terminal\n"
    "  stop NAME...                end them\n"
    "  ask                         answer the questions of --ask, as they come\n"
    "  allow NAME [--save] OPTION...\n"
    "                              give one more hosts, mounts or higher limits; --save also\n"
    "                              writes them to its policy file\n"
    "  deny NAME HOST              refuse its questions about a host\n"
    "  image import SOURCE NAME    store an OCI layout, `docker save` archive or root tarball\n"
    "  image pull REF              fetch an image from a registry, with skopeo\n"
    "  image commit DIR NAME       store a writable root, with its changes, as an image\n"
    "  image list\n"
    "  image rm NAME\n"
    "  vm prepare [--image NAME] [-- PACKAGE...]\n"
    "                              build what the qemu and firecracker runtimes boot\n"
    "  --help, --version\n";

static const struct {
    const char *word;
    enum flag flag;
} flag_words[] = {
    {"--no-check", NO_CHECK}, {"--shell", SHELL}, {"--remove", REMOVE}, {"--unwrap", UNWRAP},
    {"--project", PROJECT},   {"--print", PRINT}, {"--wrap", WRAP},     {"--summary", SUMMARY},
    {"--patch", PATCH},       {"--yes", YES},     {"--force", FORCE},   {"--", REST},
    {"--image", IMAGE},       {"--json", JSON},
};

/* sbx-mcp lies beside this program when it is installed, and in ../mcp in a build tree. */
static int find_server(char found[PATH_MAX])
{
    static const char *const places[] = {"sbx-mcp", "../mcp/sbx-mcp"};
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return -1;
    const char *folder = dirname(self);
    for (size_t i = 0; i < COUNT(places); i++) {
        char candidate[PATH_MAX + 32];
        snprintf(candidate, sizeof candidate, "%s/%s", folder, places[i]);
        if (realpath(candidate, found))
            return 0;
    }
    return -1;
}

static int setup(const struct verb_arguments *arguments, sbx_error **error)
{
    char server[PATH_MAX];
    if (find_server(server) < 0) {
        fputs("sbx-ctl: cannot find sbx-mcp (install it beside sbx-ctl)\n", stderr);
        return -1;
    }
    static const struct {
        enum flag flag;
        enum sbx_setup meaning;
    } meanings[] = {
        {PROJECT, SBX_SETUP_PROJECT}, {PRINT, SBX_SETUP_PRINT},   {SHELL, SBX_SETUP_SHELL},
        {REMOVE, SBX_SETUP_REMOVE},   {UNWRAP, SBX_SETUP_UNWRAP},
    };
    unsigned flags = arguments->flags & NO_CHECK ? 0 : SBX_SETUP_CHECK;
    for (size_t i = 0; i < COUNT(meanings); i++)
        if (arguments->flags & meanings[i].flag)
            flags |= meanings[i].meaning;
    return show(sbx_setup_host(arguments->operands[1], server, arguments->rest, arguments->name,
                               flags, error));
}

static int image_import(const struct verb_arguments *arguments, sbx_error **error)
{
    return sbx_image_import(arguments->operands[2], arguments->operands[3], show_progress, NULL,
                            error);
}

static int image_pull(const struct verb_arguments *arguments, sbx_error **error)
{
    return sbx_image_pull(arguments->operands[2], show_progress, NULL, error);
}

static int image_commit(const struct verb_arguments *arguments, sbx_error **error)
{
    return sbx_image_commit(arguments->operands[2], arguments->operands[3], error);
}

static int image_list(const struct verb_arguments *arguments, sbx_error **error)
{
    (void)arguments;
    return show(sbx_image_list(error));
}

static int image_remove(const struct verb_arguments *arguments, sbx_error **error)
{
    return sbx_image_remove(arguments->operands[2], error);
}

static int doctor(const struct verb_arguments *arguments, sbx_error **error)
{
    (void)error;
    unsigned flags = 0;
    if (arguments->flags & JSON)
        flags |= SBX_DOCTOR_JSON;
    bool usable = false;
    if (show(sbx_doctor(flags, &usable)) < 0)
        return -1;
    if (!usable)
        return -1;
    return 0;
}

static int vm_prepare(const struct verb_arguments *arguments, sbx_error **error)
{
    return sbx_vm_prepare(arguments->name, arguments->rest, show_progress, NULL, error);
}

static const struct verb {
    const char *name;
    const char *second;   /* The verb's second word, or NULL. */
    const char *operands; /* What to say was expected, if there are too few. */
    int count;            /* The number of operands, the verb's own words included. */
    unsigned flags;       /* The flags that it takes. */
    verb_function *perform;
    int optional; /* How many more operands it may have. */
} verbs[] = {
    {"doctor", NULL, "nothing more", 1, JSON, doctor},
    {"setup", NULL, "HOST", 2, PROJECT | PRINT | WRAP | REST | NO_CHECK | SHELL | REMOVE | UNWRAP,
     setup},
    {"diff", NULL, "DIR", 2, SUMMARY | PATCH, verb_diff, ANY_NUMBER},
    {"apply", NULL, "DIR", 2, YES | FORCE, verb_apply, ANY_NUMBER},
    {"discard", NULL, "DIR", 2, 0, verb_discard, ANY_NUMBER},
    {"log", NULL, "DIR", 2, 0, verb_log},
    {"undo", NULL, "DIR", 2, 0, verb_undo, 1},
    {"fork", NULL, "DIR NEW-DIR", 3, 0, verb_fork},
    {"image", "import", "SOURCE NAME", 4, 0, image_import},
    {"image", "pull", "REF", 3, 0, image_pull},
    {"image", "commit", "DIR NAME", 4, 0, image_commit},
    {"image", "list", "nothing more", 2, 0, image_list},
    {"image", "rm", "NAME", 3, 0, image_remove},
    {"vm", "prepare", "nothing more", 2, IMAGE | REST, vm_prepare},
};

static int misused(const char *problem, const char *word)
{
    fprintf(stderr, "sbx-ctl: %s %s (see sbx-ctl --help)\n", problem, word);
    return MISUSED;
}

static enum flag find_flag(const char *word)
{
    for (size_t i = 0; i < COUNT(flag_words); i++)
        if (equal(flag_words[i].word, word))
            return flag_words[i].flag;
    return NO_FLAG;
}

static int parse(const struct verb *verb, char **argv, struct verb_arguments *arguments)
{
    bool has_only_paths = false;
    for (size_t i = 0; argv[i]; i++) {
        const char *word = argv[i];
        if (!has_only_paths && verb->optional == ANY_NUMBER && equal(word, "--")) {
            has_only_paths = true;
            continue;
        }
        if (*word != '-' || has_only_paths) {
            if (arguments->count - verb->count == verb->optional)
                return misused("unexpected argument", word);
            arguments->operands[arguments->count++] = word;
            continue;
        }
        enum flag flag = find_flag(word);
        if (!(flag & verb->flags))
            return misused("unexpected argument", word);
        arguments->flags |= flag;
        if (flag == REST) {
            arguments->rest = (const char *const *)argv + i + 1;
            break;
        }
        if (flag & (WRAP | UNWRAP | IMAGE)) {
            if (arguments->name)
                return misused("unexpected argument", word);
            i++;
            if (!argv[i])
                return misused("expected a NAME after", word);
            arguments->name = argv[i];
        }
    }
    if (arguments->count < verb->count)
        return misused("expected", verb->operands);
    return 0;
}

static bool asks_for_help(int argc, char **argv)
{
    for (int i = 1; i < argc; i++) {
        if (equal(argv[i], "--"))
            return false;
        if (equal(argv[i], "--help") || equal(argv[i], "-h"))
            return true;
    }
    return false;
}

/* `second` may be NULL. */
static const struct verb *find_verb(const char *first, const char *second)
{
    for (const struct verb *verb = verbs; verb < verbs + COUNT(verbs); verb++) {
        if (!equal(verb->name, first))
            continue;
        if (!verb->second || equal(verb->second, second))
            return verb;
    }
    return NULL;
}

static int refuse_verb(const char *word)
{
    if (equal(word, "image"))
        return misused("expected", "image import, pull, commit, list or rm");
    if (equal(word, "vm"))
        return misused("expected", "vm prepare");
    return misused("unknown verb", word);
}

/* Turns the result of a call, which is negative for a failure, into an exit status. */
static int exit_status(int result)
{
    return result < 0 ? FAILED : 0;
}

static int perform(const struct verb *verb, const struct verb_arguments *arguments)
{
    sbx_error *error = NULL;
    int result = verb->perform(arguments, &error);
    if (result >= 0)
        result = fflush(stdout);
    if (ferror(stdout))
        fputs("sbx-ctl: cannot write to standard output\n", stderr);
    if (error)
        fprintf(stderr, "sbx-ctl: %s\n", sbx_error_message(error));
    sbx_error_free(error);
    return exit_status(result);
}

int main(int argc, char **argv)
{
    /* A file past RLIMIT_FSIZE is then a failed write, which is reported and cleaned up. */
    signal(SIGXFSZ, SIG_IGN);
    if (is_live_verb(argv + 1))
        return perform_live_verb(argv + 1);
    if (asks_for_help(argc, argv))
        return exit_status(fputs(usage, stdout));
    if (argc < 2)
        return misused("expected", "a verb");
    if (equal(argv[1], "--version"))
        return exit_status(printf("sbx-ctl %s\n", sbx_version()));
    const struct verb *verb = find_verb(argv[1], argv[2]);
    if (!verb)
        return refuse_verb(argv[1]);
    cleanup_free const char **operands = calloc((size_t)argc, sizeof *operands);
    if (!operands) {
        fputs("sbx-ctl: out of memory\n", stderr);
        return FAILED;
    }
    struct verb_arguments arguments = {.operands = operands};
    if (parse(verb, argv + 1, &arguments) != 0)
        return MISUSED;
    return perform(verb, &arguments);
}
