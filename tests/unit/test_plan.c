/* Plans, as data: what each option becomes. No test here makes a namespace or starts a process. */
#include "running.h"

#include "caller/plan/resolved_policy.h"
#include "common/base/file.h"
#include "common/plan/environment.h"
#include "common/protect/glob.h"

#include <sys/socket.h>
#include <sys/un.h>

/* Each test has a process of its own, and so its own copy of these. */
static struct arena arena;
static const char *scratch;
static struct placement placement = {.enforcement = ENFORCE_CGROUP2, .parents = {"/unused"}};
static enum sandbox_use use = USE_AT_ONCE;

static const char *at(const char *relative)
{
    return path_join(&arena, scratch, relative);
}

/* A scratch folder with a home and a project in it, and none of the real user's variables. */
static void set_up(void)
{
    enter_scratch_folder();
    scratch = path_real(&arena, ".");
    ck_assert_int_eq(mkdir("home", 0755), 0);
    ck_assert_int_eq(mkdir("project", 0755), 0);
    ck_assert_int_eq(clearenv(), 0);
    ck_assert_int_eq(setenv("HOME", at("home"), 1), 0);
}

static void plant(const char *path, const char *text)
{
    ck_assert_int_eq(make_folders(path_parent(&arena, at(path)), 0755), 0);
    put_file(path, text);
}

static int resolve_and_plan(const sbx_policy *policy, struct plan *plan, sbx_error **error)
{
    __attribute__((cleanup(resolved_free))) struct resolved_policy resolved = {
        .placement = placement, .image.lock = -1};
    if (policy_resolve(policy, &arena, &resolved.settings, error) < 0)
        return -1;
    if (resolved_make(policy, &resolved, error) < 0)
        return -1;
    return plan_make(&arena, &resolved, use, plan, error);
}

/* `words` holds names and values in turn, and may be NULL. */
static int try_plan(const char *const words[], struct plan *plan, sbx_error **error)
{
    sbx_policy *policy = sbx_policy_new();
    for (size_t i = 0; words && words[i]; i += 2)
        expect(sbx_policy_set(policy, words[i], words[i + 1], error) == 0, "%s",
               sbx_error_message(*error));
    int result = resolve_and_plan(policy, plan, error);
    sbx_policy_free(policy);
    return result;
}

static struct plan plan_with(const char *const words[])
{
    struct plan plan;
    scoped_error error = NULL;
    expect(try_plan(words, &plan, &error) == 0, "%s", sbx_error_message(error));
    return plan;
}

static void expect_refusal(const char *const words[], int code, const char *part)
{
    struct plan plan;
    scoped_error error = NULL;
    expect(try_plan(words, &plan, &error) < 0, "it was planned, and not refused: %s", part);
    expect_error(error, code, part);
}

static const struct mount *mount_on(const struct plan *plan, const char *target)
{
    const struct mount *mount = plan_mount_at(plan, target);
    expect(mount && equal(mount->target, target), "nothing is mounted on %s", target);
    return mount;
}

static bool hides(const struct plan *plan, const char *path)
{
    return strings_have(&plan->hidden, glob_escape(&arena, path));
}

static bool falls_short(const struct plan *plan, const char *start)
{
    each (text, plan->degraded)
        if (after(*text, start))
            return true;
    return false;
}

static const char *variable(const struct plan *plan, const char *name)
{
    return text_or(environment_get(&plan->environment, name), "(unset)");
}

