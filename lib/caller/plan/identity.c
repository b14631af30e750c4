/* Who the command is, inside and on the host. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/base/path.h"
#include "common/base/units.h"
#include "common/base/user.h"
#include "common/host/spare_ids.h"

#define ID_MAX (UINT32_MAX - 1)
#define UID_FOR_NESTING "1000"

/* Translates an id through the text of a uid_map. Returns false if it is not mapped. */
static bool translate_id(char *map, uint64_t id, uint64_t *outside)
{
    for (;;) {
        uint64_t first = strtoull(map, &map, 10);
        uint64_t first_outside = strtoull(map, &map, 10);
        uint64_t count = strtoull(map, &map, 10);
        if (count == 0)
            return false;
        if (id >= first && id - first < count) {
            *outside = first_outside + (id - first);
            return true;
        }
    }
}

/* Root's commands run as a uid that no account has, so that they own nothing on the host. */
static int choose_host_identity(const struct settings *settings, struct identity *identity,
                                sbx_error **err)
{
    if (geteuid() != 0 || settings->host_root)
        return 0;
    char map[4096];
    if (file_read_short(AT_FDCWD, "/proc/self/uid_map", map, sizeof map) < 0)
        strcpy(map, "0 0 4294967295");
    /* Root of a rootless container is an ordinary user already. */
    uint64_t outside = 0;
    if (translate_id(map, 0, &outside) && outside != 0)
        return 0;
    uint32_t id = SPARE_IDS + (uint32_t)getpid();
    if (!translate_id(map, id, &outside))
        id = NOBODY;
    if (!translate_id(map, id, &outside))
        return fail(err, EPERM,
                    "there is no unprivileged uid to run the command as (--host-root "
                    "keeps uid 0)");
    identity->host_uid = id;
    identity->host_gid = id;
    identity->remapped = true;
    return 0;
}

/* Looks `word` up as a number or a name. A number needs no account, and then `fields` is empty. */
static int find_account(const struct resolved_policy *resolved, const char *path, const char *word,
                        uint32_t *id, strings *fields, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    cleanup_buf struct buf table = {0};
    (void)root_read(text_or(resolved->root, "/"), path, &table);
    uint64_t number;
    if (parse_count(word, ID_MAX, &number)) {
        *fields = account_find(arena, buf_text(&table), COLUMN_ID, word);
    } else {
        *fields = account_find(arena, buf_text(&table), COLUMN_NAME, word);
        if (!fields->count || !parse_count(fields->items[COLUMN_ID], ID_MAX, &number))
            return fail(err, EINVAL, "'%s' is not in %s (give --user a number)", word, path);
    }
    *id = (uint32_t)number;
    return 0;
}

/* A user with no account gets the group of the same number. */
static gid_t primary_group(const strings *account, uid_t uid)
{
    uint64_t gid;
    if (account->count && parse_count(account->items[COLUMN_GROUP], ID_MAX, &gid))
        return (gid_t)gid;
    return uid;
}

static const char *name_inside(const strings *account, uid_t uid)
{
    if (account->count)
        return account->items[COLUMN_NAME];
    if (uid == 0)
        return "root";
    return "sandbox";
}

int resolve_identity(struct resolved_policy *resolved, sbx_error **err)
{
    struct arena *arena = resolved->settings.arena;
    struct identity *identity = &resolved->identity;
    *identity = (struct identity){
        .uid = geteuid(), .host_uid = geteuid(), .gid = getegid(), .host_gid = getegid()};

    /* USER or USER:GROUP. */
    const char *asked = text_or(resolved->settings.user, resolved->image.user);
    /* The kernel lets only a process with a capability map uid 0 into a nested namespace. */
    if (!asked && geteuid() == 0 && resolved->settings.allows_nesting)
        asked = UID_FOR_NESTING;
    /* Package managers refuse to work for anybody else. */
    if (!asked && resolved->settings.writable_root && !resolved->settings.allows_nesting)
        asked = "0";
    const char *own = arena_printf(arena, "%u", geteuid());
    strings words = strings_split(arena, text_or(asked, own), ':');
    if (!words.count)
        return fail_memory(err);
    strings user;
    if (find_account(resolved, "/etc/passwd", words.items[0], &identity->uid, &user, err) < 0)
        return -1;
    if (words.count > 1) {
        strings group;
        if (find_account(resolved, "/etc/group", words.items[1], &identity->gid, &group, err) < 0)
            return -1;
    } else if (asked) {
        identity->gid = primary_group(&user, identity->uid);
    }
    identity->program = path_link(arena, AT_FDCWD, "/proc/self/exe");
    resolved->user_name = name_inside(&user, identity->uid);
    return choose_host_identity(&resolved->settings, identity, err);
}
