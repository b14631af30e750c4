/* Finds the roots that the caller trusts, and has programs inside trust the relay beside those. */
#include "caller/plan/steps.h"
#include "common/base/file.h"
#include "common/plan/environment.h"
#include "config.h"

#define DEBIAN_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define BUNDLE GENERATED_FOLDER "/ca-certificates.crt"
#define JAVA_STORE GENERATED_FOLDER "/cacerts"

static const char *const system_bundles[] = {DEBIAN_BUNDLE, "/etc/pki/tls/certs/ca-bundle.crt",
                                             "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem", NULL};
/* Each names a bundle. The first replaces the system's for nearly every program. */
static const char *const trust_variables[] = {"SSL_CERT_FILE",
                                              "CURL_CA_BUNDLE",
                                              "REQUESTS_CA_BUNDLE",
                                              "PIP_CERT",
                                              "GIT_SSL_CAINFO",
                                              "CARGO_HTTP_CAINFO",
                                              "AWS_CA_BUNDLE",
                                              "DENO_CERT",
                                              "NIX_SSL_CERT_FILE",
                                              "NODE_EXTRA_CA_CERTS",
                                              NULL};

/* Only certificates are taken, since such a file may also hold a key. Returns whether it was read.
 */
static bool add_certificates(const char *root, const char *path, const char *known, struct buf *out)
{
    static const char begin[] = "-----BEGIN CERTIFICATE-----";
    static const char end[] = "-----END CERTIFICATE-----";
    cleanup_buf struct buf text = {0};
    bool is_first = !out->length && !*known;
    if (!path || root_read(root, path, &text) < 0)
        return false;
    for (const char *at = strstr(buf_text(&text), begin); at && strstr(at, end);
         at = strstr(at + 1, begin)) {
        size_t length = (size_t)(strstr(at, end) - at) + strlen(end);
        bool is_known = !is_first && (memmem(known, strlen(known), at, length) ||
                                      memmem(buf_text(out), out->length, at, length));
        if (!is_known)
            buf_printf(out, "%.*s\n", (int)length, at);
    }
    return true;
}

static void add_system_bundle(const char *root, const char *known, struct buf *out)
{
    for (const char *const *path = system_bundles; *path; path++)
        if (add_certificates(root, *path, known, out))
            return;
}

int resolve_roots(struct resolved_policy *resolved, sbx_error **err)
{
    struct interception *interception = &resolved->settings.interception;
    cleanup_buf struct buf roots = {0};
    cleanup_buf struct buf others = {0};
    if (!interception_is_needed(interception))
        return 0;
    if (!SBX_HAVE_INTERCEPTION)
        return fail(err, ENOTSUP,
                    "--secret, --allow-http, --allow-push and :ro need a build with GnuTLS and "
                    "http-parser (-Dsecrets=enabled)");
    if (!add_certificates("/", secure_getenv(trust_variables[0]), "", &roots))
        add_system_bundle("/", "", &roots);
    for (const char *const *name = trust_variables + 1; *name; name++)
        (void)add_certificates("/", secure_getenv(*name), "", &roots);
    add_system_bundle(text_or(resolved->root, "/"), buf_text(&roots), &others);
    if (roots.failed || others.failed)
        return fail_memory(err);
    interception->roots = arena_copy(resolved->settings.arena, buf_text(&roots));
    interception->other_roots = arena_copy(resolved->settings.arena, buf_text(&others));
    return 0;
}

static void add_trust_file(struct planner *planner, const char *target, enum mount_origin origin)
{
    if (!plan_mount_at(planner->plan, target))
        add_mount(planner, (struct mount){
                               .kind = MOUNT_FILE, .target = target, .text = "", .origin = origin});
}

/* Programs with GnuTLS, such as apt and wget, heed no variable. */
void plan_trust_files(struct planner *planner)
{
    if (!planner->plan->reads_requests)
        return;
    add_trust_file(planner, BUNDLE, ORIGIN_TRUST_PEM);
    add_trust_file(planner, DEBIAN_BUNDLE, ORIGIN_TRUST_PEM);
    add_trust_file(planner, JAVA_STORE, ORIGIN_TRUST_JAVA);
}

/* A bare `-e SSL_CERT_FILE` asks for the caller's roots, which the bundle has. */
void plan_trust_variables(struct planner *planner)
{
    const strings *environment = &planner->plan->environment;
    if (!planner->plan->reads_requests)
        return;
    for (const char *const *name = trust_variables; *name; name++) {
        const char *given = environment_get(&planner->resolved->variables, *name);
        if (!given || equal(given, secure_getenv(*name)))
            set_in_environment(planner, *name, BUNDLE);
    }
    /* Each JDK has a store of its own, and only this variable reaches them all. */
    const char *earlier = environment_get(environment, "JAVA_TOOL_OPTIONS");
    set_in_environment(planner, "JAVA_TOOL_OPTIONS",
                       arena_printf(planner->arena, "-Djavax.net.ssl.trustStore=" JAVA_STORE "%s%s",
                                    earlier ? " " : "", text_or(earlier, "")));
    each (secret, planner->settings->interception.secrets)
        set_in_environment(planner, secret->name, secret->placeholder);
}