TEST(the_default_plan_shows_only_the_system_and_writes_only_to_memory)
{
    set_up();
    struct plan plan = plan_with(NULL);
    each (mount, plan.mounts) {
        expect(!(mount->flags & MOUNT_CALLERS), "%s", mount->target);
        if (mount->flags & MOUNT_WRITABLE)
            expect(mount->kind == MOUNT_TMPFS && mount->size && mount->inodes, "%s", mount->target);
    }
    ck_assert_str_eq(mount_on(&plan, "/usr")->source, "/usr");
    ck_assert(mount_on(&plan, "/tmp")->flags & MOUNT_NOEXEC);
    for (const char *const *path = WORDS("/root", "/var", "/run"); *path; path++)
        expect(!plan_mount_at(&plan, *path), "%s", *path);
    const char *etc = mount_on(&plan, "/etc")->source;
    ck_assert(file_exists(AT_FDCWD, arena_printf(&arena, "%s/protocols", etc)));
    ck_assert(!file_exists(AT_FDCWD, arena_printf(&arena, "%s/shadow", etc)));
    ck_assert_uint_eq(plan.limits.memory, 512 * MIB);
    ck_assert_uint_eq(plan.visible_cpus, 1);
    ck_assert(plan.keeper.serves_network);
    ck_assert_uint_eq(plan.allowed.count, 0);
    ck_assert_str_eq(plan.workdir, "/home/sandbox");
}

TEST(roots_commands_are_somebody_else_on_the_host_unless_asked)
{
    set_up();
    struct identity identity = plan_with(NULL).identity;
    ck_assert_uint_eq(identity.uid, geteuid());
    if (identity.remapped)
        ck_assert_uint_ne(identity.host_uid, 0);
    else
        ck_assert_uint_eq(identity.host_uid, geteuid());
    identity = plan_with(WORDS("host-root", "true")).identity;
    ck_assert(!identity.remapped);
    ck_assert_uint_eq(identity.host_uid, geteuid());
}

TEST(users_are_looked_up_in_the_root_that_the_command_sees)
{
    set_up();
    plant("root/etc/passwd", "app:x:700:800::/srv:/bin/sh\n");
    plant("root/etc/group", "apps:x:800:\nextra:x:900:\n");
    struct plan plan = plan_with(WORDS("rootfs", "root", "user", "app"));
    ck_assert_uint_eq(plan.identity.uid, 700);
    ck_assert_uint_eq(plan.identity.gid, 800);
    ck_assert_str_eq(variable(&plan, "USER"), "app");
    ck_assert_str_eq(mount_on(&plan, "/etc/passwd")->text,
                     "app:x:700:800:app:/home/sandbox:/bin/sh\napp:x:700:800::/srv:/bin/sh\n");
    ck_assert_uint_eq(plan_with(WORDS("rootfs", "root", "user", "700:extra")).identity.gid, 900);

    plan = plan_with(WORDS("rootfs", "root", "user", "4321"));
    ck_assert_uint_eq(plan.identity.gid, 4321);
    ck_assert_str_eq(variable(&plan, "USER"), "sandbox");
    expect_refusal(WORDS("rootfs", "root", "user", "daemon"), EINVAL, "not in /etc/passwd");
}

TEST(a_workspace_is_shown_at_its_own_path_and_at_the_alias)
{
    set_up();
    struct plan plan = plan_with(WORDS("workspace", "project", "workdir", "src"));
    for (const char *const *target = WORDS(at("project"), "/workspace"); *target; target++) {
        const struct mount *mount = mount_on(&plan, *target);
        ck_assert_str_eq(mount->source, at("project"));
        ck_assert_uint_eq(mount->flags,
                          MOUNT_WRITABLE | MOUNT_PROJECT | MOUNT_IS_FOLDER | MOUNT_CALLERS);
    }
    ck_assert_str_eq(plan.workdir, at("project/src"));

    plan = plan_with(WORDS("workspace", "project:ro"));
    ck_assert(!plan_has_mount_with(&plan, MOUNT_CALLERS | MOUNT_WRITABLE));
}

TEST(a_cow_plan_never_mounts_the_workspace_itself_and_makes_nothing)
{
    set_up();
    struct plan plan = plan_with(WORDS("workspace", "project:cow", "changes", "changes"));
    each (mount, plan.mounts)
        expect(!equal(mount->source, at("project")), "%s", mount->target);
    ck_assert_str_eq(mount_on(&plan, "/workspace")->source, at("changes/merged"));
    ck_assert_str_eq(mount_shows(mount_on(&plan, "/workspace")), at("project"));
    ck_assert(strings_have(&plan.protection.own_files, at("changes")));
    ck_assert(!file_exists(AT_FDCWD, "changes"));
    expect_refusal(WORDS("workspace", "project:cow", "changes", "project/in"), EINVAL, "overlaps");
}

