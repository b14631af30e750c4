/* Images, VM building, MCP hosts and the doctor through the public API, each in a scratch home. */
#include "running.h"

#include <arpa/inet.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define ROOTS ".local/share/libsandbox/roots"

/* No variable is left that could lead to the real user's files, or to a proxy. */
static void enter_scratch_home(void)
{
    char home[PATH_MAX];
    enter_scratch_folder();
    ck_assert_ptr_nonnull(getcwd(home, sizeof home));
    ck_assert_int_eq(clearenv(), 0);
    ck_assert_int_eq(setenv("HOME", home, 1), 0);
}

static void shell(const char *script)
{
    char *const *argv = (char *const *)WORDS("sh", "-ec", script);
    char *const *environment = (char *const *)WORDS("PATH=/usr/bin:/bin");
    int status = -1;
    pid_t pid;
    ck_assert_int_eq(posix_spawn(&pid, "/bin/sh", NULL, NULL, argv, environment), 0);
    ck_assert_int_eq(waitpid(pid, &status, 0), pid);
    ck_assert_int_eq(status, 0);
}

static size_t count_matches(const char *pattern)
{
    glob_t found = {0};
    (void)glob(pattern, 0, NULL, &found);
    size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

/* Makes root.tar and imports it. Returns false, and says so, in a build that cannot read images. */
static bool import_tiny_root(const char *name)
{
    scoped_error error = NULL;
    shell("mkdir bin; echo first > bin/file; tar -cf root.tar bin");
    int result = sbx_image_import("root.tar", name, NULL, NULL, &error);
    if (result < 0 && sbx_error_code(error) == ENOTSUP) {
        fprintf(stderr, "skipped: %s\n", sbx_error_message(error));
        return false;
    }
    expect(result == 0, "%s", sbx_error_message(error));
    return true;
}

static void expect_images(const char *table)
{
    cleanup_free char *listed = sbx_image_list(NULL);
    ck_assert_pstr_eq(listed, table);
}

TEST(an_image_is_listed_until_it_is_removed)
{
    scoped_error error = NULL;
    enter_scratch_home();
    expect_images("");
    if (!import_tiny_root("docker.io/library/tiny"))
        return;
    expect_images("tiny:latest                                           1 MiB\n");
    ck_assert_uint_eq(count_matches(ROOTS "/*/bin/file"), 1);

    ck_assert_int_eq(sbx_image_remove("tiny:latest", NULL), 0);
    expect_images("");
    ck_assert_uint_eq(count_matches(ROOTS "/*"), 0);
    ck_assert_int_eq(sbx_image_remove("tiny", &error), -1);
    expect_error(error, ENOENT, "there is no image 'tiny'");
}

TEST(a_failed_import_names_its_cause_and_keeps_the_old_image)
{
    static const struct {
        const char *source;
        const char *name;
        int code;
        const char *message;
    } cases[] = {
        {"root.tar", "../up", EINVAL, "'../up' cannot be an image's name"},
        {"missing.tar", "tiny", ENOENT, "cannot read missing.tar"},
        {"junk", "tiny", EINVAL, "cannot import junk: not a whole tar archive"},
        {"bin", "tiny", EINVAL, "the folder is no OCI layout"},
    };
    enter_scratch_home();
    if (!import_tiny_root("tiny"))
        return;
    put_file("junk", "junk");
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_error error = NULL;
        ck_assert_int_eq(sbx_image_import(cases[i].source, cases[i].name, NULL, NULL, &error), -1);
        expect_error(error, cases[i].code, cases[i].message);
    }
    ck_assert_uint_eq(count_matches(ROOTS "/*"), 1);
    ck_assert_uint_eq(count_matches(ROOTS "/*/bin/file"), 1);
    ck_assert_int_eq(waitpid(-1, NULL, WNOHANG), -1);
}

static void keep_line(const char *line, void *kept)
{
    snprintf(kept, 80, "%s", line);
}

TEST(an_import_reports_each_layer_and_checks_its_digest)
{
    scoped_error error = NULL;
    char last_line[80] = "";
    enter_scratch_home();
    if (!import_tiny_root("tiny"))
        return;
    put_file("manifest.json", "[{\"Config\": \"config\", \"Layers\": [\"root.tar\"]}]");
    shell("printf '{\"rootfs\": {\"diff_ids\": [\"sha256:%.64s\"]}}' \"$(sha256sum root.tar)\" "
          "> config");
    ck_assert_int_eq(sbx_image_import(".", "layered", keep_line, last_line, NULL), 0);
    ck_assert_str_eq(last_line, "unpacking layer 1 of 1");

    shell("echo changed > bin/file; tar -cf root.tar bin");
    ck_assert_int_eq(sbx_image_import(".", "layered", NULL, NULL, &error), -1);
    expect_error(error, EBADMSG, "layer 1: it does not match its digest");
}

