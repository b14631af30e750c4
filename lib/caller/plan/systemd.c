/* StartTransientUnit through sd-bus, which is loaded only when a scope is needed. */
#include "caller/plan/systemd.h"

#include "common/base/clock.h"
#include "common/base/dynamic.h"
#include "common/base/random.h"

/* sd-bus's stable ABI, declared here so that building needs none of systemd's files. */
struct bus;
struct bus_error {
    const char *name, *message;
    int owned;
};

struct sd_bus_library {
    int (*create)(struct bus **);
    int (*set_address)(struct bus *, const char *);
    int (*set_timeout)(struct bus *, uint64_t);
    int (*start)(struct bus *);
    int (*call)(struct bus *, const char *destination, const char *path, const char *interface,
                const char *member, struct bus_error *, void *reply, const char *types, ...);
    void (*free_error)(struct bus_error *);
    struct bus *(*close)(struct bus *);
};

static int start_scope(const struct sd_bus_library *sd, struct bus *bus, sbx_error **err)
{
    char token[13] = "", name[64];
    struct bus_error problem = {0};
    (void)random_token(token, sizeof token);
    snprintf(name, sizeof name, SCOPE_PREFIX "%s.scope", token);
    /* By default an out-of-memory kill in a sandbox would stop the scope, and the caller with it.
     * Managers before version 253 lack that behaviour, and refuse the property. */
    int result = -1;
    for (unsigned properties = 4; result < 0 && properties >= 3; properties--) {
        sd->free_error(&problem);
        result =
            properties == 4
                ? sd->call(bus, NULL, "/org/freedesktop/systemd1",
                           "org.freedesktop.systemd1.Manager", "StartTransientUnit", &problem, NULL,
                           "ssa(sv)a(sa(sv))", name, "fail", 4, "PIDs", "au", 1, getpid(),
                           "Delegate", "b", 1, "CollectMode", "s", "inactive-or-failed",
                           "OOMPolicy", "s", "continue", 0)
                : sd->call(bus, NULL, "/org/freedesktop/systemd1",
                           "org.freedesktop.systemd1.Manager", "StartTransientUnit", &problem, NULL,
                           "ssa(sv)a(sa(sv))", name, "fail", 3, "PIDs", "au", 1, getpid(),
                           "Delegate", "b", 1, "CollectMode", "s", "inactive-or-failed", 0);
    }
    if (result < 0)
        error_set(err, -result, "systemd refused a scope: %s",
                  problem.message ? problem.message : "no answer");
    sd->free_error(&problem);
    return result < 0 ? -1 : 0;
}

int systemd_request_scope(sbx_error **err)
{
    /* The manager's own socket needs neither a session bus nor any variable. */
    char address[80] = "unix:path=/run/systemd/private";
    if (geteuid() != 0)
        snprintf(address, sizeof address, "unix:path=/run/user/%u/systemd/private", geteuid());
    if (access(strchr(address, '/'), F_OK) < 0)
        return fail(err, ENOENT, "no systemd manager runs for this user");

    struct sd_bus_library sd;
    struct bus *bus = NULL;
    if (dynamic_load("libsystemd.so.0",
                     WORDS("sd_bus_new", "sd_bus_set_address", "sd_bus_set_method_call_timeout",
                           "sd_bus_start", "sd_bus_call_method", "sd_bus_error_free",
                           "sd_bus_close_unref"),
                     &sd, err) < 0)
        return -1;
    int result =
        sd.create(&bus) < 0 || sd.set_address(bus, address) < 0 ||
                sd.set_timeout(bus, 10 * SECOND) < 0 || sd.start(bus) < 0
            ? fail(err, ECONNREFUSED, "systemd does not answer at %s", strchr(address, '/'))
            : start_scope(&sd, bus, err);
    sd.close(bus);
    return result;
}