TEST(a_workspace_named_through_a_link_keeps_that_spelling)
{
    set_up();
    ck_assert_int_eq(symlink("project", "link"), 0);
    struct plan plan = plan_with(WORDS("workspace", "link"));
    ck_assert_str_eq(plan.workspace, at("project"));
    ck_assert_int_eq(mount_on(&plan, at("link"))->kind, MOUNT_LINK);
    ck_assert_str_eq(mount_on(&plan, at("link"))->text, at("project"));
}

TEST(what_cannot_be_mounted_is_refused_with_its_option)
{
    set_up();
    put_file("file", "");
    expect_refusal(WORDS("workspace", "missing"), ENOENT, "check --workspace");
    expect_refusal(WORDS("workspace", "file"), ENOTDIR, "check --workspace");
    expect_refusal(WORDS("workspace", "project:wr"), ENOENT, "the modes are rw, ro and cow");
    expect_refusal(WORDS("volume", "./missing:/data"), ENOENT, "check --volume");
    expect_refusal(WORDS("rootfs", "file"), ENOTDIR, "check --rootfs");
    expect_refusal(WORDS("hide", "/"), EINVAL, "cannot hide the whole root");
}

TEST(a_link_in_a_writable_mount_cannot_lead_another_option_out)
{
    set_up();
    plant("home/secret", "KEY=1\n");
    ck_assert_int_eq(symlink("../home", "project/out"), 0);
    expect_refusal(WORDS("workspace", "project", "volume", "./project/out:/data"), EPERM,
                   "give --volume the real path");
    expect_refusal(WORDS("workspace", "project", "env-file", "project/out/secret"), EPERM,
                   "give --env-file the real path");
    expect_refusal(WORDS("workspace", "project", "home", "project/out"), EPERM,
                   "give --home the real path");
    /* No command could have made the link here, nor can one redirect "..". */
    plan_with(WORDS("workspace", "project:ro", "volume", "./project/out:/data"));
    plan_with(WORDS("workspace", "project", "volume", "./project/../home:/data"));
}

TEST(a_mount_knows_what_kind_of_file_it_shows)
{
    set_up();
    struct sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = "socket"};
    cleanup_fd int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&address, sizeof address), 0);
    put_file("file", "");
    struct plan plan = plan_with(
        WORDS("volume", "./socket:/a:ro", "volume", "./file:/b:ro", "volume", "/dev/null:/c:ro"));
    ck_assert_uint_eq(mount_on(&plan, "/a")->flags, MOUNT_SOCKET | MOUNT_CALLERS);
    ck_assert_uint_eq(mount_on(&plan, "/b")->flags, MOUNT_CALLERS);
    ck_assert_uint_eq(mount_on(&plan, "/c")->flags, MOUNT_DEVICE);
}

TEST(a_volume_behind_one_of_the_roots_links_goes_where_that_leads)
{
    set_up();
    plant("root/usr/bin/tool", "");
    ck_assert_int_eq(symlink("usr/bin", "root/bin"), 0);
    put_file("extra", "");
    struct plan plan = plan_with(WORDS("rootfs", "root", "volume", "./extra:/bin/extra:ro"));
    ck_assert_str_eq(mount_on(&plan, "/bin")->text, "usr/bin");
    ck_assert_str_eq(mount_on(&plan, "/usr/bin/extra")->source, at("extra"));
    /* The read-only folder has no room for the new name, so it is rebuilt from its entries. */
    ck_assert_str_eq(mount_on(&plan, "/usr/bin/tool")->source, at("root/usr/bin/tool"));
}