static void *import_as(void *name)
{
    ck_assert_int_eq(sbx_image_import("root.tar", name, NULL, NULL, NULL), 0);
    return NULL;
}

TEST(threads_import_at_once_in_a_caller_that_ignores_its_children)
{
    static const char *const names[] = {"a", "b", "c"};
    pthread_t threads[COUNT(names)];
    enter_scratch_home();
    if (!import_tiny_root("tiny"))
        return;
    signal(SIGCHLD, SIG_IGN);
    for (size_t i = 0; i < COUNT(names); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, import_as, (void *)names[i]), 0);
    for (size_t i = 0; i < COUNT(names); i++)
        ck_assert_int_eq(pthread_join(threads[i], NULL), 0);
    ck_assert_uint_eq(count_matches(ROOTS "/*/bin/file"), 4);
}

TEST(a_store_of_a_later_version_is_not_listed_as_empty)
{
    scoped_error error = NULL;
    enter_scratch_home();
    shell("mkdir -p .local/share/libsandbox/images");
    put_file(".local/share/libsandbox/images/a.json", "{\"version\": 2, \"root\": \"a\"}");
    ck_assert_ptr_null(sbx_image_list(&error));
    expect_contains(sbx_error_message(error), "images/a.json: ");
}

/* The registry is a port that the test holds and does not listen on. */
TEST(a_failed_pull_names_its_cause_and_stores_nothing)
{
    scoped_error error = NULL;
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    char reference[64];
    enter_scratch_home();
    ck_assert_int_eq(sbx_image_pull("--help", NULL, NULL, &error), -1);
    expect_error(error, EINVAL, "'--help' cannot be an image's name");

    cleanup_fd int port = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(port, (struct sockaddr *)&address, size), 0);
    ck_assert_int_eq(getsockname(port, (struct sockaddr *)&address, &size), 0);
    snprintf(reference, sizeof reference, "127.0.0.1:%u/app", ntohs(address.sin_port));
    ck_assert_int_eq(sbx_image_pull(reference, NULL, NULL, &error), -1);
    if (count_matches("/usr/bin/skopeo") + count_matches("/usr/local/bin/skopeo") > 0)
        expect_error(error, EIO, "cannot pull 127.0.0.1:");
    else
        expect_error(error, ENOENT, "install the skopeo package");
    ck_assert_uint_eq(count_matches(ROOTS "/*"), 0);
}

TEST(a_vm_that_cannot_be_prepared_is_refused_with_the_reason)
{
    scoped_error error = NULL;
    enter_scratch_home();
    /* The script cannot make its folder here, so it stops before it fetches anything. */
    shell("mkdir -p .cache/libsandbox/vm-1; touch .cache/libsandbox/vm-1/jail");
    ck_assert_int_eq(sbx_vm_prepare("tiny", WORDS("git"), NULL, NULL, &error), -1);
    expect_error(error, EINVAL, "no package can be added");
    ck_assert_int_eq(sbx_vm_prepare("tiny", NULL, NULL, NULL, &error), -1);
    expect_error(error, ENOENT, "there is no image 'tiny'");
    ck_assert_int_eq(sbx_vm_prepare(NULL, WORDS("git", "-o"), NULL, NULL, &error), -1);
    expect_error(error, EINVAL, "'-o' is no package's name");
    ck_assert_int_eq(sbx_vm_prepare(NULL, NULL, NULL, NULL, &error), -1);
    expect_error(error, EIO, "cannot prepare the VM: ");
}

TEST(setting_up_a_host_keeps_its_comments_and_a_backup)
{
    static const char old[] = "{\n  // mine\n  \"mcpServers\": {}\n}\n";
    enter_scratch_home();
    shell("mkdir .cursor");
    put_file(".cursor/mcp.json", old);
    cleanup_free char *first =
        sbx_setup_host("cursor", "/opt/sbx-mcp", WORDS("-m", "1g"), NULL, 0, NULL);
    expect_contains(first, "Wrote 'safe-shell' to ");
    ck_assert_pstr_eq(file_text(".cursor/mcp.json"), "{\n"
                                                     "  // mine\n"
                                                     "  \"mcpServers\": {\n"
                                                     "    \"safe-shell\": {\n"
                                                     "      \"command\": \"/opt/sbx-mcp\",\n"
                                                     "      \"args\": [\"-m\", \"1g\"]\n"
                                                     "    }\n"
                                                     "  }\n"
                                                     "}\n");
    ck_assert_pstr_eq(file_text(".cursor/mcp.json.bak"), old);

    cleanup_free char *second =
        sbx_setup_host("cursor", "/opt/sbx-mcp", WORDS("-m", "1g"), NULL, 0, NULL);
    expect_contains(second, "is up to date");
    ck_assert_uint_eq(count_matches(".cursor/*"), 2);
}

