/* The small files of /etc and /sys that are written for each sandbox. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/user.h"

/* A file that the operator mounted, or one in a folder that they did, takes precedence. */
static void add_file(struct planner *planner, const char *target, const char *text)
{
    if (!plan_mount_at(planner->plan, target))
        add_mount(planner, (struct mount){.kind = MOUNT_FILE, .target = target, .text = text});
}

/* A file that cannot be read counts as empty. */
static const char *read_text(struct planner *planner, const char *root, const char *path)
{
    cleanup_buf struct buf text = {0};
    (void)root_read(root, path, &text);
    return arena_copy(planner->arena, buf_text(&text));
}

/* The command's line comes first, so that it decides the home. Another root keeps its accounts. */
static void add_users(struct planner *planner)
{
    const struct identity *identity = &planner->plan->identity;
    const char *root = planner->resolved->root;
    const char *name = planner->resolved->user_name;
    const char *others = "root:x:0:0:root:/root:/bin/sh\n"
                         "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n";
    if (root)
        others = read_text(planner, root, "/etc/passwd");
    const char *home = planner->plan->home;
    /* The format has no way to escape these. */
    if (strpbrk(home, ":\n"))
        home = "/";
    add_file(planner, "/etc/passwd",
             arena_printf(planner->arena, "%s:x:%u:%u:%s:%s:/bin/sh\n%s", name, identity->uid,
                          identity->gid, name, home, others));
}

static void add_groups(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const char *root = planner->resolved->root;
    const char *known = read_text(planner, text_or(root, "/"), "/etc/group");
    const char *gid = arena_printf(arena, "%u", planner->plan->identity.gid);
    strings account = account_find(arena, known, COLUMN_ID, gid);
    const char *name = planner->resolved->user_name;
    if (account.count)
        name = account.items[COLUMN_NAME];
    const char *others = "root:x:0:\nnogroup:x:65534:\n";
    if (root)
        others = known;
    add_file(planner, "/etc/group", arena_printf(arena, "%s:x:%s:\n%s", name, gid, others));
}

static void add_hosts(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    const char *others = "";
    if (plan->host_network)
        others = read_text(planner, "/", "/etc/hosts");
    add_file(planner, "/etc/hostname", arena_printf(planner->arena, "%s\n", plan->hostname));
    add_file(planner, "/etc/hosts",
             arena_printf(planner->arena,
                          "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 %s\n%s",
                          plan->hostname, others));
}

static const char *resolver_settings(struct planner *planner)
{
    if (planner->plan->host_network)
        return read_text(planner, "/", "/etc/resolv.conf");
    /* Without a search list, resolvers would append the host name's own domain. */
    if (strchr(planner->plan->hostname, '.'))
        return "nameserver " RESOLVER_ADDRESS "\nsearch .\n";
    return "nameserver " RESOLVER_ADDRESS "\n";
}

/* The topology is true only for a sandbox that has every CPU. */
static void add_cpus(struct planner *planner)
{
    static const char folder[] = "/sys/devices/system/cpu";
    unsigned visible = planner->plan->visible_cpus;
    char text[256];
    bool has_all = visible == 0 || visible >= sysconf(_SC_NPROCESSORS_ONLN);
    if (has_all && !planner->tier->has_own_kernel && !plan_mount_at(planner->plan, folder)) {
        add_mount(planner, (struct mount){.kind = MOUNT_BIND,
                                          .flags = MOUNT_IS_FOLDER | MOUNT_NOEXEC | MOUNT_OPTIONAL,
                                          .source = folder,
                                          .target = folder});
        return;
    }
    for (const char *const *name = WORDS("possible", "present"); *name; name++) {
        const char *path = path_join(planner->arena, folder, *name);
        if (file_read_short(AT_FDCWD, path, text, sizeof text) == 0)
            add_file(planner, path, arena_copy(planner->arena, text));
    }
}

void plan_generated_files(struct planner *planner)
{
    add_users(planner);
    add_groups(planner);
    add_hosts(planner);
    add_file(planner, "/etc/resolv.conf", resolver_settings(planner));
    add_file(planner, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
    add_cpus(planner);
}