TEST(a_hidden_file_is_hidden_at_every_path_that_shows_it)
{
    set_up();
    plant("project/config/key", "");
    struct plan plan = plan_with(
        WORDS("workspace", "project", "volume", "./project/config:/config", "hide", "config/key"));
    ck_assert(hides(&plan, at("project/config/key")));
    ck_assert(hides(&plan, "/workspace/config/key"));
    ck_assert(hides(&plan, "/config/key"));
    ck_assert(!falls_short(&plan, "hide:"));
}

TEST(a_glob_reaches_into_a_mount_below_its_folder_only_where_it_matches)
{
    set_up();
    plant("project/a/keys/one", "");
    plant("project/b/other/one", "");
    struct plan plan = plan_with(WORDS("workspace", "project", "volume", "./project/a/keys:/keys",
                                       "volume", "./project/b/other:/other", "hide", "*/keys/o*"));
    ck_assert(strings_have(&plan.hidden, "/keys/o*"));
    each (pattern, plan.hidden)
        expect(!after(*pattern, "/other"), "%s", *pattern);
}

TEST(a_hidden_link_hides_what_it_leads_to)
{
    set_up();
    plant("project/real", "");
    ck_assert_int_eq(symlink("real", "project/.env"), 0);
    for (const char *const *pattern = WORDS(".env", ".e*", "**/.env"); *pattern; pattern++) {
        struct plan plan = plan_with(WORDS("workspace", "project", "hide", *pattern));
        expect(hides(&plan, "/workspace/real") && hides(&plan, at("project/real")), "%s", *pattern);
    }
}

TEST(a_misspelt_hide_is_reported)
{
    set_up();
    struct plan plan = plan_with(WORDS("workspace", "project", "hide", ".evn"));
    ck_assert(falls_short(&plan, "hide: .evn did not exist"));
    plan = plan_with(WORDS("workspace", "project", "hide", "*.pem"));
    ck_assert(!falls_short(&plan, "hide:"));
}

TEST(a_deep_glob_is_searched_now_but_a_session_keeps_it)
{
    set_up();
    plant("project/a/b/.env", "");
    const char *const *words = WORDS("workspace", "project", "hide", "**/.env");
    struct plan plan = plan_with(words);
    ck_assert(hides(&plan, "/workspace/a/b/.env"));
    use = USE_AS_SESSION;
    plan = plan_with(words);
    ck_assert(!hides(&plan, "/workspace/a/b/.env"));
    ck_assert(strings_have(&plan.hidden, "/workspace/**/.env"));
}

TEST(a_credential_store_is_hidden_unless_it_is_mounted_by_name)
{
    set_up();
    plant("home/dotfiles/ssh/id", "");
    plant("home/.aws/credentials", "");
    ck_assert_int_eq(symlink("dotfiles/ssh", "home/.ssh"), 0);
    struct plan plan = plan_with(WORDS("volume", "./home:/h"));
    ck_assert(hides(&plan, "/h/.ssh"));
    ck_assert(hides(&plan, "/h/dotfiles/ssh"));
    ck_assert(hides(&plan, "/h/.aws"));

    plan = plan_with(WORDS("volume", "./home:/h", "volume", "./home/.aws:/h/.aws:ro"));
    ck_assert(hides(&plan, "/h/.ssh"));
    ck_assert(!hides(&plan, "/h/.aws"));
}

TEST(a_toolchain_is_read_only_and_its_cache_writes_to_memory)
{
    set_up();
    plant("home/.pyenv/shims/python", "");
    plant("home/.cache/uv/wheel", "");
    struct plan plan = plan_with(WORDS("toolchain", "pyenv", "toolchain", "uv"));
    ck_assert_str_eq(plan.home, at("home"));
    ck_assert_int_eq(mount_on(&plan, at("home"))->kind, MOUNT_TMPFS);
    ck_assert(!(mount_on(&plan, at("home/.pyenv"))->flags & MOUNT_WRITABLE));
    const struct mount *cache = mount_on(&plan, at("home/.cache/uv"));
    ck_assert_int_eq(cache->kind, MOUNT_CACHE);
    ck_assert(!(mount_source_flags(cache) & MOUNT_WRITABLE));
    ck_assert(hides(&plan, at("home/.pyenv/.git")));
    ck_assert(after(variable(&plan, "PATH"), at("home/.pyenv/shims:")));
    ck_assert_str_eq(variable(&plan, "UV_LINK_MODE"), "copy");
}

