/* The allow-list of destinations. Pure functions. */
#pragma once

#include "common/base/codec.h"
#include "common/base/error.h"
#include "common/network/address.h"

enum { HTTP_PORT = 80, HTTPS_PORT = 443 };

enum rule_kind { RULE_NAME, RULE_SUFFIX, RULE_RANGE, RULE_LOCALHOST };

struct host_rule {
    enum rule_kind kind;
    const char *name; /* In lower case, without "*" or a trailing dot. */
    struct address address;
    unsigned prefix; /* In bits of the 128. */
    uint16_t port;   /* 0 stands for 80 and 443. */
};

typedef VEC(struct host_rule) host_rules;

/* Where a connection leads. Without a name it is the endpoint's address, which may be local. */
struct far_end {
    const char *name;
    struct endpoint endpoint;
};

codec_function host_rule_codec, host_rules_codec;

/* HOST:PORT of an http or https URL, as --allow-host takes it. NULL if it is bad, or has a login.
 */
const char *url_host(struct arena *arena, const char *url);
/* Adds one value of --allow-host, which may be a named set. */
int rules_add(struct arena *arena, host_rules *rules, const char *text, sbx_error **err);
bool rule_matches(const struct host_rule *rule, const struct far_end *far);
/* The next two pass over ports, except that each of localhost's counts as a host of its own. */
bool rule_names_host(const struct host_rule *rule, const struct far_end *far);
bool rules_overlap(const struct host_rule *a, const struct host_rule *b);
/* A `port` of 0 asks about any port. */
bool rules_allow_name(const host_rules *rules, const char *name, uint16_t port);
/* Whether the operator wrote this very name, and not only a suffix of it. */
bool rules_list_name(const host_rules *rules, const char *name);
bool rules_allow_address(const host_rules *rules, const struct endpoint *endpoint);
/* Whether the operator listed this address itself, on any port. */
bool rules_list_address(const host_rules *rules, const struct address *address);
bool rules_allow_localhost(const host_rules *rules, uint16_t port);
