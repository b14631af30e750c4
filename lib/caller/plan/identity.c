/* Who the command is, inside and on the host. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/units.h"
#include "common/base/user.h"
#include "common/host/spare_ids.h"

#define ID_MAX (UINT32_MAX - 1)

/* Translates an id through the caller's uid_map; false if it is not mapped. */
static bool maps(const char *map, uint64_t id, uint64_t *outside)
{
    for (char *at = (char *)map;;) {
        uint64_t first = strtoull(at, &at, 10), lower = strtoull(at, &at, 10);
        uint64_t count = strtoull(at, &at, 10);
        *outside = lower + id - first;
        if (count == 0 || id - first < count)
            return count > 0;
    }
}

static int choose_host_identity(const struct settings *settings, struct identity *identity,
                                sbx_error **err)
{
    char map[4096];
    uint64_t outside = 0;
    if (geteuid() != 0 || settings->host_root)
        return 0;
    if (file_read_short(AT_FDCWD, "/proc/self/uid_map", map, sizeof map) < 0)
        strcpy(map, "0 0 4294967295");
    /* Root of a rootless container is an ordinary user already. */
    if (maps(map, 0, &outside) && outside != 0)
        return 0;
    uint32_t id = SPARE_IDS + (uint32_t)getpid();
    if (!maps(map, id, &outside))
        id = NOBODY;
    if (!maps(map, id, &outside))
        return fail(err, EPERM,
                    "there is no unprivileged uid to run the command as (--host-root "
                    "keeps uid 0)");
    identity->host_uid = identity->host_gid = id;
    identity->remapped = true;
    return 0;
}

static int read_table(const struct resolved_policy *resolved, const char *path, struct buf *table)
{
    return root_read(resolved->root ? resolved->root : "/", path, table);
}

/* Looks `word` up as a number or a name. Returns the account's fields, if it has any. */
static int find_account(const struct resolved_policy *resolved, const char *path, const char *word,
                        uint32_t *id, strings *fields, sbx_error **err)
{
    cleanup_buf struct buf table = {0};
    uint64_t number;
    bool numeric = parse_count(word, ID_MAX, &number);
    (void)read_table(resolved, path, &table);
    *fields = account_find(resolved->settings.arena, buf_text(&table), numeric ? 2 : 0, word);
    if (!numeric && (!fields->count || !parse_count(fields->items[2], ID_MAX, &number)))
        return fail(err, EINVAL, "'%s' is not in %s (give --user a number)", word, path);
    *id = (uint32_t)number;
    return 0;
}

int resolve_identity(struct resolved_policy *resolved, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    struct identity *identity = &resolved->identity;
    const char *asked = resolved->settings.user ? resolved->settings.user : resolved->image.user;
    *identity = (struct identity){geteuid(), geteuid(), getegid(), getegid(), false};
    strings words = strings_split(arena, asked ? asked : arena_printf(arena, "%u", geteuid()), ':');
    strings user, group;
    uint64_t gid;
    if (!words.count)
        return fail_memory(err);
    if (find_account(resolved, "/etc/passwd", words.items[0], &identity->uid, &user, err) < 0)
        return -1;
    if (words.count > 1) {
        if (find_account(resolved, "/etc/group", words.items[1], &identity->gid, &group, err) < 0)
            return -1;
    } else if (asked) {
        identity->gid =
            user.count && parse_count(user.items[3], ID_MAX, &gid) ? (gid_t)gid : identity->uid;
    }
    resolved->user_name = user.count ? user.items[0] : identity->uid ? "sandbox" : "root";
    return choose_host_identity(&resolved->settings, identity, err);
}
