/* Parses the options that make rules on requests. */
#include "common/data/data.h"
#include "common/network/request_path.h"
#include "common/network/request_rules.h"

enum { SSH_PORT = 22 };

static void rule_codec(struct codec *codec, void *structure)
{
    struct request_rule *rule = structure;
    codec_value(codec, rule->kind);
    host_rule_codec(codec, &rule->host);
    codec_value(codec, rule->needs_tls);
    codec_text(codec, &rule->methods);
    codec_text(codec, &rule->path);
    codec_text(codec, &rule->refs);
}

void request_rules_codec(struct codec *codec, void *structure)
{
    request_rules *rules = structure;
    codec_vec(codec, *rules, rule_codec);
}

/* A set's line "@NAME:ro METHODS URL" names requests that change nothing, though they are no GET.
 */
static int add_reads_of_set(struct arena *arena, request_rules *rules, const char *set,
                            sbx_error **err)
{
    const char *start = arena_printf(arena, "%s:ro ", set);
    each_line (line, arena, data_host_sets)
        if (after(line, start) && request_rules_add_http(arena, rules, after(line, start), err) < 0)
            return -1;
    return 0;
}

int request_rules_add_read(struct arena *arena, request_rules *rules, const char *hosts,
                           sbx_error **err)
{
    host_rules members = {0};
    bool is_set = *hosts == '@';
    if (rules_add(arena, &members, hosts, err) < 0)
        return -1;
    each (member, members)
        if (!is_set || member->port != SSH_PORT)
            *vec_push(arena, rules) = (struct request_rule){.kind = REQUESTS_READ, .host = *member};
    if (is_set)
        return add_reads_of_set(arena, rules, hosts, err);
    return 0;
}

/* Takes "HOST[:PORT]" off the start of `place`, and leaves the rest as the rule's path. */
static int parse_place(struct arena *arena, const char *place, struct request_rule *rule,
                       sbx_error **err)
{
    host_rules hosts = {0};
    size_t length = strcspn(place, "/");
    const char *host = arena_slice(arena, place, length);
    if (strchr(host, '@'))
        return fail(err, EINVAL, "give one host, with no login or set");
    if (rules_add(arena, &hosts, host, err) < 0)
        return -1;
    if (arena->failed)
        return fail_memory(err);
    rule->host = hosts.items[0];
    if (!rule->host.port)
        rule->host.port = rule->needs_tls ? HTTPS_PORT : HTTP_PORT;
    rule->path = arena_copy(arena, place + length);
    if (!*rule->path)
        return fail(err, EINVAL,
                    "the host must be followed by a path, where * stands for any text");
    if (!request_path_is_plain(rule->path, true))
        return fail(err, EINVAL,
                    "no request could match, because servers read such a path in "
                    "more than one way (drop //, dots, ; and blanks)");
    return 0;
}

static bool is_list_of_methods(const char *list)
{
    return list[strspn(list, ",ABCDEFGHIJKLMNOPQRSTUVWXYZ-")] == '\0' && !strstr(list, ",,");
}

int request_rules_add_http(struct arena *arena, request_rules *rules, const char *text,
                           sbx_error **err)
{
    int length = (int)strcspn(text, " ");
    const char *url = text + length + strspn(text + length, " ");
    struct request_rule rule = {.kind = REQUESTS_LISTED,
                                .needs_tls = after(url, "https://") != NULL,
                                .methods = arena_printf(arena, ",%.*s,", length, text)};
    const char *place = after(url, rule.needs_tls ? "https://" : "http://");
    if (!place || !is_list_of_methods(rule.methods))
        return fail(err, EINVAL,
                    "expected methods in capitals and a URL, as in "
                    "'GET,POST https://api.example.org/v1/*'");
    if (parse_place(arena, place, &rule, err) < 0)
        return -1;
    *vec_push(arena, rules) = rule;
    return 0;
}

int request_rules_add_push(struct arena *arena, request_rules *rules, const char *text,
                           sbx_error **err)
{
    struct request_rule rule = {.kind = REQUESTS_PUSH, .needs_tls = true};
    text = text_or(after(text, "https://"), text);
    const char *slash = strchr(text, '/');
    const char *colon = strrchr(text, ':');
    if (!slash || !colon || colon < slash || !colon[1] || strpbrk(colon, " ?[\\"))
        return fail(err, EINVAL,
                    "expected a repository and its refs, as in "
                    "'github.com/you/project:agent/*'");
    if (parse_place(arena, arena_slice(arena, text, (size_t)(colon - text)), &rule, err) < 0)
        return -1;
    if (ends_with(rule.path, "/"))
        rule.path = arena_slice(arena, rule.path, strlen(rule.path) - 1);
    if (ends_with(rule.path, ".git"))
        rule.path = arena_slice(arena, rule.path, strlen(rule.path) - strlen(".git"));
    rule.refs =
        arena_printf(arena, "%s%s", after(colon + 1, "refs/") ? "" : "refs/heads/", colon + 1);
    *vec_push(arena, rules) = rule;
    return 0;
}
