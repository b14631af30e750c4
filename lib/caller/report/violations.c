/*
 * Puts a violation into words and into JSON. The command chose the destination, so the destination
 * is quoted, and --allow-host is suggested only for an ordinary host.
 */
#include "caller/report/report.h"
#include "common/base/quote.h"

enum { DOCKER_PORT = 2375, DOCKER_TLS_PORT = 2376 };

static const char *host_of(const struct violation *violation)
{
    return text_or(violation->host, violation->ip);
}

static const char *destination(struct arena *arena, const struct violation *violation)
{
    const char *host = quote_word(arena, host_of(violation));
    if (!violation->port)
        return host;
    if (strchr(host, ':'))
        return arena_printf(arena, "[%s]:%u", host, violation->port);
    return arena_printf(arena, "%s:%u", host, violation->port);
}

const char *violation_describe(struct arena *arena, const struct violation *violation)
{
    if (violation->host)
        return arena_printf(arena, "the host %s", destination(arena, violation));
    const char *syscall = quote_word(arena, violation->syscall);
    if (violation->ip)
        return arena_printf(arena, "%s to %s", syscall, destination(arena, violation));
    return arena_printf(arena, "the syscall %s", syscall);
}

/* The other ranges that are not public hold this machine itself, or a cloud's metadata service. */
static bool is_ordinary_address(struct arena *arena, const struct address *address)
{
    static const char *const local_networks[] = {"10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16"};
    host_rules rules = {0};
    for (size_t i = 0; i < COUNT(local_networks); i++)
        if (rules_add(arena, &rules, local_networks[i], NULL) < 0)
            return false;
    return address_is_public(address) || rules_list_address(&rules, address);
}

/* As a value of --allow-host, a name must mean itself: not a set, a wildcard or a range. */
static bool is_ordinary_name(const char *host)
{
    char name[HOST_NAME_SIZE];
    if (!quote_is_word(host))
        return false;
    if (!name_normalize(host, strlen(host), name))
        return false;
    return !equal(name, "localhost") && !ends_with(name, ".localhost");
}

bool port_may_be_suggested(uint16_t port)
{
    return port != DOCKER_PORT && port != DOCKER_TLS_PORT;
}

static bool may_suggest(struct arena *arena, const struct violation *violation)
{
    if (!port_may_be_suggested(violation->port))
        return false;
    struct address address;
    if (address_parse(host_of(violation), &address))
        return is_ordinary_address(arena, &address);
    return is_ordinary_name(host_of(violation));
}

const char *violation_host_to_allow(struct arena *arena, const struct violation *violation)
{
    if (!host_of(violation) || violation->reason || !may_suggest(arena, violation))
        return NULL;
    if (equal(violation->syscall, "sendto") && violation->ip)
        return NULL;
    return destination(arena, violation);
}

/* The filter refuses these two only with a flag for a new namespace. */
bool violation_needs_nesting(const struct violation *violation)
{
    return index_of(WORDS("clone", "unshare"), violation->syscall) >= 0;
}

bool violation_follows_nesting(const struct violation *violation)
{
    return index_of(WORDS("chroot", "fsopen", "fspick", "mount", "mount_setattr", "move_mount",
                          "open_tree", "pivot_root", "sethostname", "setns", "umount2"),
                    violation->syscall) >= 0;
}

static const char *remedy_for_destination(struct arena *arena, const struct violation *violation)
{
    if (!may_suggest(arena, violation))
        return "no option is suggested, because this is no ordinary host and may hand out "
               "credentials or control of a machine";
    if (equal(violation->syscall, "sendto") && violation->ip)
        return "only TCP can be allowed by host; --network host opens the whole network";
    const char *value = destination(arena, violation);
    /* The brackets around an IPv6 address are a pattern to a shell. */
    if (*value == '[')
        return arena_printf(arena, "allow it with --allow-host '%s'", value);
    return arena_printf(arena, "allow it with --allow-host %s", value);
}

const char *violation_remedy(struct arena *arena, const struct violation *violation,
                             const struct tier *tier)
{
    const char *name = violation->syscall;
    if (violation->reason)
        return quote_line(arena, violation->reason);
    if (host_of(violation))
        return remedy_for_destination(arena, violation);
    if (violation_needs_nesting(violation) && tier->can_nest)
        return NEEDS_NESTING;
    if (equal(name, "socket") && tier->no_sockets)
        return tier->no_sockets;
    if (equal(name, "socket"))
        return "for TCP, use --allow-host HOST; other kinds of socket need --security-opt "
               "seccomp=FILE";
    if (index_of(WORDS("chmod", "fchmod", "fchmodat", "fchmodat2", "open", "openat", "creat",
                       "mknod", "mknodat"),
                 name) >= 0)
        return "setuid and setgid modes are refused while a host folder is writable; otherwise see "
               "--security-opt seccomp=FILE";
    return "allow it in a profile given with --security-opt seccomp=FILE";
}

/* The relay puts "?" for each byte that no name may have. In JSON, such a name needs no quoting. */
static const char *host_field(struct arena *arena, const char *host)
{
    static const char of_a_name[] = "-.0123456789?_abcdefghijklmnopqrstuvwxyz";
    size_t length = strlen(host);
    if (length <= QUOTE_WORD_MAX && strspn(host, of_a_name) == length)
        return host;
    return quote_word(arena, host);
}

json_object *violations_as_json(const violation_list *violations, const struct tier *tier)
{
    cleanup_arena struct arena arena = {0};
    json_object *list = json_object_new_array();
    each (violation, *violations) {
        json_object *item = json_put(list, NULL, json_object_new_object());
        const char *type = violation->host ? "BLOCKED_HOST" : "BLOCKED_SYSCALL";
        json_put(item, "violation_type", json_new_text(type));
        if (violation->syscall)
            json_put(item, "syscall",
                     json_new_text(
                         arena_printf(&arena, "sys_%s", quote_word(&arena, violation->syscall))));
        if (violation->host)
            json_put(item, "destination_host", json_new_text(host_field(&arena, violation->host)));
        if (violation->ip)
            json_put(item, "destination_ip", json_new_text(quote_word(&arena, violation->ip)));
        if (violation->port)
            json_put(item, "destination_port", json_object_new_int(violation->port));
        json_put(item, "count", json_object_new_uint64(violation->count));
        json_put(item, "sandbox_tier", json_new_text(tier->name));
        json_put(item, "remediation", json_new_text(violation_remedy(&arena, violation, tier)));
    }
    return list;
}
