/* Reading, applying and discarding what a command changed in a copy-on-write workspace. */
#include "running.h"

#define EDITS "echo new > edited; rm removed; echo fresh > added"

/* Runs `script` over the folder "project", and leaves what it changed in the folder "changes". */
static void make_changes(const char *script)
{
    enter_scratch_folder();
    ck_assert_int_eq(mkdir("project", 0755), 0);
    put_file("project/edited", "old\n");
    put_file("project/removed", "doomed\n");
    scoped_process process =
        run_with(WORDS("workspace", "project:cow", "changes", "changes"), script);
    expect_ending(process, 0, "");
}

static void expect_untouched(void)
{
    ck_assert_pstr_eq(file_text("project/edited"), "old\n");
    ck_assert_pstr_eq(file_text("project/removed"), "doomed\n");
    ck_assert_ptr_null(file_text("project/added"));
}

static void expect_applied(void)
{
    ck_assert_pstr_eq(file_text("project/edited"), "new\n");
    ck_assert_ptr_null(file_text("project/removed"));
    ck_assert_pstr_eq(file_text("project/added"), "fresh\n");
}

static int create_file(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
}

TEST(a_summary_has_a_line_for_each_change_and_then_their_count)
{
    make_changes(EDITS);
    cleanup_free char *summary = sbx_changes_summary("changes", NULL);
    expect_contains(summary,
                    "added    added\nmodified edited\ndeleted  removed\n3 pending changes");
    expect_untouched();
}

TEST(a_patch_has_each_change_in_gits_form)
{
    make_changes(EDITS);
    cleanup_fd int fd = create_file("patch");
    ck_assert_int_eq(sbx_changes_write_patch("changes", fd, NULL), 0);
    const char *patch = file_text("patch");
    expect_contains(patch, "diff --git a/added b/added\nnew file mode 100");
    expect_contains(patch, "--- a/edited\n+++ b/edited\n@@ ");
    expect_contains(patch, " @@\n-old\n+new\n");
    expect_contains(patch, "--- a/removed\n+++ /dev/null\n");
}

TEST(a_patch_counts_and_names_what_it_leaves_out)
{
    make_changes("truncate -s 1G huge");
    cleanup_fd int fd = create_file("patch");
    ck_assert_int_eq(sbx_changes_write_patch("changes", fd, NULL), 1);
    ck_assert_ptr_nonnull(after(file_text("patch"), "#"));
    expect_contains(file_text("patch"), "huge");
}

TEST(a_review_shows_what_a_terminal_would_act_on)
{
    make_changes("printf 'shown\\033[2K\\n' > edited");
    cleanup_fd int fd = create_file("review");
    ck_assert_int_eq(sbx_changes_write_review("changes", fd, NULL), 0);
    expect_contains(file_text("review"), "modified edited\n");
    expect_contains(file_text("review"), "shown\\033[2K");
    ck_assert_ptr_null(strchr(file_text("review"), '\033'));
}

TEST(a_patch_or_review_that_cannot_be_written_is_an_error)
{
    scoped_error error = NULL;
    make_changes(EDITS);
    cleanup_fd int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    ck_assert_int_eq(sbx_changes_write_patch("changes", full, &error), -1);
    expect_error(error, ENOSPC, "cannot write the patch");
    ck_assert_int_eq(sbx_changes_write_review("changes", full, &error), -1);
    expect_error(error, ENOSPC, "cannot write the review");
}

TEST(applying_with_notes_needs_no_receiver)
{
    make_changes(EDITS);
    ck_assert_int_eq(sbx_changes_apply_with_notes("changes", 0, NULL, NULL, NULL, NULL), 3);
    expect_applied();
}

TEST(applying_brings_the_changes_in_and_counts_them)
{
    make_changes(EDITS);
    ck_assert_int_eq(sbx_changes_apply("changes", 0, NULL, NULL, NULL), 3);
    expect_applied();
    ck_assert_int_eq(sbx_changes_apply("changes", 0, NULL, NULL, NULL), 0);
}

TEST(a_conflict_stops_all_of_an_apply_unless_it_is_forced)
{
    scoped_error error = NULL;
    make_changes(EDITS);
    put_file("project/edited", "the host's own\n");
    ck_assert_int_eq(sbx_changes_apply("changes", 0, NULL, NULL, &error), -1);
    expect_error(error, EEXIST, "conflict: edited changed on the host");
    ck_assert_pstr_eq(file_text("project/edited"), "the host's own\n");
    ck_assert_ptr_null(file_text("project/added"));
    ck_assert_int_eq(sbx_changes_apply("changes", SBX_APPLY_FORCE, NULL, NULL, &error), 3);
    expect_applied();
}

struct person {
    bool agrees;
    int times_asked;
};

static bool ask(const char *path, void *context)
{
    struct person *person = context;
    ck_assert_str_eq(path, ".envrc");
    person->times_asked++;
    return person->agrees;
}

TEST(nothing_is_applied_until_a_protected_file_is_confirmed)
{
    scoped_error error = NULL;
    struct person person = {.agrees = false};
    make_changes(EDITS "; echo : > .envrc");
    ck_assert_int_eq(sbx_changes_apply("changes", SBX_APPLY_FORCE, NULL, NULL, &error), -1);
    expect_error(error, EPERM, ".envrc is protected");
    ck_assert_int_eq(sbx_changes_apply("changes", 0, ask, &person, NULL), -1);
    expect_untouched();

    person.agrees = true;
    ck_assert_int_eq(sbx_changes_apply("changes", 0, ask, &person, NULL), 4);
    ck_assert_int_eq(person.times_asked, 2);
    ck_assert_pstr_eq(file_text("project/.envrc"), ":\n");
    expect_applied();
}

TEST(discarded_changes_never_reach_the_workspace)
{
    make_changes(EDITS);
    ck_assert_int_eq(sbx_changes_discard("changes", NULL), 0);
    ck_assert_int_eq(sbx_changes_apply("changes", 0, NULL, NULL, NULL), 0);
    expect_untouched();
}

TEST(a_folder_that_holds_other_files_is_refused_and_left_alone)
{
    scoped_error error = NULL;
    enter_scratch_folder();
    ck_assert_int_eq(mkdir("documents", 0700), 0);
    put_file("documents/letter", "mine\n");
    ck_assert_int_eq(sbx_changes_discard("documents", &error), -1);
    expect_contains(sbx_error_message(error), "documents is not a changes folder");
    ck_assert_pstr_eq(file_text("documents/letter"), "mine\n");
    ck_assert_ptr_null(sbx_changes_summary("missing", &error));
    expect_error(error, ENOENT, "cannot open the changes folder");
}
