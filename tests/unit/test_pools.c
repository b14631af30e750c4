/* What a pool says about its policy. */
#include "running.h"

static unsigned traits_with(const char *const options[])
{
    scoped_pool pool = pool_with(options);
    return sbx_pool_traits(pool);
}

TEST(a_pools_traits_follow_from_its_options)
{
    enter_scratch_folder();
    ck_assert_int_eq(mkdir("project", 0755), 0);
    ck_assert_uint_eq(traits_with(NULL), 0);
    ck_assert_uint_eq(traits_with(WORDS("workspace", "project:ro")), 0);
    ck_assert_uint_eq(traits_with(WORDS("workspace", "project:rw")), SBX_WRITES_HOST);
    ck_assert_uint_eq(traits_with(WORDS("volume", "./project:/data:rw")), SBX_WRITES_HOST);
    ck_assert_uint_eq(traits_with(WORDS("workspace", "project:cow", "changes", "changes")),
                      SBX_WRITES_HOST | SBX_KEEPS_CHANGES);
    ck_assert_uint_eq(traits_with(WORDS("network", "host")), SBX_REACHES_NETWORK);
    ck_assert_uint_eq(traits_with(WORDS("allow-host", "example.test")), SBX_REACHES_NETWORK);
}

TEST(a_pool_shows_the_files_in_its_mounts_by_any_name)
{
    enter_scratch_folder();
    ck_assert_int_eq(mkdir("project", 0755), 0);
    put_file("project/inside", "");
    put_file("project-outside", "");
    ck_assert_int_eq(symlink("project/inside", "link"), 0);
    scoped_pool pool = pool_with(WORDS("workspace", "project:ro"));
    ck_assert(sbx_pool_shows(pool, "project/inside"));
    ck_assert(sbx_pool_shows(pool, "link"));
    ck_assert(sbx_pool_shows(pool, "/bin/sh"));
    ck_assert(!sbx_pool_shows(pool, "project-outside"));
}

TEST(a_short_description_has_the_mounts_the_network_and_the_limits)
{
    enter_scratch_folder();
    scoped_pool pool = pool_with(WORDS("volume", "./:/data:ro", "allow-host", "example.test:443",
                                       "memory", "100m", "cpus", "0.25", "timeout", "1.5s"));
    cleanup_free char *text = sbx_pool_describe(pool, false);
    ck_assert_str_eq(text, "Read-only: /data. System programs are read-only; no other host files "
                           "are visible. Network: only TCP to example.test:443. Limits: 100 MiB of "
                           "memory, 0.25 CPU, 64 processes, 1.5 s a command.");
}

TEST(a_full_description_adds_the_temporary_folders_and_the_tier)
{
    scoped_pool pool = pool_with(WORDS("tmpfs", "/cache:size=8m", "on-violation", "error"));
    cleanup_free char *text = sbx_pool_describe(pool, true);
    expect_contains(text, "Writable and thrown away: ");
    expect_contains(text, "/cache (8m, noexec)");
    expect_contains(text, "No network.");
    expect_contains(text, "Tier: native, with the default syscall filter; a blocked call ends the "
                          "sandbox.");
}

static size_t capacity_with(const char *memory)
{
    scoped_pool pool = pool_with(WORDS("memory", memory));
    return sbx_pool_capacity(pool);
}

TEST(capacity_falls_as_the_memory_limit_grows_but_never_to_zero)
{
    ck_assert_uint_gt(capacity_with("32m"), 1);
    ck_assert_uint_eq(capacity_with("64m"), capacity_with("32m") / 2);
    ck_assert_uint_eq(capacity_with("1000000g"), 1);
    ck_assert_uint_eq(capacity_with("0"), capacity_with("512m"));
}

TEST(only_a_cow_pool_has_a_changes_folder_and_it_makes_no_spares)
{
    enter_scratch_folder();
    ck_assert_int_eq(mkdir("project", 0755), 0);
    scoped_pool plain = pool_with(NULL);
    ck_assert_ptr_null(sbx_pool_changes(plain));
    ck_assert_int_eq(sbx_pool_fill(plain, 1, NULL), 1);

    cleanup_free char *here = getcwd(NULL, 0);
    scoped_pool cow = pool_with(WORDS("workspace", "project:cow", "changes", "changes"));
    ck_assert_ptr_nonnull(sbx_pool_changes(cow));
    ck_assert_pstr_eq(after(sbx_pool_changes(cow), here), "/changes");
    ck_assert_int_eq(sbx_pool_fill(cow, 1, NULL), 0);
}

TEST(a_spare_is_not_used_once_the_host_has_replaced_its_mount)
{
    enter_scratch_folder();
    put_file("shown", "old\n");
    scoped_pool pool = pool_with(WORDS("volume", "./shown:/shown:ro"));
    scoped_command command = captured_script("cat /shown");
    ck_assert_int_eq(sbx_pool_fill(pool, 2, NULL), 2);
    scoped_process before = sbx_pool_spawn(pool, command, NULL);
    expect_ending(before, 0, "old\n");

    put_file("next", "new\n");
    ck_assert_int_eq(rename("next", "shown"), 0);
    scoped_process later = sbx_pool_spawn(pool, command, NULL);
    expect_ending(later, 0, "new\n");
}
