/* Hints for what a sandbox lacks of a whole machine: its services, a terminal, a package manager.
 */
#include "caller/report/hinter.h"
#include "caller/report/report.h"

/* Node reports the read-only folder as a missing one. */
static bool hint_global_npm(const struct hinter *hinter)
{
    if (hinter->plan->root_layer ||
        !command_said(hinter,
                      WORDS("mkdir '/usr/lib/node_modules", "mkdir '/usr/local/lib/node_modules")))
        return false;
    add_hint(hinter, "npm's global folder is read-only (install into the project, or use --image "
                     "with --writable-root)");
    return true;
}

bool hint_packages(const struct hinter *hinter)
{
    if (hint_global_npm(hinter))
        return true;
    if (!command_said(hinter, WORDS("Unable to locate package", "/var/lib/dpkg/lock",
                                    "/var/lib/apt/lists", "/var/cache/apt", "/var/lib/rpm",
                                    "/var/lib/pacman", "Unable to lock database")))
        return false;
    if (hinter->plan->root_layer)
        return false;
    if (hinter->evidence->resolved->root)
        add_hint(hinter, "the root is read-only, so its packages cannot change (add "
                         "--writable-root)");
    else
        add_hint(hinter, "the system's packages cannot change inside (install the package on the "
                         "host, and the sandbox has it too; or use --image with --writable-root)");
    return true;
}

void hint_localhost(const struct hinter *hinter)
{
    const struct plan *plan = hinter->plan;
    uint16_t port = hinter->result->findings.local_port;
    if (plan->host_network || !port || !port_may_be_suggested(port))
        return;
    if (!command_said(hinter, WORDS("Connection refused", "ECONNREFUSED", "Failed to connect",
                                    "Couldn't connect", "Could not connect")))
        return;
    if (hinter->evidence->is_script)
        add_hint(hinter,
                 "each session has a localhost of its own (start the server in the same session; "
                 "a service of the host needs --allow-host localhost:%u)",
                 port);
    else
        add_hint(hinter,
                 "the sandbox has a localhost of its own (if port %u is a service of the host that "
                 "the command may use, add --allow-host localhost:%u)",
                 port, port);
}

void hint_terminal(const struct hinter *hinter)
{
    if (hinter->evidence->resolved->settings.terminal || !command_said(hinter, WORDS("/dev/tty")))
        return;
    if (hinter->evidence->is_script)
        add_hint(hinter,
                 "a call has no terminal (give the answers as options, or on standard input)");
    else
        add_hint(hinter, "the command has no terminal (give it one with -t)");
}

bool hint_ping(const struct hinter *hinter)
{
    if (!command_said(hinter, WORDS("ping: ")))
        return false;
    add_hint(hinter,
             "ping cannot work, because only TCP leaves the sandbox (try the host with curl, "
             "and --allow-host HOST)");
    return true;
}

/* Under the operator's own filter, it is a limit of 0 that refuses them, with ENOSPC. */
bool hint_nesting(const struct hinter *hinter)
{
    const struct plan *plan = hinter->plan;
    bool names_them = command_said(hinter, WORDS("namespace", "unshare"));
    if (!names_them || !command_said(hinter, WORDS("No space left", "ENOSPC")))
        return false;
    if (plan->nesting.is_allowed && !plan->nesting.has_cgroups)
        add_hint(hinter,
                 "a nested sandbox cannot have a cgroup namespace here (leave that one out, "
                 "as with bwrap --unshare-user --unshare-pid)");
    else if (!plan->nesting.is_allowed && tier_table[plan->tier]->can_nest)
        add_hint(hinter, NEEDS_NESTING);
    else
        return false;
    return true;
}

/* A command that has said nothing has most likely answered a question, as `test` and `grep` do. */
void hint_learning(const struct hinter *hinter)
{
    const struct result *result = hinter->result;
    const struct resolved_policy *resolved = hinter->evidence->resolved;
    bool has_other_hint = hinter->hints->count || result->notes.count || result->message;
    if (has_other_hint || hinter->evidence->is_script || resolved->settings.learn)
        return;
    if (result->outcome != SBX_EXITED || (hinter->seen && !*hinter->text))
        return;
    const char *const *lacks = resolved_tier(resolved)->lacks;
    if (!lacks || index_of(lacks, "learn") < 0)
        add_hint(hinter,
                 "if this works outside the sandbox, --learn FILE finds what it lacks inside");
}