TEST(printing_a_projects_entry_writes_no_file)
{
    enter_scratch_home();
    cleanup_free char *entry = sbx_setup_host("codex", "/opt/sbx-mcp", NULL, NULL,
                                              SBX_SETUP_PRINT | SBX_SETUP_PROJECT, NULL);
    expect_contains(entry, "[mcp_servers.safe_shell]\ncommand = \"/opt/sbx-mcp\"\n"
                           "args = [\"--workspace\", \"/");
    expect_contains(entry, "\"--results\", \"text\"]\nenv_vars = [\"HTTPS_PROXY\", ");
    ck_assert_uint_eq(count_matches(".codex"), 0);
}

TEST(a_wrapped_server_keeps_its_command_and_its_variables)
{
    enter_scratch_home();
    shell("mkdir .codex");
    put_file(".codex/config.toml",
             "[mcp_servers.db]\ncommand = 'db'\nargs = ['-v']\nenv = { KEY = 'k' }\n");
    cleanup_free char *summary = sbx_setup_host("codex", "/opt/sbx-mcp", NULL, "db", 0, NULL);
    expect_contains(summary, "Wrote 'db' to ");
    expect_contains(file_text(".codex/config.toml"),
                    "]\ncommand = \"/opt/sbx-mcp\"\n"
                    "args = [\"--env\", \"KEY\", \"--\", \"db\", \"-v\"]\nenv = { KEY = 'k' }\n");

    cleanup_free char *undone =
        sbx_setup_host("codex", "/opt/sbx-mcp", NULL, "db", SBX_SETUP_UNWRAP, NULL);
    expect_contains(undone, "Unwrapped 'db' in ");
    ck_assert_pstr_eq(file_text(".codex/config.toml"),
                      "[mcp_servers.db]\ncommand = \"db\"\nargs = [\"-v\"]\nenv = { KEY = 'k' }\n");
}

TEST(a_set_up_that_is_refused_changes_nothing)
{
    static const struct {
        const char *host;
        const char *word;
        const char *wrapped;
        int code;
        const char *message;
    } cases[] = {
        {"emacs", NULL, NULL, EINVAL, "unknown host 'emacs'"},
        {"cursor", "--http=:80", NULL, EINVAL, "standard streams (drop --http=:80)"},
        {"cursor", "--pool", NULL, EINVAL, "--pool needs a value"},
        {"cursor", "--workspace=missing", NULL, ENOENT, "missing is not a folder"},
        {"cursor", NULL, "db", ENOENT, "there is no server 'db'"},
        {"codex", NULL, NULL, EINVAL, "line 2: not valid TOML"},
    };
    enter_scratch_home();
    shell("mkdir .codex");
    put_file(".codex/config.toml", "a = 1\na = 2\n");
    for (size_t i = 0; i < COUNT(cases); i++) {
        scoped_error error = NULL;
        ck_assert_ptr_null(sbx_setup_host(cases[i].host, "/opt/sbx-mcp", WORDS(cases[i].word),
                                          cases[i].wrapped, 0, &error));
        expect_error(error, cases[i].code, cases[i].message);
    }
    ck_assert_uint_eq(count_matches(".c*/*"), 1);
    ck_assert_pstr_eq(file_text(".codex/config.toml"), "a = 1\na = 2\n");
}

/* A scratch home has no VM, so none boots. */
TEST(the_doctor_says_what_holds_and_how_to_get_the_rest)
{
    bool usable = false;
    enter_scratch_home();
    cleanup_free char *text = sbx_doctor(0, &usable);
    expect(usable, "%s", text);
    expect_contains(text, "--runtime native\n  ok          namespaces\n");
    expect_contains(text, "--runtime qemu\n  unavailable a kernel of its own\n");
    expect_contains(text, "The default sandbox works.\n");

    cleanup_free char *json = sbx_doctor(SBX_DOCTOR_JSON, NULL);
    expect_contains(json, "\"check\": \"namespaces\",\n      \"status\": \"ok\"");
    expect_contains(json, "\"usable\": true");
}
