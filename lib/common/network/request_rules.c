/* Judges a request by the rules for its host. */
#include "common/network/request_rules.h"

#include "common/network/request_path.h"

#define FETCH "/git-upload-pack"
#define PUSH "/git-receive-pack"
#define REFS_FOR_FETCH "/info/refs?service=git-upload-pack"
#define REFS_FOR_PUSH "/info/refs?service=git-receive-pack"

static bool applies(const struct request_rule *rule, const struct request_facts *request)
{
    if (rule->needs_tls && !request->over_tls)
        return false;
    return rule_matches(&rule->host, &request->far);
}

static bool is_post_to(const struct request_facts *request, const char *service)
{
    if (!equal(request->method, "POST") || strchr(request->target, '?'))
        return false;
    return ends_with(request->target, service);
}

static bool is_fetch(const struct request_facts *request)
{
    return is_post_to(request, FETCH) &&
           equal(request->content_type, "application/x-git-upload-pack-request");
}

static bool only_reads(const struct request_facts *request)
{
    if (request->is_upgrade)
        return false;
    if (index_of(WORDS("GET", "HEAD", "OPTIONS"), request->method) >= 0)
        return !request->has_body;
    return is_fetch(request);
}

static bool is_listed(const struct request_rule *rule, const struct request_facts *request)
{
    cleanup_arena struct arena arena = {0};
    const char *compared = request->target;
    if (!strchr(rule->path, '?'))
        compared = arena_slice(&arena, compared, strcspn(compared, "?"));
    const char *method = arena_printf(&arena, ",%s,", request->method);
    return !arena.failed && strstr(rule->methods, method) && pattern_matches(rule->path, compared);
}

/* Whether the target is the rule's repository, with or without ".git", and then `service`. */
static bool is_for_repository(const struct request_rule *rule, const char *target,
                              const char *service)
{
    cleanup_arena struct arena arena = {0};
    if (!ends_with(target, service))
        return false;
    const char *path = arena_slice(&arena, target, strlen(target) - strlen(service));
    if (ends_with(path, ".git"))
        path = arena_slice(&arena, path, strlen(path) - strlen(".git"));
    return !arena.failed && !strchr(path, '?') && pattern_matches(rule->path, path);
}

static bool is_push_to(const struct request_rule *rule, const struct request_facts *request)
{
    return rule->kind == REQUESTS_PUSH && is_post_to(request, PUSH) &&
           is_for_repository(rule, request->target, PUSH);
}

/* A push starts by reading the refs, and a branch starts as a clone. */
static bool reads_repository(const struct request_rule *rule, const struct request_facts *request)
{
    for (const char *const *service = WORDS(REFS_FOR_PUSH, REFS_FOR_FETCH, FETCH); *service;
         service++)
        if (is_for_repository(rule, request->target, *service))
            return only_reads(request);
    return false;
}

static bool allows(const struct request_rule *rule, const struct request_facts *request)
{
    if (rule->kind == REQUESTS_READ)
        return only_reads(request);
    if (rule->kind == REQUESTS_LISTED)
        return is_listed(rule, request);
    return reads_repository(rule, request);
}

/* GitLab's API names a project as group%2Fproject, and its user then writes that in the rule. */
static bool is_plain_for(const struct request_rule *rule, const char *target)
{
    return request_path_is_plain(target, rule->path && strcasestr(rule->path, "%2f"));
}

bool request_rules_name(const request_rules *rules, const struct far_end *far)
{
    each (rule, *rules)
        if (rule_names_host(&rule->host, far))
            return true;
    return false;
}

enum request_verdict request_rules_judge(const request_rules *rules,
                                         const struct request_facts *request)
{
    bool may_push = false;
    each (rule, *rules) {
        if (!applies(rule, request) || !is_plain_for(rule, request->target))
            continue;
        if (allows(rule, request))
            return REQUEST_ALLOWED;
        if (is_push_to(rule, request))
            may_push = true;
    }
    if (may_push)
        return REQUEST_NEEDS_REFS;
    /* A rule that spells an encoded slash out would allow it. */
    if (!request_path_is_plain(request->target, true))
        return REQUEST_PATH_AMBIGUOUS;
    if (is_fetch(request) || ends_with(request->target, REFS_FOR_FETCH))
        return REQUEST_FETCH_NOT_LISTED;
    if (is_post_to(request, PUSH) || ends_with(request->target, REFS_FOR_PUSH))
        return REQUEST_PUSH_NOT_LISTED;
    return REQUEST_NOT_LISTED;
}

bool request_rules_allow_ref(const request_rules *rules, const struct request_facts *request,
                             const char *ref)
{
    each (rule, *rules)
        if (applies(rule, request) && is_push_to(rule, request) && pattern_matches(rule->refs, ref))
            return true;
    return false;
}
