/* sbx-ctl: the doctor, pending changes, images, VMs, and registration with MCP hosts. */
#include <sandbox/sandbox.h>

#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { FAILED = 1, MISUSED = 2, OPERANDS_MAX = 4 };

static const char usage[] =
    "Usage: sbx-ctl VERB [ARG]...\n\n"
    "  doctor [--json]             try what this machine can enforce, and say how to fix each gap\n"
    "  setup HOST [--project] [--print] [--wrap NAME] [-- SBX-MCP-OPTION...]\n"
    "                              register sbx-mcp with claude-desktop, claude-code, cursor,\n"
    "                              codex or vscode; --wrap confines a registered server\n"
    "  diff DIR [--summary|--patch]\n"
    "                              show the pending changes of a cow workspace: a review on a\n"
    "                              terminal, and otherwise a patch\n"
    "  apply DIR [--yes] [--force] take them; --yes also takes protected files, and --force\n"
    "                              overwrites what changed on the host meanwhile\n"
    "  discard DIR                 drop them\n"
    "  image import SOURCE NAME    store an OCI layout, `docker save` archive or root tarball\n"
    "  image pull REF              fetch an image from a registry, with skopeo\n"
    "  image list\n"
    "  image rm NAME\n"
    "  vm prepare [--image NAME] [-- PACKAGE...]\n"
    "                              build what the qemu and firecracker runtimes boot\n"
    "  --help, --version\n";

enum flag {
    PROJECT = 1,
    PRINT = 2,
    WRAP = 4,
    SUMMARY = 8,
    PATCH = 16,
    YES = 32,
    FORCE = 64,
    REST = 128,
    IMAGE = 256,
    JSON = 512
};

struct verb_arguments {
    const char *operands[OPERANDS_MAX];
    int count;
    unsigned flags;
    const char *name; /* The value of --wrap or --image. */
    const char *const *rest;
};

static bool equal(const char *a, const char *b)
{
    return a && b && strcmp(a, b) == 0;
}

static int show(char *text)
{
    int result = text ? fputs(text, stdout) : -1;
    free(text);
    return result < 0 ? -1 : 0;
}

static void show_progress(const char *line, void *context)
{
    (void)context;
    fprintf(stderr, "sbx-ctl: %s\n", line);
}

/* Beside this program when it is installed, and in ../mcp in a build tree. */
static const char *find_server(char found[PATH_MAX])
{
    static const char *const places[] = {"sbx-mcp", "../mcp/sbx-mcp"};
    char self[PATH_MAX], candidate[PATH_MAX + 32];
    const char *folder = realpath("/proc/self/exe", self) ? dirname(self) : NULL;
    for (size_t i = 0; folder && i < sizeof places / sizeof *places; i++) {
        snprintf(candidate, sizeof candidate, "%s/%s", folder, places[i]);
        if (realpath(candidate, found))
            return found;
    }
    fputs("sbx-ctl: cannot find sbx-mcp (install it beside sbx-ctl)\n", stderr);
    return NULL;
}

static int setup(const struct verb_arguments *arguments, sbx_error **error)
{
    char server[PATH_MAX];
    unsigned flags = (arguments->flags & PROJECT ? SBX_SETUP_PROJECT : 0) |
                     (arguments->flags & PRINT ? SBX_SETUP_PRINT : 0);
    if (!find_server(server))
        return -1;
    return show(sbx_setup_host(arguments->operands[1], server, arguments->rest, arguments->name,
                               flags, error));
}

static int diff(const struct verb_arguments *arguments, sbx_error **error)
{
    const char *folder = arguments->operands[1];
    /* A patch holds a command's bytes as they are, and a terminal would act on them. */
    if (!(arguments->flags & SUMMARY) && isatty(STDOUT_FILENO))
        return sbx_changes_write_review(folder, STDOUT_FILENO, error);
    if (!(arguments->flags & PATCH) && show(sbx_changes_summary(folder, error)) < 0)
        return -1;
    if (arguments->flags & SUMMARY)
        return 0;
    if (fflush(stdout) != 0)
        return -1;
    int missing = sbx_changes_write_patch(folder, STDOUT_FILENO, error);
    if (missing > 0)
        fprintf(stderr, "sbx-ctl: the patch leaves out %d change%s (its \"#\" lines say which)\n",
                missing, missing == 1 ? "" : "s");
    return missing;
}

static bool confirm(const char *path, void *context)
{
    char reply[16];
    if (((const struct verb_arguments *)context)->flags & YES)
        return true;
    if (!isatty(STDIN_FILENO))
        return false;
    /* A path that comes without quotes holds no quote, but its words could pass for ours. */
    const char *quote = *path == '"' ? "" : "\"";
    fprintf(stderr, "sbx-ctl: the host runs or obeys %s%s%s. Apply the change to it? [y/N] ", quote,
            path, quote);
    return fgets(reply, sizeof reply, stdin) && (*reply == 'y' || *reply == 'Y');
}