TEST(a_toolchains_secrets_are_hidden_in_a_volume_that_takes_them_in)
{
    set_up();
    plant("home/.pyenv/.git/config", "");
    struct plan plan = plan_with(WORDS("volume", "./home/.pyenv:/opt/pyenv:ro"));
    ck_assert(hides(&plan, "/opt/pyenv/.git"));
}

TEST(only_the_variables_that_were_named_get_in_and_the_last_one_wins)
{
    set_up();
    ck_assert_int_eq(setenv("SECRET", "1", 1), 0);
    ck_assert_int_eq(setenv("PASSED", "2", 1), 0);
    put_file("env", "LANG=from-file\nBOTH=from-file\n");
    struct plan plan = plan_with(WORDS("env", "BOTH=flag", "env-file", "env", "env", "PASSED"));
    ck_assert_str_eq(variable(&plan, "SECRET"), "(unset)");
    ck_assert_str_eq(variable(&plan, "PASSED"), "2");
    ck_assert_str_eq(variable(&plan, "LANG"), "from-file");
    ck_assert_str_eq(variable(&plan, "BOTH"), "flag");
    ck_assert_str_eq(variable(&plan, "HOME"), "/home/sandbox");
}

TEST(sbxs_own_files_are_protected_and_unprotect_names_the_hosts_path)
{
    set_up();
    plant("project/.env", "");
    struct plan plan =
        plan_with(WORDS("workspace", "project", "env-file", "project/.env", "report",
                        "project/report.json", "unprotect", "/workspace/.git/hooks"));
    ck_assert(strings_have(&plan.protection.own_files, at("project/.env")));
    ck_assert(strings_have(&plan.protection.own_files, at("project/report.json")));
    ck_assert(strings_have(&plan.protection.planted, at("home/.config/libsandbox")));
    ck_assert_uint_eq(plan.protection.lifted.count, 1);
    ck_assert_str_eq(plan.protection.lifted.items[0], at("project/.git/hooks"));
}

TEST(names_are_resolved_by_the_relay_unless_the_network_is_the_hosts)
{
    set_up();
    struct plan plan = plan_with(WORDS("allow-host", "example.org", "hostname", "box.test"));
    ck_assert_str_eq(mount_on(&plan, GENERATED_FOLDER "/resolv.conf")->text,
                     "nameserver " RESOLVER_ADDRESS "\nsearch .\n");
    expect_contains(mount_on(&plan, GENERATED_FOLDER "/hosts")->text, "127.0.1.1 box.test\n");
    ck_assert(plan.keeper.serves_network);
    ck_assert(!plan_with(WORDS("network", "host")).keeper.serves_network);
}

TEST(init_shares_its_filter_only_where_it_can_work_under_it)
{
    set_up();
    ck_assert(!plan_with(NULL).init.shares_filter);
    use = USE_AS_SESSION;
    ck_assert(plan_with(NULL).init.shares_filter);
    ck_assert(!plan_with(WORDS("preset", "strict")).init.shares_filter);
    ck_assert(!plan_with(WORDS("publish", "18080:80")).init.shares_filter);
}

TEST(a_limit_that_the_host_cannot_hold_exactly_is_reported_or_refused)
{
    set_up();
    struct plan plan = plan_with(WORDS("require", "cgroup"));
    ck_assert(!falls_short(&plan, "limits:") && !falls_short(&plan, "cpu:"));

    placement.lacks_cpu = true;
    plan = plan_with(NULL);
    ck_assert(falls_short(&plan, "cpu: --cpus is not enforced"));
    expect_refusal(WORDS("require", "cgroup"), ENOTSUP, "the cpu controller is not delegated");

    placement = (struct placement){.enforcement = ENFORCE_FALLBACK, .obstacle = "of this test"};
    plan = plan_with(NULL);
    ck_assert(falls_short(&plan, "limits: approximate, because of this test"));
    expect_refusal(WORDS("require", "cgroup"), ENOTSUP, "of this test");
}

