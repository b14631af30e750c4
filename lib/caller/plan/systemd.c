/* StartTransientUnit through sd-bus, which is loaded only when a scope is needed. */
#include "caller/plan/systemd.h"

#include "common/base/clock.h"
#include "common/base/dynamic.h"
#include "common/base/random.h"

#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER_INTERFACE "org.freedesktop.systemd1.Manager"
/* The unit's name, the job's mode, the unit's properties, and further units. */
#define START_SIGNATURE "ssa(sv)a(sa(sv))"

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

/* By default an out-of-memory kill in a sandbox would stop the scope, and the caller with it. */
static int ask_with_oom_policy(const struct sd_bus_library *sd, struct bus *bus, const char *name,
                               struct bus_error *problem)
{
    return sd->call(bus, NULL, MANAGER_PATH, MANAGER_INTERFACE, "StartTransientUnit", problem, NULL,
                    START_SIGNATURE, name, "fail", 4, "PIDs", "au", 1, getpid(), "Delegate", "b", 1,
                    "CollectMode", "s", "inactive-or-failed", "OOMPolicy", "s", "continue", 0);
}

/* Managers before version 253 stop no scope for that, and refuse the property. */
static int ask_older_manager(const struct sd_bus_library *sd, struct bus *bus, const char *name,
                             struct bus_error *problem)
{
    return sd->call(bus, NULL, MANAGER_PATH, MANAGER_INTERFACE, "StartTransientUnit", problem, NULL,
                    START_SIGNATURE, name, "fail", 3, "PIDs", "au", 1, getpid(), "Delegate", "b", 1,
                    "CollectMode", "s", "inactive-or-failed", 0);
}

static int start_scope(const struct sd_bus_library *sd, struct bus *bus, sbx_error **err)
{
    char token[13] = "";
    char name[64];
    (void)random_token(token, sizeof token);
    snprintf(name, sizeof name, SCOPE_PREFIX "%s.scope", token);

    struct bus_error problem = {0};
    if (ask_with_oom_policy(sd, bus, name, &problem) >= 0)
        return 0;
    sd->free_error(&problem);
    int result = ask_older_manager(sd, bus, name, &problem);
    if (result >= 0)
        return 0;
    error_set(err, -result, "systemd refused a scope: %s", text_or(problem.message, "no answer"));
    sd->free_error(&problem);
    return -1;
}

/* Sets *bus even if it fails later, for the caller to close. */
static int connect_to(const struct sd_bus_library *sd, const char *address, struct bus **bus)
{
    if (sd->create(bus) < 0)
        return -1;
    if (sd->set_address(*bus, address) < 0)
        return -1;
    if (sd->set_timeout(*bus, 10 * SECOND) < 0)
        return -1;
    return sd->start(*bus);
}

int systemd_request_scope(sbx_error **err)
{
    /* The manager's own socket needs neither a session bus nor any variable. */
    char address[80] = "unix:path=/run/systemd/private";
    if (geteuid() != 0)
        snprintf(address, sizeof address, "unix:path=/run/user/%u/systemd/private", geteuid());
    const char *socket_path = strchr(address, '/');
    if (access(socket_path, F_OK) < 0)
        return fail(err, ENOENT, "no systemd manager runs for this user");

    struct sd_bus_library sd;
    struct bus *bus = NULL;
    if (dynamic_load("libsystemd.so.0",
                     WORDS("sd_bus_new", "sd_bus_set_address", "sd_bus_set_method_call_timeout",
                           "sd_bus_start", "sd_bus_call_method", "sd_bus_error_free",
                           "sd_bus_close_unref"),
                     &sd, err) < 0)
        return -1;
    int result;
    if (connect_to(&sd, address, &bus) < 0)
        result = fail(err, ECONNREFUSED, "systemd does not answer at %s", socket_path);
    else
        result = start_scope(&sd, bus, err);
    sd.close(bus);
    return result;
}