static int apply(const struct verb_arguments *arguments, sbx_error **error)
{
    int count =
        sbx_changes_apply(arguments->operands[1], arguments->flags & FORCE ? SBX_APPLY_FORCE : 0,
                          confirm, (void *)arguments, error);
    return count < 0 ? -1 : printf("Applied %d change%s.\n", count, count == 1 ? "" : "s");
}

static int discard(const struct verb_arguments *arguments, sbx_error **error)
{
    return sbx_changes_discard(arguments->operands[1], error);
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
    bool usable = false;
    (void)error;
    return show(sbx_doctor(arguments->flags & JSON ? SBX_DOCTOR_JSON : 0, &usable)) == 0 && usable
               ? 0
               : -1;
}

static int vm_prepare(const struct verb_arguments *arguments, sbx_error **error)
{
    return sbx_vm_prepare(arguments->name, arguments->rest, show_progress, NULL, error);
}

static const struct verb {
    const char *name, *second, *operands;
    int count;
    unsigned flags;
    int (*perform)(const struct verb_arguments *arguments, sbx_error **error);
} verbs[] = {
    {"doctor", NULL, "nothing more", 1, JSON, doctor},
    {"setup", NULL, "HOST", 2, PROJECT | PRINT | WRAP | REST, setup},
    {"diff", NULL, "DIR", 2, SUMMARY | PATCH, diff},
    {"apply", NULL, "DIR", 2, YES | FORCE, apply},
    {"discard", NULL, "DIR", 2, 0, discard},
    {"image", "import", "SOURCE NAME", 4, 0, image_import},
    {"image", "pull", "REF", 3, 0, image_pull},
    {"image", "list", "nothing more", 2, 0, image_list},
    {"image", "rm", "NAME", 3, 0, image_remove},
    {"vm", "prepare", "nothing more", 2, IMAGE | REST, vm_prepare},
};

static int misused(const char *problem, const char *word)
{
    fprintf(stderr, "sbx-ctl: %s %s (see sbx-ctl --help)\n", problem, word);
    return MISUSED;
}

static int parse(const struct verb *verb, char **argv, struct verb_arguments *arguments)
{
    static const char *const flags[] = {"--project", "--print", "--wrap", "--summary", "--patch",
                                        "--yes",     "--force", "--",     "--image",   "--json"};
    for (; *argv && !arguments->rest; argv++) {
        unsigned flag = 0;
        for (size_t i = 0; i < sizeof flags / sizeof *flags; i++)
            flag |= equal(flags[i], *argv) ? 1U << i : 0;
        if (**argv == '-' ? !(flag & verb->flags) : arguments->count == verb->count)
            return misused("unexpected argument", *argv);
        arguments->flags |= flag;
        if ((flag & (WRAP | IMAGE)) && !(arguments->name = *++argv))
            return misused("expected a NAME after", argv[-1]);
        if (flag == REST)
            arguments->rest = (const char *const *)argv + 1;
        if (!flag)
            arguments->operands[arguments->count++] = *argv;
    }
    return arguments->count == verb->count ? 0 : misused("expected", verb->operands);
}

int main(int argc, char **argv)
{
    const struct verb *verb = NULL;
    struct verb_arguments arguments = {0};
    sbx_error *error = NULL;
    /* A file past RLIMIT_FSIZE is then a failed write, which is reported and cleaned up. */
    signal(SIGXFSZ, SIG_IGN);
    for (int i = 1; i < argc && !equal(argv[i], "--"); i++)
        if (equal(argv[i], "--help") || equal(argv[i], "-h"))
            return fputs(usage, stdout) < 0;
    if (argc < 2)
        return misused("expected", "a verb");
    if (equal(argv[1], "--version"))
        return printf("sbx-ctl %s\n", sbx_version()) < 0;
    for (size_t i = 0; i < sizeof verbs / sizeof *verbs; i++)
        if (equal(verbs[i].name, argv[1]) && (!verbs[i].second || equal(verbs[i].second, argv[2])))
            verb = &verbs[i];
    if (!verb)
        return equal(argv[1], "image") ? misused("expected", "image import, pull, list or rm")
               : equal(argv[1], "vm")  ? misused("expected", "vm prepare")
                                       : misused("unknown verb", argv[1]);
    if (parse(verb, argv + 1, &arguments) != 0)
        return MISUSED;
    bool failed = verb->perform(&arguments, &error) < 0 || fflush(stdout) != 0;
    if (ferror(stdout))
        fputs("sbx-ctl: cannot write to standard output\n", stderr);
    if (error)
        fprintf(stderr, "sbx-ctl: %s\n", sbx_error_message(error));
    sbx_error_free(error);
    return failed ? FAILED : 0;
}