TEST(a_tier_refuses_each_option_that_it_lacks_and_sets_its_own_memory)
{
    set_up();
    expect_refusal(WORDS("runtime", "landlock", "hostname", "box"), ENOTSUP,
                   "--runtime landlock cannot honour --hostname");
    expect_refusal(WORDS("runtime", "qemu", "network", "host"), ENOTSUP,
                   "--runtime qemu cannot honour --network");
    for (const struct tier *const *tier = tier_table; *tier; tier++) {
        sbx_policy *policy = sbx_policy_new();
        ck_assert_int_eq(sbx_policy_set(policy, "runtime", (*tier)->runtime, NULL), 0);
        const char *expected = (*tier)->has_own_limits ? "176m" : "512m";
        ck_assert_str_eq(sbx_policy_get(policy, "memory"), expected);
        ck_assert_int_eq(sbx_policy_set(policy, "preset", "build", NULL), 0);
        ck_assert_str_eq(sbx_policy_get(policy, "memory"), "2g");
        sbx_policy_free(policy);
    }
}

/* Fills `words` with some of many, in pairs. */
static void choose_options(const char *words[], size_t pairs)
{
    static const char *const choices[][2] = {{"workspace", "project"},
                                             {"workspace", "project:ro"},
                                             {"workspace", "home"},
                                             {"volume", "./project:/opt/a"},
                                             {"volume", "./home:/opt:ro"},
                                             {"volume", "./project:/opt/a-b"},
                                             {"volume", "./project:/home"},
                                             {"volume", "./project/file:/etc/hosts:ro"},
                                             {"volume", "./project:/bin/in"},
                                             {"tmpfs", "/opt/a/cache"},
                                             {"tmpfs", "/opt"},
                                             {"hide", "**/file"},
                                             {"toolchain", "auto"},
                                             {"ulimit", "nofile=100"},
                                             {"allow-host", "*.example.org"},
                                             {"unprotect", ".git/hooks"}};
    for (size_t i = 0; i < pairs; i++)
        memcpy(&words[2 * i], choices[chance(COUNT(choices))], sizeof choices[0]);
    words[2 * pairs] = NULL;
}

static void expect_mounts_in_order(const struct plan *plan)
{
    each (mount, plan->mounts)
        for (const struct mount *earlier = plan->mounts.items; earlier < mount; earlier++)
            expect(!path_within(earlier->target, mount->target), "%s would cover %s", mount->target,
                   earlier->target);
}

static void expect_to_travel_whole(struct plan *plan)
{
    cleanup_buf struct buf sent = {0};
    cleanup_buf struct buf sent_again = {0};
    struct plan received = {0};
    plan_codec(&(struct codec){.out = &sent}, plan);
    ck_assert_int_eq(codec_decode(plan_codec, &received, sent.data, sent.length, &arena), 0);
    ck_assert_uint_eq(received.mounts.count, plan->mounts.count);
    ck_assert_uint_eq(received.hidden.count, plan->hidden.count);
    ck_assert_uint_eq(received.filter.count, plan->filter.count);
    plan_codec(&(struct codec){.out = &sent_again}, &received);
    ck_assert_uint_eq(sent.length, sent_again.length);
    ck_assert(memcmp(sent.data, sent_again.data, sent.length) == 0);

    struct plan cut = {0};
    ck_assert_int_lt(codec_decode(plan_codec, &cut, sent.data, chance(sent.length), &arena), 0);
}

TEST(any_plan_has_its_mounts_in_order_and_reaches_the_keeper_whole)
{
    set_up();
    plant("project/file", "");
    for (int round = 0; round < 200; round++) {
        const char *words[2 * 6 + 1];
        choose_options(words, chance(7));
        struct plan plan = plan_with(words);
        expect_mounts_in_order(&plan);
        expect_to_travel_whole(&plan);
    }
}
