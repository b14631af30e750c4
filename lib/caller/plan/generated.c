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

static const char *read_text(struct planner *planner, const char *root, const char *path)
{
    cleanup_buf struct buf text = {0};
    if (root)
        (void)root_read(root, path, &text);
    return arena_copy(planner->arena, buf_text(&text));
}

/* Our line comes first, so that it decides where the home is. Another root keeps its accounts. */
static void add_accounts(struct planner *planner)
{
    struct arena *arena = planner->arena;
    const struct identity *identity = &planner->plan->identity;
    const char *root = planner->resolved->root, *name = planner->resolved->user_name;
    const char *users = root ? read_text(planner, root, "/etc/passwd")
                             : "root:x:0:0:root:/root:/bin/sh\n"
                               "nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n";
    const char *groups =
        root ? read_text(planner, root, "/etc/group") : "root:x:0:\nnogroup:x:65534:\n";
    strings group = account_find(arena, read_text(planner, root ? root : "/", "/etc/group"), 2,
                                 arena_printf(arena, "%u", identity->gid));
    const char *home = strpbrk(planner->plan->home, ":\n") ? "/" : planner->plan->home;
    add_file(planner, "/etc/passwd",
             arena_printf(arena, "%s:x:%u:%u:%s:%s:/bin/sh\n%s", name, identity->uid, identity->gid,
                          name, home, users));
    add_file(planner, "/etc/group",
             arena_printf(arena, "%s:x:%u:\n%s", group.count ? group.items[0] : name, identity->gid,
                          groups));
}

static void add_name_service(struct planner *planner)
{
    const struct plan *plan = planner->plan;
    const char *host = plan->host_network ? "/" : NULL;
    add_file(planner, "/etc/hostname", arena_printf(planner->arena, "%s\n", plan->hostname));
    add_file(planner, "/etc/hosts",
             arena_printf(planner->arena,
                          "127.0.0.1 localhost\n::1 localhost ip6-localhost\n127.0.1.1 %s\n%s",
                          plan->hostname, read_text(planner, host, "/etc/hosts")));
    /* Without a search list, resolvers would append the host name's own domain. */
    const char *stub = strchr(plan->hostname, '.') ? "nameserver " RESOLVER_ADDRESS "\nsearch .\n"
                                                   : "nameserver " RESOLVER_ADDRESS "\n";
    add_file(planner, "/etc/resolv.conf",
             host ? read_text(planner, host, "/etc/resolv.conf") : stub);
    add_file(planner, "/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
}

void plan_generated_files(struct planner *planner)
{
    static const char *const facts[] = {"/sys/devices/system/cpu/possible",
                                        "/sys/devices/system/cpu/present"};
    char text[256];
    add_accounts(planner);
    add_name_service(planner);
    for (size_t i = 0; i < COUNT(facts); i++)
        if (file_read_short(AT_FDCWD, facts[i], text, sizeof text) == 0)
            add_file(planner, facts[i], arena_copy(planner->arena, text));
}
