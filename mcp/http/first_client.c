/* Chooses the first client, and keeps its name beside its changes. */
#include "first_client.h"

#include "../rpc.h"
#include "common/base/file.h"
#include "common/base/path.h"

enum { RECORD_VERSION = 1, RECORD_SIZE_MAX = 4096 };

/* No token has this name. */
#define NOBODY ""

/* NULL unless --changes names a folder, since one that sbx names is never used again. */
static char *record_path(const struct mcp_server *server)
{
    const char *changes = sbx_pool_changes(server->pool);
    if (!changes || !sbx_policy_get(sbx_live_policy(server->name.live), "changes"))
        return NULL;
    return format("%s.client", changes);
}

static const struct token *first_in_file(const struct token *tokens)
{
    const struct token *first = NULL;
    for (const struct token *token = tokens; token; token = token->next)
        if (token->line && (!first || token->line < first->line))
            first = token;
    return first;
}

static bool is_one_unnamed_token(const struct token *tokens)
{
    size_t count = 0;
    for (const struct token *token = tokens; token; token = token->next)
        if (token->line)
            count++;
    return count == 1 && !first_in_file(tokens)->has_given_name;
}

static bool has_own_folder(const struct mcp_server *server, const char *name)
{
    cleanup_free char *folder = format("%s-%s", sbx_pool_changes(server->pool), name);
    return is_folder(folder);
}

/* Leaves *record NULL if there is none. */
static char *read_record(const char *path, json_object **record)
{
    cleanup_buf struct buf text = {0};
    if (file_read(AT_FDCWD, path, &text, RECORD_SIZE_MAX) < 0) {
        if (errno == ENOENT)
            return NULL;
        return format("cannot read %s: %s", path, strerror(errno));
    }
    *record = json_tokener_parse(buf_text(&text));
    bool is_known = json_object_get_int(json_member(*record, "version")) == RECORD_VERSION;
    if (is_known && member_text(*record, "client"))
        return NULL;
    return format("%s is damaged, or from a newer sbx (remove it to give its changes folder to "
                  "the first token)",
                  path);
}

static const char *choose_name(const struct mcp_server *server, const struct token *tokens,
                               json_object *record)
{
    const char *first = first_in_file(tokens)->name;
    const char *recorded = record ? member_text(record, "client") : NOBODY;
    if (has_own_folder(server, first))
        return recorded;
    if (!record)
        return first;
    if (json_object_get_boolean(json_member(record, "only_token")) && is_one_unnamed_token(tokens))
        return first;
    return recorded;
}

char *first_client_add(struct mcp_server *server, const struct token *tokens)
{
    cleanup_json json_object *record = NULL;
    cleanup_free char *path = record_path(server);
    const char *name = first_in_file(tokens)->name;
    if (path) {
        char *problem = read_record(path, &record);
        if (problem)
            return problem;
        name = choose_name(server, tokens, record);
    }
    (void)client_add(server, name);
    return NULL;
}

static int write_record(const char *path, const char *text)
{
    cleanup_arena struct arena arena = {0};
    cleanup_buf struct buf old = {0};
    if (file_read(AT_FDCWD, path, &old, RECORD_SIZE_MAX) == 0 && equal(buf_text(&old), text))
        return 0;
    if (make_folders(path_parent(&arena, path), 0700) < 0)
        return -1;
    return file_replace(AT_FDCWD, path, text, strlen(text), 0600);
}

char *first_client_record(const struct mcp_server *server, const struct token *tokens)
{
    cleanup_free char *path = record_path(server);
    if (!path || !server->clients->is_admitted)
        return NULL;
    bool is_only = is_one_unnamed_token(tokens);
    /* A name has no character that JSON would escape. */
    cleanup_free char *text =
        format("{\"version\": %d, \"client\": \"%s\", \"only_token\": %s}\n", RECORD_VERSION,
               server->clients->name, is_only ? "true" : "false");
    if (write_record(path, text) == 0)
        return NULL;
    /* Version 0.1.0 needed no right to write beside the folder. */
    if (is_only)
        return NULL;
    return format("cannot write %s: %s (give --changes a folder in one that sbx may write)", path,
                  strerror(errno));
}

char *first_client_warning(const struct mcp_server *server)
{
    const struct client *first = server->clients;
    cleanup_free char *path = record_path(server);
    if (first->is_admitted)
        return NULL;
    if (path && !*first->name)
        return format("nobody has %s or the ports of --publish (put a new name first in the token "
                      "file, and restart)",
                      sbx_pool_changes(server->pool));
    if (path)
        return format("%s and the ports of --publish are kept for %s (to give them to the first "
                      "token, remove %s and restart)",
                      sbx_pool_changes(server->pool), first->name, path);
    if (sbx_policy_get(sbx_live_policy(server->name.live), "publish"))
        return format("the ports of --publish are closed until %s is back", first->name);
    return NULL;
}
