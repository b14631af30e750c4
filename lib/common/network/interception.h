/* What the relay needs to read the requests to some hosts. The keeper passes it on unread. */
#pragma once

#include "common/network/proxy.h"
#include "common/network/request_rules.h"

enum { SECRETS_MAX = 32 };

struct secret {
    const char *name;
    const char *file; /* Where the value comes from, or NULL for the variable. */
    host_rules hosts;
    const char *value, *placeholder; /* Of the same length. NULL until the policy is resolved. */
};

typedef VEC(struct secret) secret_list;

struct interception {
    secret_list secrets;
    request_rules rules;
    const char *roots;       /* The caller's, in PEM. Servers are verified against these. */
    const char *other_roots; /* An image's own, which only its programs go on trusting. */
};

/* The contents of the file that comes with RELAY_SETUP. */
struct relay_settings {
    struct proxy proxy;
    struct interception interception;
};

/* What the relay writes for the sandbox: the roots, and its own authority. */
struct trust_files {
    const char *pem;
    const char *java; /* A key store. */
    size_t java_size;
};

codec_function relay_settings_codec, trust_files_codec;

static inline bool interception_is_needed(const struct interception *interception)
{
    return interception->secrets.count || interception->rules.count;
}

bool secret_is_for(const struct secret *secret, const struct far_end *far);
bool secrets_are_for(const secret_list *secrets, const struct far_end *far);
