/* Names the revisions of MCP. */
#include "revision.h"

static const char *const revisions[] = {"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25",
                                        "2026-07-28"};

int revision_find(const char *name)
{
    for (size_t i = 0; i < COUNT(revisions); i++)
        if (equal(revisions[i], name))
            return (int)i;
    return -1;
}

const char *revision_name(enum revision revision)
{
    return revisions[revision];
}

void put_revisions(json_object *object, const char *key)
{
    json_object *list = put_list(object, key);
    for (size_t i = COUNT(revisions); i > 0; i--)
        put_text(list, NULL, revisions[i - 1]);
}

void put_identity(json_object *object, const char *key, enum revision revision)
{
    json_object *identity = put_object(object, key);
    put_text(identity, "name", "safe-shell-sandbox");
    put_text(identity, "version", sbx_version());
    if (revision >= REV_2025_06_18)
        put_text(identity, "title", "Safe shell");
}

json_object *revision_unsupported(json_object *id, const char *version)
{
    json_object *data = must(json_object_new_object());
    put_revisions(data, "supported");
    cleanup_free char *requested = format("%.100s", version);
    put_text(data, "requested", requested);
    return rpc_error(id, RPC_UNSUPPORTED_VERSION, "Unsupported protocol version", data);
}
