/* The rules on HTTP requests: HOST:ro, --allow-http and --allow-push. Pure functions. */
#pragma once

#include "common/network/host_rules.h"

enum request_rule_kind { REQUESTS_READ, REQUESTS_LISTED, REQUESTS_PUSH };

struct request_rule {
    enum request_rule_kind kind;
    struct host_rule host;
    bool needs_tls;
    const char *methods; /* For REQUESTS_LISTED, as in ",GET,POST,". */
    const char *path;    /* A pattern. For a push it is the repository's, without ".git". */
    const char *refs;    /* A pattern, for a push. */
};

typedef VEC(struct request_rule) request_rules;

/* What the rules see of a request. */
struct request_facts {
    struct far_end far;
    const char *method, *target;
    const char *content_type; /* Or NULL. */
    bool over_tls, has_body, is_upgrade;
};

enum request_verdict {
    REQUEST_ALLOWED,
    REQUEST_NEEDS_REFS, /* A push, which is allowed if request_rules_allow_ref holds for each ref.
                         */
    REQUEST_NOT_LISTED,
    REQUEST_FETCH_NOT_LISTED,
    REQUEST_PUSH_NOT_LISTED,
    REQUEST_PATH_AMBIGUOUS,
    /* The relay finds the rest itself. */
    REQUEST_MALFORMED,
    REQUEST_OVERRIDES,
    REQUEST_REF_NOT_LISTED,
    REQUEST_DELETES_REF,
    REQUEST_PUSH_UNREADABLE,
    REQUEST_VERDICTS
};

codec_function request_rules_codec;

/* Each takes an option's value. `hosts` is that of --allow-host, without its ":ro". */
int request_rules_add_read(struct arena *arena, request_rules *rules, const char *hosts,
                           sbx_error **err);
int request_rules_add_http(struct arena *arena, request_rules *rules, const char *text,
                           sbx_error **err);
int request_rules_add_push(struct arena *arena, request_rules *rules, const char *text,
                           sbx_error **err);

/* Whether any rule is about this host, so that only requests which a rule allows may reach it. */
bool request_rules_name(const request_rules *rules, const struct far_end *far);
enum request_verdict request_rules_judge(const request_rules *rules,
                                         const struct request_facts *request);
bool request_rules_allow_ref(const request_rules *rules, const struct request_facts *request,
                             const char *ref);
