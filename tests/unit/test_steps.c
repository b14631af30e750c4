/* Steps, undo and fork, the changes to some paths, and a writable root, through the C API. */
#include "running.h"

#define LAYERS "workspace", "project:cow", "changes", "changes"

static void make_project(void)
{
    enter_scratch_folder();
    ck_assert_int_eq(mkdir("project", 0755), 0);
    put_file("project/a", "host\n");
}

/* Returns the step that the script has made. */
static unsigned run_in(sbx_session *session, const char *script, const char *output)
{
    scoped_command command = captured_script(script);
    scoped_process process = sbx_session_spawn(session, command, NULL);
    expect_ending(process, 0, output);
    return sbx_report_step(sbx_process_wait(process));
}

TEST(a_step_is_undone_under_a_live_session_through_its_pool_or_its_folder)
{
    scoped_error error = NULL;
    make_project();
    scoped_pool pool = pool_with(WORDS(LAYERS));
    scoped_session session = sbx_session_open(pool, NULL);
    ck_assert_uint_eq(run_in(session, "echo one > a", ""), 1);
    ck_assert_uint_eq(run_in(session, "cat a", "one\n"), 0);
    ck_assert_uint_eq(run_in(session, "rm a", ""), 2);
    cleanup_free char *first = sbx_pool_undo(pool, 0, NULL);
    expect_contains(first, "before step 2 (rm a): 1 change. This is step 3");
    run_in(session, "cat a", "one\n");
    cleanup_free char *second = sbx_changes_undo("changes", 1, NULL);
    expect_contains(second, "before step 1");
    run_in(session, "cat a", "host\n");
    cleanup_free char *log = sbx_changes_log("changes", NULL);
    expect_contains(log, "1  (undo of step 1)\n");
    ck_assert_ptr_null(sbx_pool_undo(pool, 9, &error));
    expect_error(error, ENOENT, "there is no step 9");
}

TEST(a_pool_without_layers_has_nothing_to_undo)
{
    scoped_error error = NULL;
    scoped_pool pool = pool_with(NULL);
    ck_assert_ptr_null(sbx_pool_undo(pool, 0, &error));
    expect_error(error, EINVAL, ":cow");
}

TEST(paths_are_shown_applied_and_discarded_alone_and_a_fork_keeps_them_all)
{
    make_project();
    scoped_process process = run_with(WORDS(LAYERS), "echo new | tee a b > c");
    expect_ending(process, 0, "");
    ck_assert_int_eq(sbx_changes_fork("changes", "fork", NULL), 0);
    cleanup_fd int fd = open("shown", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    ck_assert_int_eq(sbx_changes_write_patch_of_paths("changes", WORDS("b"), fd, NULL), 0);
    ck_assert_int_eq(sbx_changes_write_review_of_paths("changes", WORDS("c"), fd, NULL), 0);
    expect_contains(file_text("shown"), "+++ b/b\n@@ -0,0 +1,1 @@\n+new\nadded    c\n");
    ck_assert_int_eq(sbx_changes_apply_paths("changes", WORDS("a"), 0, NULL, NULL, NULL, NULL), 1);
    ck_assert_int_eq(sbx_changes_discard_paths("changes", WORDS("b"), NULL), 0);
    ck_assert_pstr_eq(file_text("project/a"), "new\n");
    cleanup_free char *left = sbx_changes_summary_of_paths("changes", WORDS("."), NULL);
    expect_contains(left, "added    c\n1 pending");
    cleanup_free char *forked = sbx_changes_summary("fork", NULL);
    expect_contains(forked, "added    b\nadded    c\n2 pending");
}

static bool approve_after_another_command(void *context)
{
    run_in(context, "echo later > a", "");
    return true;
}

static bool refuse(void *context)
{
    (void)context;
    return false;
}

TEST(only_what_was_shown_and_approved_is_applied)
{
    scoped_error error = NULL;
    make_project();
    scoped_pool pool = pool_with(WORDS(LAYERS));
    scoped_session session = sbx_session_open(pool, NULL);
    cleanup_fd int fd = open("shown", O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    run_in(session, "echo shown > a", "");
    ck_assert_int_eq(
        sbx_changes_review_and_apply("changes", NULL, 0, fd, refuse, NULL, NULL, NULL, &error), -1);
    expect_error(error, ECANCELED, "nothing was applied");
    ck_assert_int_eq(sbx_changes_review_and_apply("changes", NULL, 0, fd,
                                                  approve_after_another_command, NULL, NULL,
                                                  session, NULL),
                     1);
    ck_assert_pstr_eq(file_text("project/a"), "shown\n");
    run_in(session, "cat a", "later\n");
}

TEST(a_writable_root_is_committed_as_an_image)
{
    char here[PATH_MAX];
    enter_scratch_folder();
    ck_assert_ptr_nonnull(getcwd(here, sizeof here));
    ck_assert_int_eq(setenv("XDG_DATA_HOME", here, 1), 0);
    ck_assert_int_eq(mkdir("root", 0755), 0);
    ck_assert_int_eq(symlink("usr/bin", "root/bin"), 0);
    ck_assert_int_eq(symlink("usr/lib", "root/lib"), 0);
    ck_assert_int_eq(symlink("usr/lib64", "root/lib64"), 0);
    scoped_process install = run_with(WORDS("rootfs", "root", "writable-root", "true", "changes",
                                            "changes", "volume", "/usr:/usr:ro"),
                                      "echo installed > /tool");
    expect_ending(install, 0, "");
    ck_assert_int_eq(sbx_image_commit("changes", "tools", NULL), 0);
    scoped_process use = run_with(WORDS("image", "tools", "volume", "/usr:/usr:ro"), "cat /tool");
    expect_ending(use, 0, "installed\n");
}
